from libc.stdint cimport int32_t, int64_t

from .bounds_state cimport FANOUT, FANOUT_BITS, Box
from .state cimport State
from .tree cimport Range

cdef enum:
    MIXED = -3

cdef void update_bounds(State* s) noexcept nogil
cdef int32_t common_value(State* s, int32_t level, int32_t index, int32_t key) noexcept nogil


cdef inline Box* box_at(State* s, int32_t level, int32_t index) noexcept nogil:
    return &s.bounds.boxes[s.bounds.start[level] + index]


cdef inline Range contents(State* s, int32_t level, int32_t index) noexcept nogil:
    """The boxes in a box, or at level 0 its tree positions."""
    cdef int32_t size = s.bounds.start[level] - s.bounds.start[level - 1] if level else s.nodes
    return Range(index << FANOUT_BITS, min(size, (index << FANOUT_BITS) + FANOUT))


cdef inline double scarcer(State* s, int64_t cpu, int64_t memory) noexcept nogil:
    """Full nodes mostly have one of the two left, so a box's maximum of each says little. That of the lesser does."""
    return min(cpu * s.bounds.bytes_per_cpu, <double>memory)
