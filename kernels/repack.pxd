from .state cimport State

cdef bint repack(State* s) noexcept nogil
