"""Quota that another controller has given to a gang, which counts as used whether or not the gang's pods run.

Pods are charged as always. The gang is charged the rest, so its queue sees the larger of the two.
"""

from .ledger cimport invalidate_all
from .quota cimport use_quota_node
from .records cimport BOUND, LEAVING, REMOVED, WAITING, Charge, Gang, Need, Pod


cdef void charge_held(State* s, int32_t index, int64_t sign) noexcept nogil:
    """Charge (1) or refund (-1) what the gang holds beyond its pods."""
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t i
    for i in range(gang.first_held, gang.first_held + gang.held):
        if s.needs[i].amount > 0 and not gang.held_paused:
            use_quota_node(s, s.needs[i].index, sign * s.needs[i].amount)


cdef int64_t held_in(State* s, int32_t index, int32_t quota_node) noexcept nogil:
    """What the gang is charged in a quota node beyond its pods."""
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t i
    for i in range(gang.first_held, gang.first_held + gang.held):
        if s.needs[i].index == quota_node and not gang.held_paused:
            return max(0, s.needs[i].amount)
    return 0


cdef void pause_held(State* s, int32_t gang, int32_t change) noexcept nogil:
    """Add or take back reasons to charge the gang for its pods alone."""
    charge_held(s, gang, -1)
    s.gangs[gang].held_paused += change
    charge_held(s, gang, 1)


cdef inline bint is_victim(Pod* pod, int32_t state) noexcept nogil:
    if state == REMOVED:
        state = pod.state_before
        if state >= BOUND:
            return True
    return state == LEAVING and pod.preemptor >= 0


cdef bint has_rest(State* s, Gang* gang) noexcept nogil:
    cdef int32_t i
    for i in range(gang.first_held, gang.first_held + gang.held):
        if s.needs[i].amount > 0:
            return True
    return False


cdef void draw(State* s, Gang* gang, Charge* charge, int64_t pods) noexcept nogil:
    cdef Need* held
    cdef int32_t i, j
    for i in range(gang.first_held, gang.first_held + gang.held):
        held = &s.needs[i]
        for j in range(charge.first, charge.first + charge.count):
            if s.needs[j].index == held.index:
                held.amount -= pods * s.needs[j].amount


cdef void follow_pod(State* s, int32_t index, int32_t state) noexcept nogil:
    """The ledger is about to give a pod of such a gang a new state. A gang that is evicted loses all its quota."""
    cdef Pod* pod = &s.pods[index]
    cdef Gang* gang = &s.gangs[pod.gang]
    cdef int32_t placed = (state > WAITING) - (pod.state > WAITING)
    cdef int32_t evicted = is_victim(pod, state) - is_victim(pod, pod.state)
    if state == LEAVING and evicted > 0 and not gang.held_paused and has_rest(s, gang):
        invalidate_all(s)
    charge_held(s, pod.gang, -1)
    if placed and pod.charge >= 0:
        draw(s, gang, &s.charges[pod.charge], placed)
    gang.held_paused += evicted
    charge_held(s, pod.gang, 1)
