from libc.stdint cimport int32_t

from .state cimport State

cdef int32_t tightest_node(State* s, int32_t leaf, int32_t scope, int32_t source) noexcept nogil


cdef inline void begin_series(State* s) noexcept nogil:
    """Call this before placing a leaf's pods one by one. Nodes that refuse one are not asked again for the next."""
    s.bounds.series += 1
