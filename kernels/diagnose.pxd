from .records cimport Outcome
from .state cimport State

cdef void diagnose(State* s, Outcome* outcome) noexcept nogil
cdef bint lacks_floor(State* s, Outcome* outcome) noexcept nogil
