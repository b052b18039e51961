from libc.stdint cimport int32_t

from .records cimport Pod
from .state cimport State

cdef bint has_better_claim(State* s, Pod* pod, int32_t ours, int32_t theirs) noexcept nogil
cdef int32_t claimant(State* s, int32_t branch) noexcept nogil
cdef bint might_reclaim_now(State* s, int32_t lowest, int32_t queue) noexcept nogil
cdef double order_of(State* s, int32_t queue) noexcept nogil
