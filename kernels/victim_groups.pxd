from libc.stdint cimport int32_t, int64_t

from .preemption_state cimport Ceiling, Cost, VictimGroup
from .records cimport BOUND, NOMINATED, REMOVED, Part
from .state cimport State
from .tree cimport Range

cdef enum:
    # What `VictimGroup.extent` takes along with the group's pod.
    NOTHING_ELSE = 0
    ITS_GANG = 1
    ITS_STEP = 2  # the run of ranks that an elastic gang gains or loses at once
    ITS_LEAF = 3  # a leaf that its gang can do without, but that cannot run short

cdef enum:
    # What becomes of an evicted pod, from the least harm on.
    RESTARTS_ELSEWHERE = 0
    IS_NOT_RECREATED = 1
    WAITS_FOR_ITS_NODE = 2

cdef int32_t collect_groups(State* s, int32_t domain, bint everywhere, Ceiling ceiling) noexcept nogil
cdef void remove_group(State* s, VictimGroup* group) noexcept nogil
cdef void restore_group(State* s, VictimGroup* group) noexcept nogil
cdef void charge_group(State* s, VictimGroup* group, int32_t sign) noexcept nogil
cdef void pay_for(State* s, Cost* cost, VictimGroup* group, int32_t sign) noexcept nogil
cdef void sort_groups(VictimGroup* groups, int32_t size, bint by_priority) noexcept nogil


cdef inline Range pods_around(State* s, VictimGroup* group) noexcept nogil:
    cdef int32_t root, first
    cdef Part* leaf
    if group.extent == NOTHING_ELSE:
        return Range(group.pod, group.pod + 1)
    if group.extent != ITS_GANG:
        leaf = &s.parts[s.pods[group.pod].part]
        if group.extent == ITS_LEAF:
            return Range(leaf.first_pod, leaf.end_pod)
        first = group.pod - (group.pod - leaf.first_pod) % leaf.step
        return Range(first, min(first + leaf.step, leaf.end_pod))
    root = s.gangs[s.pods[group.pod].gang].root
    return Range(s.parts[root].first_pod, s.parts[root].end_pod)


cdef inline int32_t real_state(State* s, int32_t pod) noexcept nogil:
    return s.pods[pod].state_before if s.pods[pod].state == REMOVED else s.pods[pod].state


cdef inline bint in_group(State* s, VictimGroup* group, int32_t pod) noexcept nogil:
    """A gang's nomination and its running pods are separate groups."""
    if real_state(s, group.pod) == NOMINATED:
        return real_state(s, pod) == NOMINATED
    return BOUND <= real_state(s, pod) < NOMINATED


cdef inline bint is_under_ceiling(double order, int32_t priority, Ceiling ceiling) noexcept nogil:
    return order < ceiling.order or (order == ceiling.order and priority < ceiling.priority)


cdef inline int64_t priority_ceiling(Ceiling ceiling) noexcept nogil:
    """Nothing from this priority on is under the ceiling, whatever its order."""
    return ceiling.priority if ceiling.order == 0 else 1LL << 40


cdef inline Cost no_cost() noexcept nogil:
    return Cost(budgets=0, order=0, priority=-(1LL << 40), tied=0, gpus=0, pods=0, essential=0)


cdef inline bint is_cheaper(Cost* a, Cost* b) noexcept nogil:
    if a.budgets != b.budgets:
        return a.budgets < b.budgets
    if a.order != b.order:
        return a.order < b.order
    if a.priority != b.priority:
        return a.priority < b.priority
    if a.tied != b.tied:
        return a.tied < b.tied
    if a.gpus != b.gpus:
        return a.gpus < b.gpus
    return a.pods < b.pods or (a.pods == b.pods and a.essential < b.essential)
