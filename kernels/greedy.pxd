from libc.stdint cimport int32_t

from .state cimport State

cdef bint place_greedily(State* s, int32_t domain) noexcept nogil
cdef int32_t list_candidates(State* s, int32_t part, int32_t scope, int32_t level, int32_t source) noexcept nogil
