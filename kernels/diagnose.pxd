from libc.stdint cimport int32_t

from .records cimport Outcome
from .state cimport State

cdef void diagnose(State* s, Outcome* outcome) noexcept nogil
cdef bint lacks_floor(State* s, Outcome* outcome) noexcept nogil
cdef bint no_domain_is_large_enough(State* s, int32_t part) noexcept nogil
cdef bint can_never_fit(State* s) noexcept nogil
cdef double quota_left(State* s, int32_t quota_node) noexcept nogil
cdef int32_t tightest_ceiling(State* s, int32_t index) noexcept nogil
