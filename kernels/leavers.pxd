from libc.stdint cimport int32_t

from .state cimport State

cdef enum:
    # Which of the pods that are leaving.
    CANDIDATES = 0  # those that the current gang could have evicted
    OWN_VICTIMS = 1
    EVERY_LEAVER = 2

cdef void defer_claimed_leavers(State* s) noexcept nogil
cdef bint remove_leavers(State* s, int32_t which) noexcept nogil
cdef void remove_leavers_on(State* s, int32_t node, int32_t which) noexcept nogil
cdef void restore_leavers(State* s) noexcept nogil
