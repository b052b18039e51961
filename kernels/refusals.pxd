from libc.stdint cimport int32_t

from .records cimport ANY_CHANGE, ANY_RELIEF, Refusal
from .state cimport Precedent, State

cdef void remember_refusal(State* s, int32_t gang, bint fragile) noexcept nogil
cdef bint follows_precedent(State* s, int32_t gang) noexcept nogil
cdef void note_freed(State* s, int32_t node) noexcept nogil


cdef inline bint was_refused(State* s, int32_t gang) noexcept nogil:
    """Whether its records are as they were when it was refused, though room may have been freed since."""
    return s.refusals[gang].clock >= s.header.upheaval


cdef inline bint follows_kin(State* s, int32_t gang) noexcept nogil:
    """Like `follows_precedent`, for a gang that is known to be equal. A long backlog is mostly such gangs."""
    cdef Refusal* refusal = &s.refusals[gang]
    cdef Precedent* precedent = &s.precedents[refusal.slot]
    if precedent.clock != s.header.clock or precedent.kin != refusal.kin or not was_refused(s, gang):
        return False
    s.outcomes[gang], refusal[0] = s.outcomes[precedent.gang], s.refusals[precedent.gang]
    s.tried[s.tried_count] = gang
    s.tried_count += 1
    return True


cdef inline bint is_still_refused(State* s, int32_t gang) noexcept nogil:
    cdef Refusal* refusal = &s.refusals[gang]
    if not was_refused(s, gang) or s.header.now - refusal.time >= s.header.watchdog:
        return False
    if refusal.mask == ANY_CHANGE:
        return refusal.clock == s.header.clock
    return refusal.clock >= (s.header.relief if refusal.mask == ANY_RELIEF else s.mask_relief[refusal.mask])
