"""Sizes between a gang's minimum and all of its pods."""

from .attempt cimport attempt, attempt_well, would_fit
from .ledger cimport move, undo
from .parts cimport aim_at_minimum, full_size, is_needed, is_satisfied, pods_needed
from .records cimport HAS_LEVELS, ORDER_MATTERS, WAITING, Part
from .rules cimport has_only_own_affinity
from .state cimport is_leaf


cdef int32_t aim_at_fraction(State* s, double fraction) noexcept nogil:
    """Aim each needed leaf this far from its minimum to its full size. Returns the largest surplus there is."""
    cdef int32_t leaf, surplus, most = 0, target
    cdef Part* part
    aim_at_minimum(s)
    for leaf in range(s.turn.root, s.parts[s.turn.root].end):
        part = &s.parts[leaf]
        if is_leaf(s, leaf) and is_needed(s, leaf):
            surplus = max(0, full_size(s, leaf) - part.minimum)
            target = part.minimum + <int32_t>(surplus * fraction + 1e-6)
            part.target, most = max(part.minimum, target - target % part.step), max(most, surplus)
    return most


cdef bint fits_in_full(State* s) noexcept nogil:
    cdef bint fits
    aim_at_fraction(s, 1)
    fits = would_fit(s, 0, s.header.search_limit // 8)
    aim_at_minimum(s)
    return fits


cdef void aim_at_largest(State* s) noexcept nogil:
    cdef int32_t steps = aim_at_fraction(s, 1), low = 0, high = steps, middle = steps
    while low < high:
        aim_at_fraction(s, <double>middle / steps)
        if would_fit(s, 0, s.header.search_limit // 32):
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    aim_at_fraction(s, <double>low / max(1, steps))


cdef void trim_to_minimum(State* s) noexcept nogil:
    """Take back the highest ranks, a step at a time, for as long as the gang keeps its minimum."""
    cdef int32_t leaf, pod, mark, left
    aim_at_minimum(s)
    for leaf in range(s.parts[s.turn.root].end - 1, s.turn.root - 1, -1):
        pod = s.parts[leaf].end_pod
        while is_leaf(s, leaf) and is_needed(s, leaf) and s.parts[leaf].have > s.parts[leaf].minimum:
            mark, left = s.turn.undo_size, s.parts[leaf].step
            while left and pod > s.parts[leaf].first_pod:
                pod -= 1
                if s.pods[pod].state == s.turn.placing and s.pods[pod].placed_in == s.header.cycle:
                    move(s, pod, -1, WAITING)
                    left -= 1
            if left or not is_satisfied(s, s.turn.root):
                undo(s, mark)
                break


cdef bint start(State* s) noexcept nogil:
    """Place the gang's minimum, in the domain where it could grow largest."""
    cdef int32_t traits = s.gangs[s.turn.gang].traits
    cdef bint placed, gave_up = s.turn.gave_up
    cdef bint has_domain = has_only_own_affinity(s) if traits & ORDER_MATTERS else traits & HAS_LEVELS
    if has_domain and s.parts[s.turn.root].waiting > pods_needed(s, s.turn.root):
        aim_at_largest(s)
        placed = attempt_well(s)
        aim_at_minimum(s)
        if placed:
            trim_to_minimum(s)
            return True
        s.turn.gave_up = gave_up
    return attempt_well(s)


cdef bint aim_leaf_at(State* s, int32_t leaf, int32_t size) noexcept nogil:
    """Want the leaf at a size, and with it every optional group around it. False if it cannot have that size."""
    aim_at_minimum(s)
    s.parts[leaf].target = max(size, s.parts[leaf].minimum)
    size = full_size(s, leaf) - s.parts[leaf].target
    while leaf != s.turn.root:
        s.parts[leaf].forced = True
        leaf = s.parts[leaf].parent
    return size >= 0


cdef inline int32_t next_step(Part* part) noexcept nogil:
    return part.have // part.step + 1


cdef bint aim_at_next_step(State* s) noexcept nogil:
    """Aim at the smallest growth there is. False if the gang cannot grow."""
    cdef int32_t leaf
    for leaf in range(s.parts[s.turn.root].end - 1, s.turn.root - 1, -1):
        if is_leaf(s, leaf) and aim_leaf_at(s, leaf, next_step(&s.parts[leaf]) * s.parts[leaf].step):
            return True
    return False


cdef bint grow_leaf(State* s, int32_t leaf, bint one_step) noexcept nogil:
    cdef int32_t step = s.parts[leaf].step, first = next_step(&s.parts[leaf])
    cdef int32_t low = first - 1, high = full_size(s, leaf) // step
    cdef int32_t middle = min(high, first) if one_step else high
    high = middle
    while low < high:
        if aim_leaf_at(s, leaf, middle * step) and would_fit(s, 0, s.header.search_limit // 32):
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low >= first and aim_leaf_at(s, leaf, low * step) and attempt(s, 0, s.header.search_limit // 32)


cdef bint grow(State* s, bint one_step) noexcept nogil:
    """Add as many pods as fit, or one step's worth, to a gang that has its minimum."""
    cdef int32_t leaf
    cdef bint grown = False
    for leaf in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, leaf) and s.parts[leaf].waiting and not (grown and one_step):
            grown |= grow_leaf(s, leaf, one_step)
    return grown
