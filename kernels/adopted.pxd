from .state cimport State

cdef bint adopted_pods_have_room(State* s) noexcept nogil
cdef void release_placeholders(State* s) noexcept nogil
