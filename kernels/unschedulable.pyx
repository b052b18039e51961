"""The cache of refused gangs. A proven refusal stands until room or quota is freed, as less never helps."""

from libc.stdint cimport int64_t

from .ledger cimport note_change
from .order_state cimport EQUIVALENCE_SLOTS, Equivalent
from .records cimport HAS_RULES, LOWER_OR_NEWER, NEVER, ORDER_MATTERS, QUOTA, SEARCH_LIMIT, Gang
from .reserve cimport leaves_in_time, may_reserve
from .state cimport fit_of, is_leaf, mix

cdef enum:
    MOST_RESERVERS = 40


cdef inline int32_t slot_for(State* s, Gang* gang, int64_t standing) noexcept nogil:
    return (mix(mix(gang.first_option, standing), s.parts[gang.root].minimum) >> 20) % EQUIVALENCE_SLOTS


cdef inline bint is_comparable(State* s, Gang* gang) noexcept nogil:
    """Whether its records and its standing say all about it."""
    if s.parts[gang.root].have or not is_leaf(s, gang.root) or s.preemption.reserver_count > MOST_RESERVERS:
        return False
    return gang.queue < 0 or s.queues[gang.queue].preempt_within != LOWER_OR_NEWER


cdef inline int64_t standing_of(State* s, int32_t index) noexcept nogil:
    """What its age and run time decide: a bit for insisting on preferred levels, and one per open reservation."""
    cdef int64_t standing = s.header.now - s.gangs[index].waiting_since < s.header.hold_preferred
    cdef int32_t i
    for i in range(s.preemption.reserver_count):
        standing = 2 * standing + leaves_in_time(s, index, s.preemption.reservers[i])
    return standing


cdef bint refuse_as_equivalent(State* s, int32_t index) noexcept nogil:
    """Refuse a gang as an equal one was refused, if nothing has changed since."""
    cdef Gang* gang = &s.gangs[index]
    if not is_comparable(s, gang):
        return False
    cdef int64_t standing = standing_of(s, index)
    cdef Equivalent* equivalent = &s.order.equivalence_cache[slot_for(s, gang, standing)]
    cdef Gang* other = &s.gangs[equivalent.gang]
    if equivalent.clock != s.header.clock or equivalent.standing != standing:
        return False
    if (
        gang.first_option != other.first_option or gang.queue != other.queue or gang.priority != other.priority
        or gang.traits != other.traits or gang.floor != other.floor
        or s.parts[gang.root].minimum != s.parts[other.root].minimum
        or s.parts[gang.root].waiting != s.parts[other.root].waiting
        or s.parts[gang.root].step != s.parts[other.root].step
    ):
        return False
    if s.header.reservations and not s.outcomes[equivalent.gang].never and may_reserve(s, index):
        return False
    s.outcomes[index], s.unschedulable[index] = s.outcomes[equivalent.gang], s.unschedulable[equivalent.gang]
    return True


cdef void mark_unschedulable(State* s, int32_t index, bint fragile) noexcept nogil:
    """`fragile` says that the refusal rests on a bounded search, which any change could turn."""
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t reason = s.outcomes[index].reason, mask = ANY_FREED, slot = 0
    cdef int64_t standing, equivalence_class = 0
    if not s.header.cache:
        return
    if is_comparable(s, gang) and not s.preemption.leaving_count:
        standing = standing_of(s, index)
        slot = slot_for(s, gang, standing)
        equivalence_class = s.unschedulable[index].equivalence_class or (<int64_t>s.header.cycle << 32) + index
        s.order.equivalence_cache[slot] = Equivalent(s.header.clock, standing, equivalence_class, index)
    if s.turn.preferred_is_required or s.header.reservations or s.header.minimum_run_time or s.parts[gang.root].have:
        return
    if fragile or reason == SEARCH_LIMIT or gang.traits & ORDER_MATTERS:
        mask = ANY_CHANGE
    elif gang.queue >= 0 and s.queues[gang.queue].reclaim != NEVER:
        mask = ANY_CHANGE
    elif gang.options == 1 and reason != QUOTA and gang.floor < 0 and not gang.traits & HAS_RULES:
        mask = fit_of(s, gang.root).base_mask
    s.unschedulable[index] = Unschedulable(s.header.clock, s.header.now, mask, gang.queue, equivalence_class, slot)


cdef void note_freed(State* s, int32_t node) noexcept nogil:
    """A pod has left a node: wake the gangs that may run there."""
    cdef int32_t mask
    note_change(s)
    s.header.freed_at = s.header.clock
    for mask in range(s.mask_count):
        if s.masks[mask * s.stride + node]:
            s.mask_freed_at[mask] = s.header.clock
