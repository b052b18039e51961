from libc.stdint cimport int32_t, int64_t, uint64_t

from .records cimport Pod
from .state cimport State

cdef extern from *:
    int count_bits "__builtin_popcountll"(unsigned long long bits) nogil
    int lowest_bit "__builtin_ctzll"(unsigned long long bits) nogil

# In thousandths of a GPU.
cdef struct FreeShares:
    double total
    int32_t largest  # on one card

cdef int32_t pods_on_cards(State* s, int32_t request, int32_t node, bint emptied, int32_t limit) noexcept nogil
cdef bint card_holds(State* s, int32_t request, int32_t node, int32_t card) noexcept nogil
cdef uint64_t cards_that_hold(State* s, int32_t request, int32_t node) noexcept nogil
cdef bint cards_still_suit(State* s, Pod* pod) noexcept nogil
cdef uint64_t choose_cards(State* s, int32_t request, int32_t node) noexcept nogil
cdef int64_t use_cards(State* s, Pod* pod, int32_t sign) noexcept nogil
cdef bint has_cards_to_itself(State* s, Pod* pod) noexcept nogil
cdef FreeShares free_shares(State* s, int32_t mask) noexcept nogil


cdef inline int64_t cards_wanted(State* s, int32_t request) noexcept nogil:
    if s.requests[request].gpus or s.requests[request].ask < 0:
        return s.requests[request].gpus
    return s.asks[s.requests[request].ask].cards
