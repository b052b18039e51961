from .state cimport State

cdef bint start_by_moving_others(State* s) noexcept nogil
