from .state cimport State

cdef bint heirs_have_room(State* s) noexcept nogil
cdef void disinherit(State* s) noexcept nogil
