"""Evicts for a gang, and nominates it to the room that its victims will free."""

from .attempt cimport attempt_well, would_fit
from .eligibility cimport might_evict_priority
from .held_quota cimport pause_held
from .leavers cimport CANDIDATES, defer_claimed_leavers, remove_leavers, restore_leavers
from .ledger cimport invalidate_all, note_events, restate, set_pod
from .pod_index cimport update_index
from .preemption_state cimport NEVER_FITS, NO_CANDIDATES, SEARCHED, VictimGroup
from .quota cimport short_quota
from .reclaim cimport forget_entitlement
from .records cimport (
    ADMITTED, ASSUMED, EVICTED_WHOLE, LEAVING, NEVER, NOMINATED, PREEMPTED, RECLAIMED, REVOKED, VICTIMS_CHANGED,
    WAITING, Eviction, Pod,
)
from .screen cimport has_too_few_nodes, screen_cluster
from .survey cimport current_preemptor, is_current, survey_candidates
from .tree cimport Range
from .victim_groups cimport in_group, pods_around, restore_group
from .victims cimport find_victims


cdef void evict_pod(State* s, int32_t index, int32_t preemptor, int32_t reason) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef int32_t i
    s.preemption.evictions[s.preemption.eviction_count] = Eviction(
        pod=index, node=pod.node, preemptor=preemptor, reason=reason
    )
    s.preemption.eviction_count += 1
    pod.preemptor = preemptor
    set_pod(s, index, pod.node, LEAVING)
    if pod.budgets >= 0:
        for i in range(s.lists[pod.budgets]):
            s.budgets[s.lists[pod.budgets + 1 + i]].allowed -= 1
    note_events(s, VICTIMS_CHANGED)


cdef void evict_group(State* s, VictimGroup* group) noexcept nogil:
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod, queue = s.gangs[s.turn.gang].queue, victim = s.pods[group.pod].gang
    cdef int32_t reason = PREEMPTED if queue < 0 or group.queue < 0 or group.queue == queue else RECLAIMED
    if victim >= 0:
        s.gangs[victim].evicted_by = s.turn.gang
    if s.pods[group.pod].state == NOMINATED:
        restate(s, victim, NOMINATED, WAITING)
        s.gangs[victim].promised = 0
        invalidate_all(s)
        return
    for pod in range(pods.first, pods.end):
        if in_group(s, group, pod):
            evict_pod(s, pod, s.turn.gang, reason)
    if victim >= 0 and s.gangs[victim].traits & ADMITTED and s.gangs[victim].traits & EVICTED_WHOLE:
        s.gangs[victim].traits ^= ADMITTED | REVOKED
        pause_held(s, victim, 1)


cdef inline bint depends_on_quota(State* s) noexcept nogil:
    cdef int32_t queue = s.gangs[s.turn.gang].queue
    return queue >= 0 and (s.queues[queue].reclaim != NEVER or (s.queues[queue].lends and short_quota(s) >= 0))


cdef int32_t screen(State* s) noexcept nogil:
    """Why preemption cannot help the current gang, or SEARCHED if it might."""
    if not might_evict_priority(s, min(s.header.lowest_priority, s.preemption.lowest_touched)):
        return NO_CANDIDATES
    if has_too_few_nodes(s):
        return NEVER_FITS
    update_index(s)
    forget_entitlement(s)
    # Equal preemptors share a survey, which then refuses them faster. It knows nothing of quota, though.
    if not depends_on_quota(s) and is_current(s, &s.preemption.screened):
        if s.preemption.screened_gang != s.turn.gang or s.preemption.survey.gang == s.turn.gang:
            return SEARCHED
    s.preemption.screened = current_preemptor(s)
    s.preemption.screened_gang = s.turn.gang
    return screen_cluster(s)


cdef void put_back(State* s) noexcept nogil:
    """Undo `clear_the_way`."""
    cdef int32_t i
    restore_leavers(s)
    for i in range(s.preemption.victim_count):
        restore_group(s, &s.preemption.victims[i])


cdef bint clear_the_way(State* s) noexcept nogil:
    """Remove the leaving pods, and as few new victims as can be, that the current gang needs gone. List the victims.

    `put_back` or `nominate` has to follow a success. After a failure, `s.preemption.progress` says how far it got.
    """
    s.preemption.progress = screen(s)
    if s.preemption.progress != SEARCHED:
        return False
    survey_candidates(s)
    s.preemption.victim_count = 0
    defer_claimed_leavers(s)
    if remove_leavers(s, CANDIDATES) and short_quota(s) < 0 and would_fit(s, 0, s.header.search_limit // 8):
        return True
    if find_victims(s):
        return True
    put_back(s)
    return False


cdef bint nominate(State* s) noexcept nogil:
    """Place the gang as NOMINATED in the way that has been cleared, and evict its victims."""
    cdef int32_t i
    s.turn.placing = NOMINATED
    cdef bint nominated = attempt_well(s)
    s.turn.placing = ASSUMED
    put_back(s)
    if nominated:
        for i in range(s.preemption.victim_count):
            evict_group(s, &s.preemption.victims[i])
    return nominated
