"""The details behind a refusal for lack of room: which resource is scarce, and which node is ruled out."""

from .cards cimport FreeShares, free_shares, is_fraction
from .records cimport EVERY_NODE, GPU, ONE_GPU, Need, Request
from .tree cimport Tree, node_of
from .vector cimport largest_amount, limit_counts, start_counts, sum_counts, total_free
from .view_state cimport EMPTY, FREE
from .views cimport plain_counts

# Of one resource: how many pods the nodes hold by it alone, what they have together, and the most that one has.
cdef struct Supply:
    int64_t pods
    double total
    double largest


cdef void add_gpus(Supply* supply, Tree* tree, int32_t* gpus, int32_t domain, int64_t each) noexcept nogil:
    cdef int32_t child
    if domain >= tree.start[tree.depth]:
        supply.pods += gpus[domain] // each
        supply.largest = max(supply.largest, gpus[domain])
        return
    for child in range(tree.first_child[domain], tree.first_child[domain + 1]):
        if gpus[child] >= each or gpus[child] > supply.largest:
            add_gpus(supply, tree, gpus, child, each)


cdef Supply supply_of(State* s, int64_t* amounts, int32_t mask, Need* need) noexcept nogil:
    """Free GPUs are what is mostly scarce. They have a view, in which most domains need no look."""
    cdef Supply supply = Supply(0, 0, 0)
    cdef int64_t* row = &amounts[need.index * s.stride]
    cdef int32_t* gpus
    if need.index == GPU and amounts == s.free:
        gpus = plain_counts(s, FREE, mask, ONE_GPU)
        supply.total = gpus[0]
        add_gpus(&supply, s.turn.tree, gpus, 0, need.amount)
        return supply
    start_counts(s.scratch.node_counts, &s.masks[mask * s.stride], s.node_limit, s.nodes)
    limit_counts(s.scratch.node_counts, row, need.amount, s.nodes)
    supply.pods = sum_counts(s.scratch.node_counts, s.nodes)
    supply.total = total_free(row, &s.masks[mask * s.stride], s.nodes)
    supply.largest = largest_amount(row, &s.masks[mask * s.stride], s.nodes)
    return supply


cdef void record_fraction(State* s, Outcome* outcome, int32_t mask, Request* request) noexcept nogil:
    cdef FreeShares free = free_shares(s, mask)
    if s.asks[request.ask].cards == 1 and s.asks[request.ask].milli > free.largest:
        outcome.scarce, outcome.each = GPU, s.asks[request.ask].milli / 1000.0
        outcome.total, outcome.largest = free.total / 1000, free.largest / 1000.0


cdef void record_scarce(State* s, Outcome* outcome, int64_t* amounts, int32_t mask, int32_t index) noexcept nogil:
    """Record the first resource that alone holds fewer pods than the outcome needs, if there is one."""
    cdef Request* request = &s.requests[index]
    cdef Need* need = &s.needs[request.first]
    cdef Supply supply
    cdef int32_t i
    outcome.scarce = -1
    for i in range(request.count):
        supply = supply_of(s, amounts, mask, &need[i])
        if supply.pods < outcome.need:
            outcome.scarce, outcome.each = need[i].index, need[i].amount
            outcome.total, outcome.largest = supply.total, supply.largest
            return
    if is_fraction(request) and amounts == s.free:
        record_fraction(s, outcome, mask, request)


cdef int32_t excluded_node(State* s, int32_t mask, int32_t request) noexcept nogil:
    """The first ready node outside the mask that would hold a pod when empty, or -1."""
    cdef int32_t* counts = plain_counts(s, EMPTY, EVERY_NODE, request)
    cdef int32_t leaf
    for leaf in range(s.turn.tree.start[s.turn.tree.depth], s.turn.tree.start[s.turn.tree.depth + 1]):
        if counts[leaf] and not s.masks[mask * s.stride + node_of(s.turn.tree, leaf)]:
            return node_of(s.turn.tree, leaf)
    return -1
