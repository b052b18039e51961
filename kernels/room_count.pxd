from libc.stdint cimport int32_t

from .preemption_state cimport RoomCount
from .state cimport State

cdef bint start_counting(State* s, int32_t domain, int32_t size) noexcept nogil
cdef void count_group(RoomCount* room, int32_t group, int32_t sign) noexcept nogil
