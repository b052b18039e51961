# A topology tree, and walks over it.

from libc.stdint cimport int32_t

from .records cimport MAX_LEVELS

# Domains are numbered level by level: the root is 0 and nodes come last, so any domain's descendants at one level
# are a range. Levels that split nothing are merged, and `level_of` maps a Fit's levels to those that remain.
cdef struct Tree:
    int32_t depth  # the level of nodes
    int32_t start[MAX_LEVELS + 2]
    int32_t level_of[MAX_LEVELS]
    int32_t* parent
    int32_t* first_child
    int32_t* order  # position -> node
    int32_t* position

cdef struct Range:
    int32_t first
    int32_t end


cdef inline int32_t depth_of(Tree* tree, int32_t domain) noexcept nogil:
    cdef int32_t level = 0
    while domain >= tree.start[level + 1]:
        level += 1
    return level


cdef inline Range below(Tree* tree, int32_t domain, int32_t level) noexcept nogil:
    """The domain's descendants at a level; the domain itself if it lies at or under that level."""
    cdef Range span = Range(domain, domain + 1)
    while span.first < tree.start[level]:
        span = Range(tree.first_child[span.first], tree.first_child[span.end])
    return span


cdef inline int32_t above(Tree* tree, int32_t domain, int32_t level) noexcept nogil:
    while domain >= tree.start[level + 1]:
        domain = tree.parent[domain]
    return domain


cdef inline int32_t common_domain(Tree* tree, int32_t a, int32_t b) noexcept nogil:
    while a != b:
        if a > b:
            a = tree.parent[a]
        else:
            b = tree.parent[b]
    return a


cdef inline int32_t leaf_of(Tree* tree, int32_t node) noexcept nogil:
    return tree.start[tree.depth] + tree.position[node]


cdef inline int32_t node_of(Tree* tree, int32_t leaf) noexcept nogil:
    return tree.order[leaf - tree.start[tree.depth]]


cdef inline double split_cost(int32_t shared, int32_t preferred) noexcept nogil:
    """The price of two neighbouring ranks that share only a domain at level `shared`. Wider splits dwarf others."""
    cdef double cost = 1
    cdef int32_t _level
    if shared >= preferred:
        return 0
    for _level in range(shared + 1, preferred):
        cost *= 1024
    return cost
