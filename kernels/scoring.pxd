from libc.stdint cimport int32_t

from .cover cimport Wish
from .state cimport State

cdef void take_by_score(State* s, int32_t leaf, int32_t scope, Wish wish) noexcept nogil
