"""Works out a view's counts: afresh, from those of a smaller shape, or from the journal of changed nodes."""

from libc.stdint cimport uint8_t
from libc.string cimport memset

from .devices cimport pods_on_hardware
from .prefetch cimport prefetch
from .records cimport ONE_GPU, PODS, Need
from .shared_needs cimport unmet
from .tree cimport leaf_of, node_of
from .vector cimport gather, headroom, limit_counts, start_counts, sum_children
from .view_state cimport BRIEF_LIMIT, EMPTY, FREE, POTENTIAL, SAFE, VIEW_TAGS, WHOLE, ViewKey

cdef enum:
    # Up to here, a 40-bit reciprocal divides exactly.
    MOST_GPUS = 1 << 19
    # Journal entries whose cache misses are overlapped.
    BATCH = 64

# What has yet to be added to a domain and its ancestors.
cdef struct Change:
    int32_t parent
    int32_t pods


cdef inline int64_t* amounts_of(State* s, int32_t source) noexcept nogil:
    if source == EMPTY:
        return s.allocatable
    return s.preemption.potential if source == POTENTIAL else s.free


cdef int32_t pods_beside_shared(
    State* s, int64_t* amounts, Request* request, int32_t node, int32_t limit
) noexcept nogil:
    """How many pods fit once the node has met the request's shared needs."""
    cdef Need* need = &s.needs[request.first]
    cdef int32_t i, first_pod = -1 if amounts == s.allocatable else s.first_pod[node]
    cdef int64_t free
    for i in range(request.count + request.shared):
        free = amounts[need[i].index * s.stride + node] - unmet(s, request, need[i].index, first_pod)
        if free < 0:
            return 0
        if i < request.count:
            limit = min(limit, free // need[i].amount)
    return limit


cdef int32_t pods_on_node(State* s, int64_t* amounts, int32_t request, int32_t node, int32_t limit) noexcept nogil:
    cdef Need* need = &s.needs[s.requests[request].first]
    cdef int64_t free
    cdef int32_t i
    for i in range(s.requests[request].count):
        free = amounts[need[i].index * s.stride + node]
        if free < need[i].amount:
            return 0
        if free < <double>need[i].amount * limit:
            limit = free // need[i].amount
    if s.requests[request].shared:
        limit = pods_beside_shared(s, amounts, &s.requests[request], node, limit)
    return limit if s.requests[request].ask < 0 else pods_on_hardware(s, request, node, amounts != s.free, limit)


cdef inline bint is_whole(State* s, int32_t node) noexcept nogil:
    return s.free[GPU * s.stride + node] == s.allocatable[GPU * s.stride + node]


cdef inline int32_t count_node(State* s, ViewKey* key, int32_t node) noexcept nogil:
    if key.source == WHOLE and not is_whole(s, node):
        return 0
    cdef int32_t i, count = pods_on_node(s, amounts_of(s, key.source), key.request, node, key.limit)
    if count and key.source == SAFE:
        count = safe_pods(s, &s.requests[key.request], node, count)
    for i in range(VIEW_TAGS):
        if count and key.tags[i] >= 0 and holds_tag(s, node, key.tags[i]):
            return 0
    return count


cdef void sum_over_tree(Tree* tree, int32_t* counts, int32_t* by_node, int32_t nodes) noexcept nogil:
    cdef int32_t level
    gather(&counts[tree.start[tree.depth]], by_node, tree.order, nodes)
    for level in range(tree.depth - 1, -1, -1):
        sum_children(counts, tree.first_child, tree.start[level], tree.start[level + 1])


cdef void recount(State* s, View* view) noexcept nogil:
    cdef ViewKey* key = &view.key
    cdef Request* request = &s.requests[key.request]
    cdef int64_t* amounts = amounts_of(s, key.source)
    cdef int32_t* counts = s.scratch.node_counts
    cdef int32_t i, mark
    start_counts(counts, &s.masks[key.mask * s.stride], key.limit, s.nodes)
    for i in range(request.first, request.first + request.count):
        limit_counts(counts, &amounts[s.needs[i].index * s.stride], s.needs[i].amount, s.nodes)
    for i in range(VIEW_TAGS):
        mark = s.tags[key.tags[i]].head if key.tags[i] >= 0 else -1
        while mark >= 0:
            counts[s.marks[mark].node] = 0
            mark = s.marks[mark].next
    if not is_plain(request):
        for i in range(s.nodes):
            if counts[i]:
                counts[i] = pods_on_node(s, amounts, key.request, i, counts[i])
    if key.source == SAFE:
        for i in range(s.nodes):
            if counts[i]:
                counts[i] = safe_pods(s, request, i, counts[i])
    if key.source == WHOLE:
        for i in range(s.nodes):
            counts[i] *= is_whole(s, i)
    view.cpu_headroom = view.memory_headroom = 0
    if request.thousandths and key.source != SAFE and key.source != WHOLE and key.request != ONE_GPU:
        view.cpu_headroom = headroom(counts, &amounts[CPU * s.stride], s.nodes)
        view.memory_headroom = headroom(counts, &amounts[MEMORY * s.stride], s.nodes)
    sum_over_tree(&s.trees[key.tree], view.count, counts, s.nodes)
    for i in range(s.trees[key.tree].start[s.trees[key.tree].depth]):
        view.brief[i] = min(view.count[i], BRIEF_LIMIT)


cdef inline double lower_headroom(double least, double free, int32_t count) noexcept nogil:
    return max(0.0, free) / count if free < least * count and count else least


cdef inline void note_headroom(State* s, View* view, int64_t* amounts, int32_t node, int32_t count) noexcept nogil:
    view.cpu_headroom = lower_headroom(view.cpu_headroom, amounts[CPU * s.stride + node], count)
    view.memory_headroom = lower_headroom(view.memory_headroom, amounts[MEMORY * s.stride + node], count)


cdef int32_t refine_domain(State* s, View* view, int32_t* bounds, int32_t domain) noexcept nogil:
    cdef Tree* tree = &s.trees[view.key.tree]
    cdef int64_t* amounts = amounts_of(s, view.key.source)
    cdef int32_t child, node, count = 0
    if domain >= tree.start[tree.depth]:
        node = node_of(tree, domain)
        count = pods_on_node(s, amounts, view.key.request, node, bounds[domain])
        note_headroom(s, view, amounts, node, count)
    else:
        for child in range(tree.first_child[domain], tree.first_child[domain + 1]):
            if bounds[child]:
                count += refine_domain(s, view, bounds, child)
        view.brief[domain] = min(count, BRIEF_LIMIT)
    view.count[domain] = count
    return count


cdef void refine(State* s, View* view, int32_t* bounds) noexcept nogil:
    """Count only where the same GPUs without CPU and memory would fit. On a busy cluster that is in few places."""
    cdef Tree* tree = &s.trees[view.key.tree]
    memset(view.count, 0, tree.start[tree.depth + 1] * sizeof(int32_t))
    memset(view.brief, 0, tree.start[tree.depth])
    view.cpu_headroom = view.memory_headroom = 1e300
    refine_domain(s, view, bounds, 0)


cdef inline void pass_up(Tree* tree, View* view, Change* pending) noexcept nogil:
    cdef int32_t domain = pending.parent
    while domain >= 0:
        view.count[domain] += pending.pods
        view.brief[domain] = min(view.count[domain], BRIEF_LIMIT)
        domain = tree.parent[domain]


cdef inline void set_count(Tree* tree, View* view, Change* pending, int32_t node, int32_t count) noexcept nogil:
    """A gang's nodes mostly share a parent, so their changes go up the tree together."""
    cdef int32_t leaf = leaf_of(tree, node)
    if tree.parent[leaf] != pending.parent:
        pass_up(tree, view, pending)
        pending[0] = Change(tree.parent[leaf], 0)
    pending.pods += count - view.count[leaf]
    view.count[leaf] = count


cdef inline int32_t read_journal(State* s, View* view, int32_t* nodes) noexcept nogil:
    """Advance the view by a batch of entries, and list those that are in its mask."""
    cdef Tree* tree = &s.trees[view.key.tree]
    cdef uint8_t* mask = &s.masks[view.key.mask * s.stride]
    cdef int64_t entry, end = min(view.synced + BATCH, s.views.journal_size)
    cdef int32_t size = 0, i, leaf
    for entry in range(view.synced, end):
        nodes[size] = s.views.journal[entry & s.views.journal_mask]
        size += mask[nodes[size]]
    for i in range(size):
        leaf = leaf_of(tree, nodes[i])
        prefetch(&view.count[leaf])
        prefetch(&view.count[tree.parent[leaf]])
    view.synced = end
    return size


cdef void catch_up(State* s, View* view, int32_t* nodes, int32_t size) noexcept nogil:
    cdef Tree* tree = &s.trees[view.key.tree]
    cdef int64_t* amounts = amounts_of(s, view.key.source)
    cdef Change pending = Change(-1, 0)
    cdef int32_t i, node, count
    for i in range(size):
        node = nodes[i]
        count = count_node(s, &view.key, node)
        note_headroom(s, view, amounts, node, count)
        set_count(tree, view, &pending, node, count)
    pass_up(tree, view, &pending)


cdef inline bint asks_only_gpus(State* s, ViewKey* key) noexcept nogil:
    cdef Request* request = &s.requests[key.request]
    cdef Need* last = &s.needs[request.first + max(0, request.count - 1)]
    if key.source != FREE and key.source != WHOLE:
        return False
    if key.tags[0] >= 0 or not is_plain(request) or not 0 < request.gpus <= MOST_GPUS:
        return False
    return request.count == 1 or (request.count == 2 and last.index == PODS and last.amount == 1)


cdef void catch_up_on_gpus(State* s, View* view, int32_t* nodes, int32_t size) noexcept nogil:
    """The common case, in which a cycle spends most of its time: no division, and few branches."""
    cdef Tree tree = s.trees[view.key.tree]
    cdef Request* request = &s.requests[view.key.request]
    cdef int64_t* free = s.free
    cdef int64_t stride = s.stride, limit = view.key.limit, gpus, count
    cdef int64_t reciprocal = ((1LL << 40) + request.gpus - 1) // request.gpus
    cdef bint takes_slot = request.count == 2, only_whole = view.key.source == WHOLE
    cdef double cpu = view.cpu_headroom, memory = view.memory_headroom
    cdef Change pending = Change(-1, 0)
    cdef int32_t i, node
    for i in range(size):
        node = nodes[i]
        gpus = max(0, free[GPU * stride + node])
        if only_whole and not is_whole(s, node):
            gpus = 0
        count = min(limit, gpus * reciprocal >> 40 if gpus <= MOST_GPUS else gpus // request.gpus)
        if takes_slot:
            count = min(count, max(0, free[PODS * stride + node]))
            cpu = lower_headroom(cpu, free[CPU * stride + node], count)
            memory = lower_headroom(memory, free[MEMORY * stride + node], count)
        set_count(&tree, view, &pending, node, count)
    pass_up(&tree, view, &pending)
    view.cpu_headroom, view.memory_headroom = cpu, memory


cdef void replay_journal(State* s, View* view) noexcept nogil:
    cdef bint only_gpus = asks_only_gpus(s, &view.key)
    cdef int32_t nodes[BATCH]
    cdef int32_t size
    while view.synced < s.views.journal_size:
        size = read_journal(s, view, nodes)
        if only_gpus:
            catch_up_on_gpus(s, view, nodes, size)
        else:
            catch_up(s, view, nodes, size)
