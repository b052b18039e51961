from libc.stdint cimport int32_t, int64_t

from .state cimport State

cdef bint search_domain(State* s, int32_t domain, double worst, int64_t* steps) noexcept nogil
cdef double layout_cost(State* s) noexcept nogil
