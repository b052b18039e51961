from libc.stdint cimport int32_t

from .records cimport Pod
from .state cimport State


cdef bint may_be_guessed(State* s, Pod* pod) noexcept
cdef guess_cards(State* s, int32_t node)
