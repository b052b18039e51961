"""The details behind a refusal for lack of room: which resource is scarce, and which node is ruled out."""

from .cards cimport FreeShares, free_shares
from .records cimport EVERY_NODE, GPU, Need, Request
from .tree cimport node_of
from .vector cimport largest_amount, limit_counts, start_counts, sum_counts, total_free
from .view_state cimport EMPTY
from .views cimport plain_counts


cdef bint holds_too_few(State* s, int64_t* row, int32_t mask, int64_t amount, double pods) noexcept nogil:
    start_counts(s.scratch.node_counts, &s.masks[mask * s.stride], s.node_limit, s.nodes)
    limit_counts(s.scratch.node_counts, row, amount, s.nodes)
    return sum_counts(s.scratch.node_counts, s.nodes) < pods


cdef void record_fraction(State* s, Outcome* outcome, int32_t mask, Request* request) noexcept nogil:
    cdef FreeShares free = free_shares(s, mask)
    if s.asks[request.ask].cards == 1 and s.asks[request.ask].milli > free.largest:
        outcome.scarce, outcome.each = GPU, s.asks[request.ask].milli / 1000.0
        outcome.total, outcome.largest = free.total / 1000, free.largest / 1000.0


cdef void record_scarce(State* s, Outcome* outcome, int64_t* amounts, int32_t mask, int32_t index) noexcept nogil:
    """Record the first resource that alone holds fewer pods than the outcome needs, if there is one."""
    cdef Request* request = &s.requests[index]
    cdef Need* need = &s.needs[request.first]
    cdef int64_t* row
    cdef int32_t i
    outcome.scarce = -1
    for i in range(request.count):
        row = &amounts[need[i].index * s.stride]
        if holds_too_few(s, row, mask, need[i].amount, outcome.need):
            outcome.scarce, outcome.each = need[i].index, need[i].amount
            outcome.total = total_free(row, &s.masks[mask * s.stride], s.nodes)
            outcome.largest = largest_amount(row, &s.masks[mask * s.stride], s.nodes)
            return
    if request.thousandths and not request.gpus and amounts == s.free:
        record_fraction(s, outcome, mask, request)


cdef int32_t excluded_node(State* s, int32_t mask, int32_t request) noexcept nogil:
    """The first ready node outside the mask that would hold a pod when empty, or -1."""
    cdef int32_t* counts = plain_counts(s, EMPTY, EVERY_NODE, request)
    cdef int32_t leaf
    for leaf in range(s.turn.tree.start[s.turn.tree.depth], s.turn.tree.start[s.turn.tree.depth + 1]):
        if counts[leaf] and not s.masks[mask * s.stride + node_of(s.turn.tree, leaf)]:
            return node_of(s.turn.tree, leaf)
    return -1
