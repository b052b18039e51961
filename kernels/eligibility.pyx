"""Whom a gang may evict by priority and by its queue's policies, whatever is in use.

A pod is *eligible* if its priority and queue allow its eviction. Those pods, and the gang's earlier victims, are its
*candidates*. Whether one in another queue may be taken changes with each victim, and `reclaim.pyx` decides that.

The `might_` functions answer the same questions for a whole priority or queue. They let the screen skip pods, so they
must never say no where the policy says yes.
"""

from libc.math cimport INFINITY

from .parts cimport has_surplus
from .queue_tree cimport branch_apart
from .records cimport ANY, LEAVING, LOWER_OR_NEWER, NEVER, NOMINATED, NO_MINIMUM, PROTECTED, RESERVED
from .state cimport NONE_FITS

cdef enum:
    LONGEST_CHAIN = 8


cdef bint outranks_work(State* s, Gang* gang, int32_t queue, int64_t priority, double created) noexcept nogil:
    """Whether priority alone lets a gang evict work of this queue, priority and age.

    Of the pods in no queue, a queued gang takes only fillers, which have a negative priority.
    """
    if not may_preempt(s, gang):
        return False
    if gang.queue < 0:
        return priority < gang.own_priority
    if queue < 0:
        return priority < min(0, gang.own_priority)
    if queue != gang.queue or s.queues[queue].preempt_within == NEVER:
        return False
    return priority < gang.priority or (
        s.queues[queue].preempt_within == LOWER_OR_NEWER and priority == gang.priority and created > gang.created
    )


cdef bint outranks(State* s, int32_t gang, int32_t index) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef double created = s.gangs[pod.gang].created if pod.gang >= 0 else 0
    return outranks_work(s, &s.gangs[gang], queue_of(s, index), priority_against(&s.gangs[gang], pod), created)


cdef bint must_keep_minimum(State* s, int32_t pod) noexcept nogil:
    """Whether the current gang may take only surplus pods from this one's gang."""
    cdef int32_t own = s.gangs[s.turn.gang].queue, queue = queue_of(s, pod)
    if own < 0 or queue < 0 or s.gangs[s.pods[pod].gang].traits & NO_MINIMUM:
        return False
    return s.queues[own].preempt_spares_minimum if queue == own else s.queues[own].reclaim_spares_minimum


cdef bint may_reclaim_from(State* s, int32_t queue, int32_t priority) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.turn.gang]
    if queue < 0 or queue == gang.queue or not s.queues[queue].reclaimable:
        return False
    if s.queues[gang.queue].reclaim != ANY and priority >= gang.priority:
        return False
    return branch_apart(s, queue, gang.queue) >= 0


cdef bint has_displaced(State* s, int32_t other) noexcept nogil:
    """Whether the current gang was evicted by the other, or by a gang that the other has evicted in turn."""
    cdef int32_t gang = s.gangs[s.turn.gang].evicted_by, left = LONGEST_CHAIN
    while gang >= 0 and gang != other and left:
        gang, left = s.gangs[gang].evicted_by, left - 1
    return gang == other


cdef bint is_eligible(State* s, int32_t index) noexcept nogil:
    """Whether the current gang might evict the pod, before looking at how much its queue uses."""
    cdef Pod* pod = &s.pods[index]
    cdef int32_t queue = -1
    if pod.state < LEAVING or pod.state == RESERVED:
        return False
    if pod.gang == s.turn.gang or not might_evict_priority(s, victim_priority(s, pod)):
        return False
    if pod.gang >= 0:
        queue = s.gangs[pod.gang].queue
        if pod.state != LEAVING and s.gangs[pod.gang].touched_in == s.header.cycle:
            return False
    if pod.state != LEAVING and pod.state != NOMINATED:
        if pod.flags & PROTECTED:
            return False
        if s.header.minimum_run_time and not s.header.now - pod.started >= s.header.minimum_run_time:
            return False
        if must_keep_minimum(s, index) and not has_surplus(s, s.gangs[pod.gang].root):
            return False
    if outranks(s, s.turn.gang, index):
        return True
    if pod.state == LEAVING:
        return s.preemption.reclaims and may_reclaim_from(s, queue, pod.priority)
    # Policies can let gangs evict each other in a circle. Priority alone cannot, so the circle is broken here.
    return is_borrower(s, queue) and may_reclaim_from(s, queue, pod.priority) and not has_displaced(s, pod.gang)


cdef bint might_evict_priority(State* s, int64_t priority) noexcept nogil:
    """Whether a pod of this priority could be a candidate in any queue, however much is in use."""
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef int32_t reclaim = s.queues[gang.queue].reclaim if gang.queue >= 0 else NEVER
    if priority > NONE_FITS or not may_preempt(s, gang):
        return False
    if reclaim == ANY or (reclaim != NEVER and priority < gang.priority):
        return True
    return outranks_work(s, gang, gang.queue, priority, INFINITY) or outranks_work(s, gang, -1, priority, INFINITY)


cdef bint might_evict_from(State* s, int32_t queue, int32_t priority) noexcept nogil:
    """Whether a pod of this queue and priority that is not leaving could be a candidate."""
    if outranks_work(s, &s.gangs[s.turn.gang], queue, priority, INFINITY):
        return True
    return is_borrower(s, queue) and may_reclaim_from(s, queue, priority)
