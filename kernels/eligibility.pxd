from libc.stdint cimport int32_t, int64_t

from .records cimport LEAVING, MAY_PREEMPT, Gang, Pod
from .state cimport State

cdef bint outranks(State* s, int32_t gang, int32_t pod) noexcept nogil
cdef bint may_reclaim_from(State* s, int32_t queue, int32_t priority) noexcept nogil
cdef bint must_keep_minimum(State* s, int32_t pod) noexcept nogil
cdef bint is_eligible(State* s, int32_t pod) noexcept nogil

cdef bint might_evict_priority(State* s, int64_t priority) noexcept nogil
cdef bint might_evict_from(State* s, int32_t queue, int32_t priority) noexcept nogil


cdef inline bint may_preempt(State* s, Gang* gang) noexcept nogil:
    return s.header.preemption and gang.traits & MAY_PREEMPT


cdef inline int32_t queue_of(State* s, int32_t pod) noexcept nogil:
    return s.gangs[s.pods[pod].gang].queue if s.pods[pod].gang >= 0 else -1


cdef inline int32_t priority_against(Gang* preemptor, Pod* pod) noexcept nogil:
    """What a queue says of a pod's priority means nothing to a gang in no queue."""
    return pod.priority if preemptor.queue >= 0 else pod.own_priority


cdef inline int32_t victim_priority(State* s, Pod* pod) noexcept nogil:
    return priority_against(&s.gangs[s.turn.gang], pod)


cdef inline int32_t lower_priority(Pod* pod) noexcept nogil:
    """No preemptor sees it as lower than this."""
    return min(pod.priority, pod.own_priority)


cdef inline bint is_borrower(State* s, int32_t queue) noexcept nogil:
    """Whether the current gang might reclaim from this queue, as the screen found."""
    return s.preemption.reclaims and queue >= 0 and s.preemption.queues[queue].is_borrower


cdef inline bint is_candidate(State* s, int32_t pod) noexcept nogil:
    return (s.pods[pod].state == LEAVING and s.pods[pod].preemptor == s.turn.gang) or is_eligible(s, pod)
