from libc.stdint cimport int32_t

from .state cimport State

cdef bint clear_the_way(State* s) noexcept nogil
cdef void put_back(State* s) noexcept nogil
cdef bint nominate(State* s) noexcept nogil
cdef void evict_pod(State* s, int32_t pod, int32_t preemptor, int32_t reason) noexcept nogil
