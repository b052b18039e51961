from libc.stdint cimport int32_t, int64_t

from .state cimport State

cdef enum:
    # What a search for an order found.
    NO_ORDER = 0
    HAS_ORDER = 1
    ORDER_UNKNOWN = 2  # it ran out of steps

cdef int32_t restore_in_order(State* s, int64_t* steps, bint at_binding) noexcept nogil
