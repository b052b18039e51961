from libc.stdint cimport int32_t

from .state cimport State
from .tree cimport Range
from .turn_state cimport Choice, Room

cdef Choice describe(State* s, Room* room, int32_t domain) noexcept nogil
cdef int32_t tightest(State* s, Room* room, Range span, int32_t need) noexcept nogil
cdef int32_t fewest_needed(State* s, Room* room, Range span, int32_t need) noexcept nogil
cdef void descend(State* s, Room* room, int32_t domain, int32_t need) noexcept nogil
cdef void share_out(State* s, Room* room, Choice* chosen, int32_t size, int32_t need, int32_t even) noexcept nogil
cdef void spread_evenly(State* s, Room* room, Range span, int32_t need, int32_t unit) noexcept nogil
cdef void use_fragments(State* s, Room* room, Range span, int32_t need) noexcept nogil


cdef inline bint is_tighter(const Choice* a, const Choice* b) noexcept nogil:
    """Fewest pods of the shape, then fewest free GPUs, then the best liked, then the first by name."""
    if a.count != b.count:
        return a.count < b.count
    if a.gpus != b.gpus:
        return a.gpus < b.gpus
    if a.score != b.score:
        return a.score > b.score
    return a.domain < b.domain
