from libc.stdint cimport int32_t

from .preemption_state cimport Ceiling
from .state cimport State

cdef bint has_too_few_nodes(State* s) noexcept nogil
cdef int32_t screen_cluster(State* s) noexcept nogil
cdef bint screen_domain(State* s, int32_t domain, Ceiling ceiling) noexcept nogil
