from libc.stdint cimport int32_t

from .order_state cimport Equivalent
from .records cimport ANY_CHANGE, ANY_FREED, Unschedulable
from .state cimport State

cdef void mark_unschedulable(State* s, int32_t gang, bint fragile) noexcept nogil
cdef bint refuse_as_equivalent(State* s, int32_t gang) noexcept nogil
cdef void note_freed(State* s, int32_t node) noexcept nogil


cdef inline bint was_unschedulable(State* s, int32_t gang) noexcept nogil:
    """Whether its records are as they were when it was refused, though room may have been freed since."""
    return s.unschedulable[gang].clock >= s.header.invalidated_at


cdef inline bint refuse_as_its_class(State* s, int32_t gang) noexcept nogil:
    """Like `refuse_as_equivalent`, for a gang that is known to be equal. A long backlog is mostly such gangs."""
    cdef Unschedulable* entry = &s.unschedulable[gang]
    cdef Equivalent* equivalent = &s.order.equivalence_cache[entry.slot]
    if (
        equivalent.clock != s.header.clock or equivalent.equivalence_class != entry.equivalence_class
        or not was_unschedulable(s, gang)
    ):
        return False
    s.outcomes[gang], entry[0] = s.outcomes[equivalent.gang], s.unschedulable[equivalent.gang]
    s.order.tried[s.order.tried_count] = gang
    s.order.tried_count += 1
    return True


cdef inline bint is_still_unschedulable(State* s, int32_t gang) noexcept nogil:
    cdef Unschedulable* entry = &s.unschedulable[gang]
    if not was_unschedulable(s, gang) or s.header.now - entry.time >= s.header.watchdog:
        return False
    if entry.mask == ANY_CHANGE:
        return entry.clock == s.header.clock
    return entry.clock >= (s.header.freed_at if entry.mask == ANY_FREED else s.mask_freed_at[entry.mask])
