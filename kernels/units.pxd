from libc.stdint cimport int32_t, int64_t

from .records cimport BOUND, LIFTED, NOMINATED, Part
from .state cimport Cost, Range, State, Unit

cdef enum:
    # What `Unit.whole` takes along with the unit's pod.
    ITS_GANG = 1
    ITS_STEP = 2  # the run of ranks that an elastic gang gains or loses at once
    ITS_GROUP = 3  # a leaf that its gang can do without, but that cannot run short

cdef int32_t collect_units(State* s, int32_t domain, bint everywhere, int64_t below_priority) noexcept nogil
cdef void lift_unit(State* s, Unit* unit) noexcept nogil
cdef void put_back_unit(State* s, Unit* unit) noexcept nogil
cdef void pay_for(State* s, Cost* cost, Unit* unit, int32_t sign) noexcept nogil
cdef void sort_units(Unit* units, int32_t size, bint by_priority) noexcept nogil


cdef inline Range pods_around(State* s, Unit* unit) noexcept nogil:
    cdef int32_t root, first
    cdef Part* leaf
    if not unit.whole:
        return Range(unit.pod, unit.pod + 1)
    if unit.whole != ITS_GANG:
        leaf = &s.parts[s.pods[unit.pod].part]
        if unit.whole == ITS_GROUP:
            return Range(leaf.first_pod, leaf.end_pod)
        first = unit.pod - (unit.pod - leaf.first_pod) % leaf.step
        return Range(first, min(first + leaf.step, leaf.end_pod))
    root = s.gangs[s.pods[unit.pod].gang].root
    return Range(s.parts[root].first_pod, s.parts[root].end_pod)


cdef inline int32_t real_state(State* s, int32_t pod) noexcept nogil:
    return s.pods[pod].resting if s.pods[pod].state == LIFTED else s.pods[pod].state


cdef inline bint in_unit(State* s, Unit* unit, int32_t pod) noexcept nogil:
    """A gang's nomination and its running pods are separate units."""
    if real_state(s, unit.pod) == NOMINATED:
        return real_state(s, pod) == NOMINATED
    return BOUND <= real_state(s, pod) < NOMINATED


cdef inline bint is_cheaper(Cost* a, Cost* b) noexcept nogil:
    if a.budgets != b.budgets:
        return a.budgets < b.budgets
    if a.priority != b.priority:
        return a.priority < b.priority
    if a.gpus != b.gpus:
        return a.gpus < b.gpus
    return a.pods < b.pods or (a.pods == b.pods and a.essential < b.essential)
