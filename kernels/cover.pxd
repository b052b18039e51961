from libc.stdint cimport int32_t

from .state cimport State
from .turn_state cimport Room

# What a set of identical pods asks of the tree.
cdef struct Wish:
    int32_t need
    int32_t required
    int32_t preferred  # never above the required level
    int32_t finest  # the deepest level whose domains it may be counted in
    int32_t even  # the unit in which to balance, or 0

cdef bint choose_nodes(State* s, Room* room, int32_t scope, Wish wish) noexcept nogil
cdef int32_t counted_level(State* s, Room* room, int32_t scope, Wish wish) noexcept nogil
cdef double spread_cost(State* s, Room* room, int32_t domain, Wish wish) noexcept nogil
