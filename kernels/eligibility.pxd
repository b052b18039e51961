from libc.stdint cimport int32_t, int64_t

from .records cimport LEAVING
from .state cimport State

cdef bint outranks(State* s, int32_t gang, int32_t queue, int32_t priority, double created) noexcept nogil
cdef bint is_eligible(State* s, int32_t pod) noexcept nogil
cdef bint may_take_now(State* s, int32_t pod) noexcept nogil
cdef bint could_reclaim(State* s) noexcept nogil
cdef bint could_reclaim_reserved(State* s, int32_t holder) noexcept nogil

cdef bint might_evict_priority(State* s, int64_t priority) noexcept nogil
cdef bint might_evict_from(State* s, int32_t queue, int32_t priority) noexcept nogil
cdef int32_t lowest_claimant(State* s) noexcept nogil
cdef bint might_reclaim_now(State* s, int32_t claimant, int32_t queue) noexcept nogil


cdef inline int32_t queue_of(State* s, int32_t pod) noexcept nogil:
    return s.gangs[s.pods[pod].gang].queue if s.pods[pod].gang >= 0 else -1


cdef inline bint is_candidate(State* s, int32_t pod) noexcept nogil:
    return (s.pods[pod].state == LEAVING and s.pods[pod].preemptor == s.turn.gang) or is_eligible(s, pod)
