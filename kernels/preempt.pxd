from libc.stdint cimport int32_t

from .state cimport State

cdef bint preempt(State* s) noexcept nogil
cdef void evict_pod(State* s, int32_t pod, int32_t preemptor, int32_t reason) noexcept nogil
