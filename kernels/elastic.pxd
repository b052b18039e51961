from libc.stdint cimport int32_t

from .state cimport State

cdef bint start(State* s) noexcept nogil
cdef bint fits_in_full(State* s) noexcept nogil
cdef bint grow(State* s, bint one_step) noexcept nogil
cdef bint aim_leaf_at(State* s, int32_t leaf, int32_t size) noexcept nogil
cdef bint aim_at_next_step(State* s) noexcept nogil
