from libc.stdint cimport int32_t

from .state cimport State

cdef bint is_wanted(State* s, int32_t pod) noexcept nogil
