"""Takes pods that are leaving off their nodes for a while, to see the room that a gang can wait for."""

from .eligibility cimport is_candidate
from .ledger cimport remove_pod, restore_pod
from .pod_index cimport first_leaver, frees_gpus, next_in_bucket
from .preemption_state cimport IndexEntry, Survey
from .quota cimport use_quota
from .records cimport LEAVING, NOMINATED
from .state cimport fit_of, is_leaf


cdef inline bint is_among(State* s, int32_t pod, int32_t which) noexcept nogil:
    return s.pods[pod].state == LEAVING and (which == EVERY_LEAVER or is_candidate(s, pod))


cdef inline void remove_leaver(State* s, int32_t pod) noexcept nogil:
    remove_pod(s, pod)
    s.preemption.removed_leavers[s.preemption.removed_leaver_count] = pod
    s.preemption.removed_leaver_count += 1


cdef void defer_claimed_leavers(State* s) noexcept nogil:
    """Until `restore_leavers`, let `remove_leavers` skip nodes whose GPUs are all promised to other nominees.

    If all of the gang's pods need whole GPUs, such a node is of no use to it unless it has new victims there. The
    caller then has to use `remove_leavers_on`. This keeps each of many preemptors from moving all earlier victims.
    The survey has to be the current gang's.
    """
    cdef int32_t part
    s.preemption.defers_leavers = s.scoring.function == NULL and s.gangs[s.turn.gang].floor < 0
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if fit_of(s, part).rules or (is_leaf(s, part) and not s.requests[fit_of(s, part).request].gpus):
            s.preemption.defers_leavers = False


cdef inline bint is_deferred(State* s, int32_t pod, bint pays_quota) noexcept nogil:
    cdef IndexEntry* entry = &s.preemption.index.entries[pod]
    if not s.preemption.defers_leavers or (pays_quota and entry.charge >= 0):
        return False
    return not frees_gpus(s, entry.node)


cdef inline bint all_are_deferred(State* s, bint pays_quota) noexcept nogil:
    cdef Survey* survey = &s.preemption.survey
    if not s.preemption.defers_leavers or not survey.takes_all_leavers:
        return False
    return not survey.leavers_free_gpus and not (pays_quota and survey.leavers_free_quota)


cdef bint remove_leavers(State* s, int32_t which) noexcept nogil:
    """False if there are none. The index has to be up to date."""
    cdef bint found = False, pays_quota = s.gangs[s.turn.gang].queue >= 0
    cdef int32_t pod = first_leaver(s)
    if all_are_deferred(s, pays_quota):
        return s.preemption.survey.any_leaver
    while pod >= 0:
        if is_deferred(s, pod, pays_quota):
            found = found or is_among(s, pod, which)
        elif is_among(s, pod, which):
            remove_leaver(s, pod)
            found = True
        pod = next_in_bucket(s, pod)
    return found


cdef void remove_leavers_on(State* s, int32_t node, int32_t which) noexcept nogil:
    cdef int32_t following, pod = s.first_pod[node]
    while pod >= 0:
        following = s.pods[pod].next
        if is_among(s, pod, which):
            remove_leaver(s, pod)
        pod = following


cdef int32_t next_own_leaver(State* s, int32_t pod) noexcept nogil:
    """From this pod on, the current gang's first that leaves for no preemptor, or -1."""
    # Those that were leaving when it was loaded follow its members.
    while pod < s.parts[s.turn.root].end_pod or (pod < s.pod_count and s.pods[pod].gang == s.turn.gang):
        if s.pods[pod].state == LEAVING and s.pods[pod].preemptor < 0:
            return pod
        pod += 1
    return -1


cdef bint has_own_leavers(State* s) noexcept nogil:
    return next_own_leaver(s, s.parts[s.turn.root].first_pod) >= 0


cdef void remove_own_leavers(State* s) noexcept nogil:
    cdef int32_t pod = next_own_leaver(s, s.parts[s.turn.root].first_pod)
    while pod >= 0:
        remove_leaver(s, pod)
        pod = next_own_leaver(s, pod + 1)


cdef bint waits_for_own_leavers(State* s) noexcept nogil:
    """Whether the current gang is nominated to a node that one of them has yet to leave."""
    cdef int32_t other, pod = next_own_leaver(s, s.parts[s.turn.root].first_pod)
    while pod >= 0:
        other = s.first_pod[s.pods[pod].node]
        while other >= 0:
            if s.pods[other].state == NOMINATED and s.pods[other].gang == s.turn.gang:
                return True
            other = s.pods[other].next
        pod = next_own_leaver(s, pod + 1)
    return False


cdef void restore_leavers(State* s) noexcept nogil:
    cdef int32_t i
    for i in range(s.preemption.removed_leaver_count):
        restore_pod(s, s.preemption.removed_leavers[i])
    s.preemption.removed_leaver_count = 0
    s.preemption.defers_leavers = False


cdef void charge_leavers(State* s, int32_t sign) noexcept nogil:
    """Refund (-1) the quota of those that have not been removed, or charge it again (1)."""
    cdef int32_t following, run = 0, pod = first_leaver(s)
    cdef IndexEntry* entries = s.preemption.index.entries
    while pod >= 0:
        following = next_in_bucket(s, pod)
        run += s.pods[pod].state == LEAVING
        if following < 0 or entries[following].charge != entries[pod].charge:
            if run and entries[pod].charge >= 0:
                use_quota(s, entries[pod].charge, sign * run)
            run = 0
        pod = following
