"""The cache of refused gangs. A proven refusal stands until room or quota is freed, as less never helps."""

from .ledger cimport note_change
from .records cimport HAS_RULES, LOWER_OR_NEWER, NEVER, ORDER_MATTERS, QUOTA, SEARCH_LIMIT, Gang
from .state cimport PRECEDENTS, Precedent, fit_of, is_leaf, mix


cdef inline Precedent* precedent_for(State* s, Gang* gang) noexcept nogil:
    return &s.precedents[(mix(gang.first_option, s.parts[gang.root].minimum) >> 20) % PRECEDENTS]


cdef inline bint is_comparable(State* s, Gang* gang) noexcept nogil:
    """Whether its records say all about it. Age and run time matter only under policies that this rules out."""
    if s.header.reservations or s.header.hold_preferred or s.parts[gang.root].have or not is_leaf(s, gang.root):
        return False
    return gang.queue < 0 or s.queues[gang.queue].preempt_within != LOWER_OR_NEWER


cdef bint follows_precedent(State* s, int32_t index) noexcept nogil:
    """Refuse a gang as an equal one was refused, if nothing has changed since."""
    cdef Gang* gang = &s.gangs[index]
    cdef Precedent* precedent = precedent_for(s, gang)
    cdef Gang* other = &s.gangs[precedent.gang]
    if precedent.clock != s.header.clock or not is_comparable(s, gang):
        return False
    if (
        gang.first_option != other.first_option or gang.queue != other.queue or gang.priority != other.priority
        or gang.traits != other.traits or gang.floor != other.floor
        or s.parts[gang.root].minimum != s.parts[other.root].minimum
        or s.parts[gang.root].waiting != s.parts[other.root].waiting
        or s.parts[gang.root].step != s.parts[other.root].step
    ):
        return False
    s.outcomes[index], s.refusals[index] = s.outcomes[precedent.gang], s.refusals[precedent.gang]
    return True


cdef void remember_refusal(State* s, int32_t index, bint fragile) noexcept nogil:
    """`fragile` says that the refusal rests on a bounded search, which any change could turn."""
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t reason = s.outcomes[index].reason, mask = ANY_RELIEF
    if is_comparable(s, gang) and not s.leaving_count:
        precedent_for(s, gang)[0] = Precedent(s.header.clock, index)
    if not s.header.cache or s.header.reservations or s.header.minimum_run_time or s.parts[gang.root].have:
        return
    if fragile or reason == SEARCH_LIMIT or gang.traits & ORDER_MATTERS:
        mask = ANY_CHANGE
    elif gang.queue >= 0 and s.queues[gang.queue].reclaim != NEVER:
        mask = ANY_CHANGE
    elif gang.options == 1 and reason != QUOTA and gang.floor < 0 and not gang.traits & HAS_RULES:
        mask = fit_of(s, gang.root).base_mask
    s.refusals[index] = Refusal(s.header.clock, s.header.now, mask, gang.queue)


cdef void note_freed(State* s, int32_t node) noexcept nogil:
    """A pod has left a node: wake the gangs that may run there."""
    cdef int32_t mask
    note_change(s)
    s.header.relief = s.header.clock
    for mask in range(s.mask_count):
        if s.masks[mask * s.stride + node]:
            s.mask_relief[mask] = s.header.clock
