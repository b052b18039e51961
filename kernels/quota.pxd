from libc.stdint cimport int32_t, int64_t

from .records cimport Need, QuotaNode
from .state cimport State

cdef int64_t available(State* s, int32_t quota_node) noexcept nogil
cdef int64_t most_available(State* s, int32_t quota_node) noexcept nogil
cdef int32_t affordable(State* s, int32_t charge) noexcept nogil
cdef int32_t overdrawn(State* s, int32_t charge) noexcept nogil
cdef void pledge(State* s, int32_t sign) noexcept nogil
cdef int32_t short_quota(State* s) noexcept nogil
cdef bint within_deserved(State* s, int32_t queue) noexcept nogil
cdef double share_of(State* s, int32_t queue) noexcept nogil


cdef inline void use_quota(State* s, int32_t charge, int64_t pods) noexcept nogil:
    """Charge for some pods, or refund if negative. A parent sees only the use beyond what its child keeps."""
    cdef Need* need = &s.needs[s.charges[charge].first]
    cdef QuotaNode* quota_node
    cdef int64_t change, before
    cdef int32_t i
    for i in range(s.charges[charge].count):
        quota_node = &s.quota_nodes[need[i].index]
        # The bound keeps absurd requests from overflowing, and is the same in both directions.
        change = <int64_t>max(-2e16, min(2e16, <double>need[i].amount * pods))
        quota_node.own += change
        while True:
            before = max(0, quota_node.used - quota_node.local_quota)
            quota_node.used += change
            change = max(0, quota_node.used - quota_node.local_quota) - before
            if quota_node.parent < 0 or change == 0:
                break
            quota_node = &s.quota_nodes[quota_node.parent]
