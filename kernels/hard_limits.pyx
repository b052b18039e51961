"""Whether a namespace's ResourceQuotas let the pods be created that a gang still lacks. No eviction changes that."""

from .parts cimport is_needed
from .records cimport RESOURCE_QUOTA, HardLimit
from .state cimport is_leaf, lacking
from .turn_state cimport NO_QUOTA


cdef inline int64_t left_of(HardLimit* limit) noexcept nogil:
    return limit.hard - limit.used - limit.planned


cdef inline int32_t to_create(State* s, int32_t part) noexcept nogil:
    """Pods that exist count first."""
    if not s.parts[part].uncreated or not is_needed(s, part):
        return 0
    return max(0, lacking(s, part) - s.parts[part].waiting + s.parts[part].uncreated)


cdef void plan_all(State* s, int32_t sign) noexcept nogil:
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if to_create(s, part):
            plan_creation(s, part, sign * to_create(s, part))


cdef int32_t overdrawn_limit(State* s) noexcept nogil:
    cdef Charge* charge
    cdef int32_t part, i
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part) and s.parts[part].creation >= 0 and (to_create(s, part) or s.turn.undo_size):
            charge = &s.charges[s.parts[part].creation]
            for i in range(charge.first, charge.first + charge.count):
                if left_of(&s.hard_limits[s.needs[i].index]) < 0:
                    return s.needs[i].index
    return -1


cdef bint check_hard_limits(State* s, Outcome* outcome) noexcept nogil:
    if s.turn.relaxed & NO_QUOTA:
        return False
    plan_all(s, 1)
    cdef int32_t index = overdrawn_limit(s)
    cdef int64_t need = s.hard_limits[index].planned if index >= 0 else 0
    plan_all(s, -1)
    if index >= 0 and outcome:
        need -= s.hard_limits[index].planned
        outcome.reason, outcome.part, outcome.subject = RESOURCE_QUOTA, 0, index
        outcome.have, outcome.need = max(0, left_of(&s.hard_limits[index])), need
        outcome.never = need > s.hard_limits[index].hard
    return index >= 0
