from libc.stdint cimport int32_t

from .state cimport State

cdef enum:
    # Which of the pods that are leaving.
    CANDIDATES = 0  # those that the current gang could have evicted
    EVERY_LEAVER = 1

cdef void defer_claimed_leavers(State* s) noexcept nogil
cdef bint remove_leavers(State* s, int32_t which) noexcept nogil
cdef void remove_leavers_on(State* s, int32_t node, int32_t which) noexcept nogil
cdef void restore_leavers(State* s) noexcept nogil
cdef void charge_leavers(State* s, int32_t sign) noexcept nogil
cdef bint has_own_leavers(State* s) noexcept nogil
cdef void remove_own_leavers(State* s) noexcept nogil
cdef bint waits_for_own_leavers(State* s) noexcept nogil
