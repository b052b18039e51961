"""The cache of refused gangs. A proven refusal stands until room or quota is freed, as less never helps."""

from .ledger cimport note_change
from .records cimport HAS_RULES, NEVER, ORDER_MATTERS, QUOTA, SEARCH_LIMIT, Gang
from .state cimport fit_of


cdef void remember_refusal(State* s, int32_t index, bint fragile) noexcept nogil:
    """`fragile` says that the refusal rests on a bounded search, which any change could turn."""
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t reason = s.outcomes[index].reason, mask = ANY_RELIEF
    if not s.header.cache or s.header.reservations or s.parts[gang.root].have:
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
