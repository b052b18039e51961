from libc.stdint cimport int32_t

from .state cimport State

cdef bint preempt(State* s) noexcept nogil
cdef bint room_is_ready(State* s) noexcept nogil
cdef bint promise_stands(State* s) noexcept nogil
cdef bint on_allowed_nodes(State* s, int32_t state) noexcept nogil
cdef void evict_pod(State* s, int32_t pod, int32_t preemptor, int32_t reason) noexcept nogil
