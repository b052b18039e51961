from libc.stdint cimport int32_t, int64_t

from .quota cimport amount_for
from .records cimport HAS_HARD_LIMITS, Charge, Outcome
from .state cimport State

cdef bint check_hard_limits(State* s, Outcome* outcome) noexcept nogil


cdef inline bint is_past_hard_limit(State* s, Outcome* outcome) noexcept nogil:
    """With the pods that the current attempt has placed or still needs. `outcome`, unless NULL, then says which."""
    return s.gangs[s.turn.gang].traits & HAS_HARD_LIMITS and check_hard_limits(s, outcome)


cdef inline void plan_creation(State* s, int32_t leaf, int64_t pods) noexcept nogil:
    """Count some of a leaf's UNCREATED pods towards their hard limits, or take them off if negative."""
    cdef Charge* charge = &s.charges[s.parts[leaf].creation]
    cdef int32_t i
    for i in range(charge.first, charge.first + charge.count):
        s.hard_limits[s.needs[i].index].planned += amount_for(s.needs[i].amount, pods)
