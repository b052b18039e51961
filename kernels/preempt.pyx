"""Evicts for a gang and nominates it, and checks on a nomination in later cycles."""

from .attempt cimport attempt_well, would_fit
from .cards cimport has_cards_to_itself
from .eligibility cimport queue_of, survey_prospects
from .ledger cimport invalidate_all, note_change, remove_pod, restate, restore_pod, set_pod
from .parts cimport is_satisfied
from .preemption_state cimport VictimGroup
from .quota cimport overdrawn, short_quota
from .records cimport ASSUMED, LEAVING, NOMINATED, PREEMPTED, RECLAIMED, WAITING, Eviction, Part, Pod, Request
from .rules cimport rules_permit
from .state cimport fit_of
from .tree cimport Range
from .victim_groups cimport in_group, pods_around, restore_group
from .victims cimport find_victims


cdef void evict_pod(State* s, int32_t index, int32_t preemptor, int32_t reason) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef int32_t i
    s.preemption.evictions[s.preemption.eviction_count] = Eviction(index, pod.node, preemptor, reason)
    s.preemption.eviction_count += 1
    pod.preemptor = preemptor
    set_pod(s, index, pod.node, LEAVING)
    for i in range(s.lists[pod.budgets] if pod.budgets >= 0 else 0):
        s.budgets[s.lists[pod.budgets + 1 + i]].allowed -= 1
    note_change(s)


cdef void evict_group(State* s, VictimGroup* group) noexcept nogil:
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod, queue = s.gangs[s.turn.gang].queue, victim = s.pods[group.pod].gang
    cdef int32_t reason = PREEMPTED if queue < 0 or queue_of(s, group.pod) == queue else RECLAIMED
    if s.pods[group.pod].state == NOMINATED:
        restate(s, victim, NOMINATED, WAITING)
        s.gangs[victim].promised = 0
        invalidate_all(s)
        return
    for pod in range(pods.first, pods.end):
        if in_group(s, group, pod):
            evict_pod(s, pod, s.turn.gang, reason)


cdef bint preempt(State* s) noexcept nogil:
    """Nominate the current gang to room that leaving pods, and as few new victims as can be, will free."""
    cdef bint nominated = False
    cdef int32_t i
    if not survey_prospects(s):
        return False
    for i in range(s.preemption.leaving_count):
        remove_pod(s, s.preemption.leaving[i])
    s.preemption.victim_count = 0
    if (
        (s.preemption.leaving_count and short_quota(s) < 0 and would_fit(s, 0, s.header.search_limit // 8))
        or find_victims(s)
    ):
        s.turn.placing = NOMINATED
        nominated = attempt_well(s)
        s.turn.placing = ASSUMED
    for i in range(s.preemption.leaving_count):
        restore_pod(s, s.preemption.leaving[i])
    for i in range(s.preemption.victim_count):
        restore_group(s, &s.preemption.victims[i])
    for i in range(s.preemption.victim_count if nominated else 0):
        evict_group(s, &s.preemption.victims[i])
    return nominated


cdef bint on_allowed_nodes(State* s, int32_t state) noexcept nogil:
    cdef Part* root = &s.parts[s.turn.root]
    cdef int32_t pod
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == state and not s.masks[fit_of(s, s.pods[pod].part).mask * s.stride + s.pods[pod].node]:
            return False
    return True


cdef bint has_room(State* s, int32_t index) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef Request* request = &s.requests[pod.request]
    cdef bint permitted = True
    cdef int32_t i
    for i in range(request.first, request.first + request.count):
        if s.free[s.needs[i].index * s.stride + pod.node] < 0:
            return False
    if fit_of(s, pod.part).rules:
        remove_pod(s, index)
        permitted = rules_permit(s, fit_of(s, pod.part), pod.node, True)
        restore_pod(s, index)
    return permitted and has_cards_to_itself(s, pod) and overdrawn(s, pod.charge) < 0


cdef bint room_is_ready(State* s) noexcept nogil:
    """Whether the current gang's nominated pods could all be bound where they are."""
    cdef Part* root = &s.parts[s.turn.root]
    cdef int32_t pod
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == NOMINATED and not has_room(s, pod):
            return False
    return is_satisfied(s, s.turn.root) and on_allowed_nodes(s, NOMINATED)


cdef bint promise_stands(State* s) noexcept nogil:
    """Whether the nomination will be ready once the pods that are leaving have left."""
    cdef int32_t pod, i
    cdef bint stands
    s.preemption.prospects.gang, s.preemption.leaving_count = -1, 0
    for pod in range(s.pod_count):
        if s.pods[pod].state == LEAVING:
            s.preemption.leaving[s.preemption.leaving_count] = pod
            s.preemption.leaving_count += 1
            remove_pod(s, pod)
    stands = room_is_ready(s)
    for i in range(s.preemption.leaving_count):
        restore_pod(s, s.preemption.leaving[i])
    return stands
