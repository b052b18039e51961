from libc.stdint cimport int32_t, uint64_t

from .records cimport QUOTA, RESOURCE_QUOTA, Outcome
from .state cimport State

cdef bint reserve(State* s) noexcept nogil
cdef bint may_reserve(State* s, int32_t gang, bint lacks_quota) noexcept nogil
cdef bint is_due_for_review(State* s, int32_t gang) noexcept nogil
cdef uint64_t reserved_nodes(State* s) noexcept nogil
cdef bint leaves_in_time(State* s, int32_t gang, int32_t holder) noexcept nogil
cdef void open_reservations(State* s, int32_t gang) noexcept nogil
cdef void open_reclaimable(State* s) noexcept nogil
cdef void open_all(State* s) noexcept nogil
cdef void close_reservations(State* s) noexcept nogil
cdef int32_t reserver_in_the_way(State* s) noexcept nogil
cdef void add_reserver(State* s, int32_t gang) noexcept nogil


cdef inline bint would_reserve(State* s, int32_t gang, Outcome* refusal) noexcept nogil:
    if not s.header.reservations or refusal.never:
        return False
    cdef bint is_capped = refusal.reason == RESOURCE_QUOTA or (refusal.reason == QUOTA and not refusal.has_full_quota)
    return may_reserve(s, gang, is_capped)
