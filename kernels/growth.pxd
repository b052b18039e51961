from libc.stdint cimport int32_t

from .state cimport State

cdef bint growth_turn(State* s, int32_t index, bint one_step) noexcept nogil
