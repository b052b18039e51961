from libc.stdint cimport int32_t

from .state cimport State
from .view_state cimport ViewKey, int128_t

cdef int32_t* counts_for(State* s, ViewKey key) noexcept nogil
cdef bint is_cached(State* s, ViewKey key) noexcept nogil
cdef int32_t* plain_counts(State* s, int32_t source, int32_t mask, int32_t request) noexcept nogil
cdef int128_t* free_totals(State* s, int32_t mask) noexcept nogil
cdef void drop_views(State* s, int32_t source) noexcept nogil
