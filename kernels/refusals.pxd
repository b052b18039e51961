from libc.stdint cimport int32_t

from .records cimport ANY_CHANGE, ANY_RELIEF, Refusal
from .state cimport State

cdef void remember_refusal(State* s, int32_t gang, bint fragile) noexcept nogil
cdef bint follows_precedent(State* s, int32_t gang) noexcept nogil
cdef void note_freed(State* s, int32_t node) noexcept nogil


cdef inline bint is_still_refused(State* s, int32_t gang) noexcept nogil:
    cdef Refusal* refusal = &s.refusals[gang]
    if refusal.clock < s.header.upheaval or s.header.now - refusal.time >= s.header.watchdog:
        return False
    if refusal.mask == ANY_CHANGE:
        return refusal.clock == s.header.clock
    return refusal.clock >= (s.header.relief if refusal.mask == ANY_RELIEF else s.mask_relief[refusal.mask])
