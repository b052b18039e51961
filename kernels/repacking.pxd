from libc.stdint cimport int32_t, int64_t

from .state cimport State

cdef bint take_by_repacking(State* s, int32_t leaf, int32_t node, int32_t mark, int64_t* steps) noexcept nogil
