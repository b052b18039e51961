from libc.stdint cimport int32_t

from .state cimport State


cdef guess_cards(State* s, int32_t node)
