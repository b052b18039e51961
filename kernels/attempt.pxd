from libc.stdint cimport int32_t, int64_t

from .state cimport State

cdef bint attempt(State* s, int32_t domain, int64_t steps) noexcept nogil
cdef bint attempt_well(State* s) noexcept nogil
cdef bint would_fit(State* s, int32_t domain, int64_t steps) noexcept nogil
