from .state cimport State

cdef bint find_victims(State* s) noexcept nogil
