from libc.stdint cimport int32_t

from .state cimport State

cdef void begin_judging(State* s) noexcept nogil
cdef void end_judging(State* s) noexcept nogil
cdef bint weigh_entitlement(State* s) noexcept nogil
cdef void find_borrowers(State* s) noexcept nogil
cdef void order_queues(State* s) noexcept nogil
cdef bint may_take_now(State* s, int32_t pod) noexcept nogil
cdef bint could_reclaim_reserved(State* s, int32_t holder) noexcept nogil


cdef inline double order_of(State* s, int32_t queue) noexcept nogil:
    """When the policy takes victims from a queue that has candidates: lower orders first."""
    return s.preemption.queues[queue].order if s.preemption.entitlement.borrowers and queue >= 0 else 0


cdef inline void forget_entitlement(State* s) noexcept nogil:
    """The gang looks no further than its own queue, until `find_borrowers` says otherwise."""
    s.preemption.reclaims = s.preemption.entitlement.can_avoid_borrowing = s.preemption.entitlement.by_share = False
    s.preemption.entitlement.borrowers = 0
