from libc.stdint cimport int32_t, int64_t, uint64_t

from .allocator cimport Demand
from .records cimport Pod, Request
from .state cimport State

# In thousandths of a GPU.
cdef struct FreeShares:
    double total
    int32_t largest  # on one card

cdef int32_t pods_on_cards(State* s, int32_t request, int32_t node, bint emptied, int32_t limit) noexcept nogil
cdef bint card_holds(State* s, int32_t request, int32_t node, int32_t card) noexcept nogil
cdef uint64_t cards_that_hold(State* s, int32_t request, int32_t node) noexcept nogil
cdef bint cards_still_suit(State* s, Pod* pod) noexcept nogil
cdef uint64_t best_linked(State* s, int32_t node, uint64_t among, int32_t wanted, int32_t keys) noexcept nogil
cdef uint64_t choose_cards(State* s, int32_t request, int32_t node) noexcept nogil
cdef int64_t use_cards(State* s, Pod* pod, int32_t sign) noexcept nogil
cdef bint has_cards_to_itself(State* s, Pod* pod) noexcept nogil
cdef FreeShares free_shares(State* s, int32_t mask) noexcept nogil


cdef inline int64_t cards_wanted(State* s, int32_t request) noexcept nogil:
    if s.requests[request].gpus or not s.requests[request].thousandths:
        return s.requests[request].gpus
    return s.asks[s.requests[request].ask].cards


cdef inline bint has_claims(State* s, Request* request) noexcept nogil:
    return request.ask >= 0 and s.asks[request.ask].demand >= 0


cdef inline Demand* demand_of(State* s, Request* request) noexcept nogil:
    return <Demand*>&s.devices.words[s.asks[request.ask].demand]


cdef inline bint cards_come_from_claims(State* s, Request* request) noexcept nogil:
    return has_claims(s, request) and request.thousandths == 1000 * demand_of(s, request).gpus


cdef inline bint is_fraction(Request* request) noexcept nogil:
    return request.thousandths and not request.gpus
