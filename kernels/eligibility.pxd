from libc.stdint cimport int32_t

from .state cimport State

cdef bint outranks(State* s, int32_t gang, int32_t queue, int32_t priority, double created) noexcept nogil
cdef bint is_exposed(State* s, int32_t pod) noexcept nogil
cdef bint could_reclaim_reserved(State* s, int32_t holder) noexcept nogil
cdef bint may_take_now(State* s, int32_t pod) noexcept nogil
cdef bint survey_prospects(State* s) noexcept nogil


cdef inline int32_t queue_of(State* s, int32_t pod) noexcept nogil:
    return s.gangs[s.pods[pod].gang].queue if s.pods[pod].gang >= 0 else -1
