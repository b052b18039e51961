from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .ledger cimport lowest_event
from .order_state cimport Equivalent
from .records cimport ANY_CHANGE, ANY_FREED, NO_NODE, OPTION_MASKS, QUOTA_FREED, Unschedulable
from .reserve cimport would_reserve
from .state cimport State

# What could turn a refusal.
cdef struct Hint:
    uint32_t events
    uint64_t options  # a bit for each under which it lacks room; the last stands for all further ones
    bint needs_gpus  # under each of those
    bint any_change  # it rests on a bounded search
    bint next_cycle  # it rests on which pods this cycle has shielded from eviction

cdef void add_to_hint(State* s, Hint* hint, int32_t option, int32_t progress) noexcept nogil
cdef void mark_unschedulable(State* s, int32_t gang, Hint* hint) noexcept nogil
cdef bint refuse_as_equivalent(State* s, int32_t gang) noexcept nogil
cdef int64_t options_freed_at(State* s, int32_t gang) noexcept nogil
cdef void note_freed(State* s, int32_t node) noexcept nogil
cdef void note_pod_gone(State* s, int32_t pod) noexcept nogil


cdef inline bint was_unschedulable(State* s, int32_t gang) noexcept nogil:
    """Whether its records are as they were when it was refused, though room may have been freed since."""
    return s.unschedulable[gang].clock >= s.header.invalidated_at


cdef inline bint refuse_as_its_class(State* s, int32_t gang) noexcept nogil:
    """Like `refuse_as_equivalent`, for a gang that is known to be equal. A long backlog is mostly such gangs."""
    cdef Unschedulable* entry = &s.unschedulable[gang]
    cdef Equivalent* equivalent = &s.order.equivalence_cache[entry.slot]
    if (
        equivalent.clock != s.header.clock or equivalent.equivalence_class != entry.equivalence_class
        or not was_unschedulable(s, gang) or s.header.reservations  # each has its own run time and age
    ):
        return False
    s.outcomes[gang], entry[0] = s.outcomes[equivalent.gang], s.unschedulable[equivalent.gang]
    s.order.tried[s.order.tried_count] = gang
    s.order.tried_count += 1
    return True


cdef inline bint is_still_unschedulable(State* s, int32_t gang) noexcept nogil:
    cdef Unschedulable* entry = &s.unschedulable[gang]
    cdef uint32_t events = entry.events
    if not was_unschedulable(s, gang) or s.header.now - entry.time >= s.header.watchdog:
        return False
    if s.header.reservations and would_reserve(s, gang, &s.outcomes[gang]):
        return False
    if entry.mask == ANY_CHANGE or entry.clock == s.header.clock:
        return entry.clock == s.header.clock
    while events:
        if s.header.event_at[lowest_event(events)] > entry.clock:
            return False
        events &= events - 1
    if entry.mask == NO_NODE or entry.clock >= (s.header.gpus_freed_at if entry.needs_gpus else s.header.freed_at):
        return True
    if entry.mask == OPTION_MASKS:
        return entry.clock >= options_freed_at(s, gang)
    return entry.mask != ANY_FREED and entry.clock >= s.mask_freed_at[entry.mask]


cdef inline bint wakes_within_cycle(Unschedulable* entry) noexcept nogil:
    """Whether another gang's start or preemption could wake it."""
    return entry.mask == ANY_CHANGE or entry.events & ~QUOTA_FREED
