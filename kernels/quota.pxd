from libc.stdint cimport int32_t, int64_t

from .records cimport Need, QuotaNode
from .state cimport State

cdef extern from *:
    bint overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t* product) nogil

cdef int64_t available(State* s, int32_t quota_node) noexcept nogil
cdef int64_t most_available(State* s, int32_t quota_node) noexcept nogil
cdef int32_t affordable(State* s, int32_t charge) noexcept nogil
cdef int32_t overdrawn(State* s, int32_t charge) noexcept nogil
cdef bint is_exempt(State* s) noexcept nogil
cdef int32_t pending_charge(State* s, int32_t part) noexcept nogil
cdef void pledge(State* s, int32_t sign) noexcept nogil
cdef int32_t short_quota(State* s) noexcept nogil
cdef bint within_deserved(State* s, int32_t queue) noexcept nogil
cdef int32_t entitled_queue(State* s) noexcept nogil
cdef int32_t distance_to_lender(State* s) noexcept nogil
cdef double share_of(State* s, int32_t queue) noexcept nogil


cdef inline int64_t amount_for(int64_t each, int64_t pods) noexcept nogil:
    """The bound keeps absurd requests from overflowing, and is the same in both directions."""
    cdef int64_t total = 0, bound = 20_000_000_000_000_000
    if overflows(each, pods, &total) or not -bound <= total <= bound:
        return bound if pods > 0 else -bound
    return total


cdef inline void use_quota_node(State* s, int32_t index, int64_t change) noexcept nogil:
    """A parent sees only the use beyond what its child keeps."""
    cdef QuotaNode* quota_node = &s.quota_nodes[index]
    cdef int64_t before
    quota_node.own += change
    while True:
        before = max(0, quota_node.used - quota_node.local_quota)
        quota_node.used += change
        change = max(0, quota_node.used - quota_node.local_quota) - before
        if quota_node.parent < 0 or change == 0:
            break
        quota_node = &s.quota_nodes[quota_node.parent]


cdef inline void use_quota(State* s, int32_t charge, int64_t pods) noexcept nogil:
    """Charge for some pods, or refund if negative."""
    cdef Need* need = &s.needs[s.charges[charge].first]
    cdef int32_t i
    for i in range(s.charges[charge].count):
        use_quota_node(s, need[i].index, amount_for(need[i].amount, pods))
