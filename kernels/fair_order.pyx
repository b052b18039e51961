"""The order of victims with fair sharing: down the queue tree, always to the sibling whose share is highest by then."""

from .entitlement cimport may_remove
from .lending cimport is_lower_share
from .preemption_state cimport VictimQueue
from .queue_tree cimport branch_apart
from .quota cimport share_of


cdef void note_shares(State* s, int32_t queue) noexcept nogil:
    """The use of this queue has changed."""
    while queue >= 0:
        s.preemption.queues[queue].share = share_of(s, queue)
        queue = s.queues[queue].parent


cdef int32_t line_up_queues(State* s, int32_t size, bint breaks_budget) noexcept nogil:
    """Link the groups that are not gone in their queues, and count those queues. Call it while judging."""
    cdef int32_t i, count = 0
    cdef VictimGroup* group
    cdef VictimQueue* source
    for i in range(size):
        if not s.preemption.groups[i].gone:
            s.preemption.queues[s.preemption.groups[i].queue].next_group = -1
    for i in range(size - 1, -1, -1):
        group = &s.preemption.groups[i]
        if not group.gone and group.breaks_budget <= breaks_budget:
            source = &s.preemption.queues[group.queue]
            if source.next_group < 0:
                note_shares(s, group.queue)
                s.preemption.victim_queues[count] = group.queue
                count += 1
            group.next_of_queue, source.next_group = source.next_group, i
    return count


cdef bint gives_first(State* s, int32_t queue, int32_t other) noexcept nogil:
    cdef VictimQueue* queues = s.preemption.queues
    cdef int32_t branch = branch_apart(s, queue, other), other_branch = branch_apart(s, other, queue)
    cdef int32_t own = s.gangs[s.turn.gang].queue
    cdef VictimGroup* head = &s.preemption.groups[queues[queue].next_group]
    cdef VictimGroup* other_head = &s.preemption.groups[queues[other].next_group]
    if (queue == own) != (other == own) and not s.preemption.entitlement.by_share:
        return other == own
    if is_lower_share(queues[branch].share, queues[other_branch].share):
        return False
    if is_lower_share(queues[other_branch].share, queues[branch].share):
        return True
    if (queue == own) != (other == own):
        return other == own
    if head.priority != other_head.priority:
        return head.priority < other_head.priority
    return head < other_head


cdef VictimGroup* take_by_share(State* s, int32_t* queues, int32_t strategy) noexcept nogil:
    """The next group that may go, or NULL. `queues` counts those that are still lined up. Call it while judging."""
    cdef int32_t* lined_up = s.preemption.victim_queues
    cdef int32_t i, best
    cdef VictimQueue* source
    cdef VictimGroup* group = NULL
    while queues[0] and group == NULL:
        best = 0
        for i in range(1, queues[0]):
            if gives_first(s, lined_up[i], lined_up[best]):
                best = i
        source = &s.preemption.queues[lined_up[best]]
        while source.next_group >= 0 and group == NULL:
            group = &s.preemption.groups[source.next_group]
            source.next_group = group.next_of_queue
            if not may_remove(s, group, strategy):
                group = NULL
        if source.next_group < 0:
            queues[0] -= 1
            lined_up[best] = lined_up[queues[0]]
    return group
