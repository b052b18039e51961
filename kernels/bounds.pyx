"""Nested bounds on what runs of nodes have free, whatever the shape. Brought up to date lazily from the journal."""

from libc.stdint cimport INT64_MAX

from .bounds_state cimport BOUNDED, BOX_KEYS
from .records cimport CPU, GPU, MEMORY
from .state cimport value_at

cdef enum:
    NO_KEY = -3


cdef inline double spare(State* s, int32_t resource, int32_t node) noexcept nogil:
    """What is free beyond the share of the node's free GPUs, rounded up well past any error in `safe_pods`."""
    cdef double gpus = s.free[GPU * s.stride + node], installed = s.allocatable[GPU * s.stride + node]
    cdef double free = s.free[resource * s.stride + node], total = s.allocatable[resource * s.stride + node]
    return free - total * (gpus / installed - 1e-9) if gpus > 0 and installed > 0 else free


cdef void measure(State* s, int32_t level, int32_t index) noexcept nogil:
    cdef Range inside = contents(s, level, index)
    cdef Box box = box_at(s, level, index)[0]
    cdef Box* inner
    cdef int64_t free[BOUNDED]
    cdef int32_t at, node, resource
    box.scarcer = box.spare_cpu = box.spare_memory = 0
    for resource in range(BOUNDED):
        box.least[resource], box.most[resource] = INT64_MAX, 0
    if level:
        for at in range(inside.first, inside.end):
            inner = box_at(s, level - 1, at)
            for resource in range(BOUNDED):
                box.least[resource] = min(box.least[resource], inner.least[resource])
                box.most[resource] = max(box.most[resource], inner.most[resource])
            box.scarcer = max(box.scarcer, inner.scarcer)
            box.spare_cpu = max(box.spare_cpu, inner.spare_cpu)
            box.spare_memory = max(box.spare_memory, inner.spare_memory)
    else:
        for at in range(inside.first, inside.end):
            node = s.turn.tree.order[at]
            for resource in range(BOUNDED):
                free[resource] = max(0, s.free[resource * s.stride + node])
                box.least[resource] = min(box.least[resource], free[resource])
                box.most[resource] = max(box.most[resource], free[resource])
            box.scarcer = max(box.scarcer, scarcer(s, free[<int>CPU], free[<int>MEMORY]))
            box.spare_cpu = max(box.spare_cpu, spare(s, CPU, node))
            box.spare_memory = max(box.spare_memory, spare(s, MEMORY, node))
    box_at(s, level, index)[0] = box


cdef void build(State* s) noexcept nogil:
    cdef int32_t level = 0, size = s.nodes, index, i
    s.bounds.tree = s.turn.tree_index
    s.bounds.bytes_per_cpu = max(1.0, s.header.capacity[<int>MEMORY]) / max(1.0, s.header.capacity[<int>CPU])
    while level == 0 or size > 1:
        size = max(1, (size + FANOUT - 1) >> FANOUT_BITS)
        s.bounds.start[level + 1] = s.bounds.start[level] + size
        for index in range(size):
            measure(s, level, index)
            for i in range(BOX_KEYS):
                box_at(s, level, index).keys[i] = NO_KEY
        s.bounds.top, level = level, level + 1


cdef void update_bounds(State* s) noexcept nogil:
    """Make the boxes follow the current tree and what is free now."""
    cdef int32_t level, index
    cdef int64_t entry
    if s.bounds.tree != s.turn.tree_index or (s.views.journal_size - s.bounds.synced) * 2 * FANOUT > s.nodes + 64:
        build(s)
    else:
        for entry in range(s.bounds.synced, s.views.journal_size):
            index = s.turn.tree.position[s.views.journal[entry & s.views.journal_mask]]
            for level in range(s.bounds.top + 1):
                index >>= FANOUT_BITS
                measure(s, level, index)
    s.bounds.synced = s.views.journal_seen = s.views.journal_size


cdef int32_t common_value(State* s, int32_t level, int32_t index, int32_t key) noexcept nogil:
    """The value that all of a box's nodes have under a topology key, or MIXED."""
    cdef Box* box = box_at(s, level, index)
    cdef int32_t slot = key & (BOX_KEYS - 1), common = MIXED, value, at
    cdef Range inside = contents(s, level, index)
    if box.keys[slot] == key:
        return box.values[slot]
    for at in range(inside.first, inside.end):
        value = common_value(s, level - 1, at, key) if level else value_at(s, key, s.turn.tree.order[at])
        common = value if at == inside.first or value == common else MIXED
        if common == MIXED:
            break
    box.keys[slot], box.values[slot] = key, common
    return common
