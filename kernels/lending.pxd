from libc.stdint cimport int32_t

from .records cimport Pod
from .state cimport State

cdef enum:
    # The order of victims' queues without fair sharing.
    NEARER_QUOTA = 0  # the gang's side of the tree has quota for it, and the victim's borrows
    OTHER_BORROWER = 1
    OWN_QUEUE = 2

cdef enum:
    # When a search for victims keeps the gang within its nominal quota.
    NOT_AT_ALL = 0
    AT_FIRST = 1
    AS_LAST_RESORT = 2

cdef void note_contested(State* s) noexcept nogil
cdef bint may_evict_for_quota(State* s) noexcept nogil
cdef void note_entitlement(State* s) noexcept nogil
cdef int32_t lowest_claimant(State* s) noexcept nogil
cdef bint might_reclaim_now(State* s, int32_t claimant, int32_t queue) noexcept nogil
cdef double order_of(State* s, int32_t queue) noexcept nogil
cdef int32_t when_to_avoid_borrowing(State* s) noexcept nogil
cdef bint has_better_claim(State* s, Pod* pod, int32_t ours, int32_t theirs) noexcept nogil


cdef inline bint is_lower_share(double share, double other) noexcept nogil:
    """Equal shares under different weights may differ by rounding."""
    return share < other * (1 - 1e-12)
