"""Whether the gang is entitled to a set of victims as a whole.

Its own side of the queue tree counts as it will be once they are all gone. The other queues' victims must be able to
go one after another, each while its queue still borrows.
"""

from .eligibility cimport must_keep_minimum
from .lending cimport is_lower_share
from .parts cimport has_minimum
from .preemption_state cimport VictimQueue
from .queue_tree cimport is_under
from .quota cimport share_of, within_deserved
from .reclaim cimport begin_judging, end_judging, may_take_now
from .records cimport FINAL_SHARE, INITIAL_SHARE, NOMINATED
from .tree cimport Range
from .victim_groups cimport charge_group, in_group, pods_around, real_state, remove_group, restore_group


cdef bint may_take_any_pod(State* s, VictimGroup* group) noexcept nogil:
    """Any of its pods may be the one that borrows: a leader without GPUs must not shield its workers."""
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod, tried = -2
    for pod in range(pods.first, pods.end):
        if s.pods[pod].charge != tried and in_group(s, group, pod):
            if may_take_now(s, pod):
                return True
            tried = s.pods[pod].charge
    return False


cdef bint passes_strategy(State* s, VictimGroup* group, int32_t strategies) noexcept nogil:
    cdef VictimQueue* source = &s.preemption.queues[group.queue]
    cdef double ours = share_of(s, source.ours), final
    if strategies & INITIAL_SHARE and is_lower_share(ours, share_of(s, source.theirs)):
        return True
    if not strategies & FINAL_SHARE:
        return False
    charge_group(s, group, -1)
    final = share_of(s, source.theirs)
    charge_group(s, group, 1)
    return not is_lower_share(final, ours)


cdef bint may_take(State* s, VictimGroup* group, int32_t strategies) noexcept nogil:
    """Whether the group's queue may give it after the victims so far, under these strategies of fair sharing."""
    if not is_reclaimed(s, group):
        return True
    if not may_take_any_pod(s, group):
        return False
    return not s.preemption.entitlement.by_share or passes_strategy(s, group, strategies)


cdef inline bint is_guarded(State* s, VictimGroup* group) noexcept nogil:
    return must_keep_minimum(s, group.pod) and real_state(s, group.pod) != NOMINATED


cdef bint may_remove(State* s, VictimGroup* group, int32_t strategies) noexcept nogil:
    """Whether the group may go after those that have been removed. Call it while judging."""
    cdef bint keeps_minimum = True
    if is_guarded(s, group):
        remove_group(s, group)
        keeps_minimum = has_minimum(s, s.gangs[s.pods[group.pod].gang].root)
        restore_group(s, group)
    return keeps_minimum and may_take(s, group, strategies)


cdef bint all_keep_minimum(State* s, int32_t size) noexcept nogil:
    """For the gangs that must, without those of the first groups that have been removed."""
    cdef VictimGroup* group
    cdef int32_t i
    for i in range(size):
        group = &s.preemption.groups[i]
        if group.gone and is_guarded(s, group) and not has_minimum(s, s.gangs[s.pods[group.pod].gang].root):
            return False
    return True


cdef inline bint is_gone_against(State* s, VictimGroup* group, int32_t ours) noexcept nogil:
    return group.gone and is_reclaimed(s, group) and s.preemption.queues[group.queue].ours == ours


cdef bint put_back_in_turn(State* s, int32_t size, int32_t ours) noexcept nogil:
    """Charge again for the victims under the siblings of `ours`, each once it could be the last to go.

    That only makes the others easier to take, so if any order works, this one does.
    """
    cdef int32_t i, left = 1, strategies = s.queues[s.gangs[s.turn.gang].queue].strategies
    cdef bint progress = True
    cdef VictimGroup* group
    while left and progress:
        left, progress = 0, False
        for i in range(size - 1, -1, -1):
            group = &s.preemption.groups[i]
            if is_gone_against(s, group, ours) and not group.judged:
                charge_group(s, group, 1)
                if may_take(s, group, strategies):
                    group.judged = progress = True
                else:
                    charge_group(s, group, -1)
                    left += 1
    return not left


cdef bint put_back_farthest_first(State* s, int32_t size, int32_t ours) noexcept nogil:
    """Nearer victims are on the gang's side against farther ones, so they stay gone while those are judged."""
    cdef int32_t parent = s.queues[ours].parent
    return parent < 0 or (put_back_farthest_first(s, size, parent) and put_back_in_turn(s, size, ours))


cdef bint is_entitled(State* s, int32_t size) noexcept nogil:
    """Whether the gang may evict those of the first groups that are gone."""
    cdef int32_t i
    cdef bint entitled
    if not s.preemption.entitlement.borrowers:
        return True
    begin_judging(s)
    entitled = put_back_farthest_first(s, size, s.gangs[s.turn.gang].queue)
    for i in range(size):
        if s.preemption.groups[i].judged:
            s.preemption.groups[i].judged = False
            charge_group(s, &s.preemption.groups[i], -1)
    end_judging(s)
    return entitled


cdef bint stays_within_nominal(State* s) noexcept nogil:
    begin_judging(s)
    cdef bint within = within_deserved(s, s.gangs[s.turn.gang].queue)
    end_judging(s)
    return within


cdef bint depends_on_victims(State* s, int32_t size) noexcept nogil:
    """Whether sparing one of the first groups could cost the gang its claim to another."""
    cdef int32_t i, ours = -1, own = s.gangs[s.turn.gang].queue
    cdef VictimGroup* group
    if not s.preemption.entitlement.borrowers or s.preemption.entitlement.avoids_borrowing:
        return False
    if s.queues[own].lends and not (s.preemption.entitlement.by_share or s.preemption.entitlement.can_avoid_borrowing):
        return False
    for i in range(size):
        group = &s.preemption.groups[i]
        if is_reclaimed(s, group) and (ours < 0 or is_under(s, ours, s.preemption.queues[group.queue].ours)):
            ours = s.preemption.queues[group.queue].ours
    for i in range(size):
        if ours >= 0 and is_under(s, s.preemption.groups[i].queue, ours):
            return True
    return False
