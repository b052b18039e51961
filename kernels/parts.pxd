# Questions about a gang's tree of parts.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from .records cimport BOUND, LEAVING, Gang
from .state cimport State, fit_of, is_leaf, lacking
from .tree cimport common_domain, leaf_of


cdef inline bint is_satisfied(State* s, int32_t part) noexcept nogil:
    """Whether the part has its target, and enough of its children have theirs."""
    cdef int32_t child = part + 1, satisfied = 0
    if lacking(s, part):
        return False
    while child < s.parts[part].end:
        if is_satisfied(s, child):
            satisfied += 1
        elif s.parts[child].forced:
            return False
        child = s.parts[child].end
    return satisfied >= s.parts[part].min_parts


cdef inline bint has_minimum(State* s, int32_t part) noexcept nogil:
    """Like `is_satisfied`, for any gang, whatever its last attempt aimed at."""
    cdef int32_t child = part + 1, satisfied = 0
    while child < s.parts[part].end:
        satisfied += has_minimum(s, child)
        child = s.parts[child].end
    return s.parts[part].have >= s.parts[part].minimum and satisfied >= s.parts[part].min_parts


cdef inline bint has_surplus(State* s, int32_t root) noexcept nogil:
    """False only if the gang cannot lose a pod and keep its minimum."""
    return s.parts[root].have > s.parts[root].minimum


cdef inline bint is_needed(State* s, int32_t part) noexcept nogil:
    """Whether the current attempt fails without this part."""
    while part != s.turn.root:
        if not s.parts[part].forced:
            return False
        part = s.parts[part].parent
    return True


cdef inline void aim_at_minimum(State* s) noexcept nogil:
    cdef int32_t part, child, children
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        s.parts[part].target = s.parts[part].minimum
        child, children = part + 1, 0
        while child < s.parts[part].end:
            child, children = s.parts[child].end, children + 1
        child = part + 1
        while child < s.parts[part].end:
            s.parts[child].forced = s.parts[part].min_parts >= children
            child = s.parts[child].end


cdef inline int32_t full_size(State* s, int32_t leaf) noexcept nogil:
    cdef int32_t size = s.parts[leaf].have + s.parts[leaf].waiting
    return size - size % s.parts[leaf].step


cdef inline int32_t pods_needed(State* s, int32_t part) noexcept nogil:
    """The fewest new pods that could satisfy the part."""
    cdef int32_t child = part + 1, total = 0
    while child < s.parts[part].end:
        if s.parts[child].forced:
            total += pods_needed(s, child)
        child = s.parts[child].end
    return max(total, lacking(s, part))


cdef inline int32_t main_leaf(State* s, int32_t part) noexcept nogil:
    """The leaf whose room decides which domain is tightest: the one that lacks most GPUs, then most pods."""
    cdef int32_t leaf, best = -1
    cdef double weight, heaviest = -1
    for leaf in range(part, s.parts[part].end):
        if is_leaf(s, leaf) and s.parts[leaf].waiting:
            weight = (lacking(s, leaf) + 0.5) * (s.requests[fit_of(s, leaf).request].thousandths + 1e-4)
            if weight > heaviest:
                best, heaviest = leaf, weight
    return part if best < 0 else best


cdef inline int32_t home_of(State* s, int32_t part) noexcept nogil:
    """The smallest domain that holds the part's members, or -1 if it has none."""
    cdef int32_t pod, leaf, home = -1
    if s.parts[part].have:
        for pod in range(s.parts[part].first_pod, s.parts[part].end_pod):
            if s.pods[pod].state >= BOUND:
                leaf = leaf_of(s.turn.tree, s.pods[pod].node)
                home = leaf if home < 0 else common_domain(s.turn.tree, home, leaf)
    return home


cdef inline bint has_torn_slices(State* s) noexcept nogil:
    """Whether it has lost pods that are counted in whole slices. Only loading it again sorts out what is left."""
    cdef int32_t leaf, pod
    if not s.parts[s.turn.root].have:
        return False
    for leaf in range(s.turn.root, s.parts[s.turn.root].end):
        if fit_of(s, leaf).slices:
            for pod in range(s.parts[leaf].first_pod, s.parts[leaf].end_pod):
                if s.pods[pod].state == LEAVING:
                    return True
    return False


cdef inline bint is_short(State* s, Gang* gang) noexcept nogil:
    """Whether the engine found the gang running under its minimum."""
    return gang.short_since != INFINITY and s.parts[gang.root].have > 0


cdef inline bint is_repair_overdue(State* s, Gang* gang) noexcept nogil:
    return s.header.now - gang.short_since >= s.header.repair_timeout
