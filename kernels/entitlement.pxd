from libc.stdint cimport int32_t

from .preemption_state cimport VictimGroup
from .state cimport State

cdef bint may_remove(State* s, VictimGroup* group, int32_t strategies) noexcept nogil
cdef bint all_keep_minimum(State* s, int32_t size) noexcept nogil
cdef bint is_entitled(State* s, int32_t size) noexcept nogil
cdef bint stays_within_nominal(State* s) noexcept nogil
cdef bint depends_on_victims(State* s, int32_t size) noexcept nogil


cdef inline bint is_reclaimed(State* s, VictimGroup* group) noexcept nogil:
    """Whether it is in another queue than the gang, so that it may go only while that queue borrows."""
    return s.preemption.entitlement.borrowers and group.queue >= 0 and group.queue != s.gangs[s.turn.gang].queue


cdef inline bint spares_minimums(State* s) noexcept nogil:
    cdef int32_t queue = s.gangs[s.turn.gang].queue
    return queue >= 0 and (s.queues[queue].preempt_spares_minimum or s.queues[queue].reclaim_spares_minimum)
