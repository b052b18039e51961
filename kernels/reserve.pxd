from libc.stdint cimport int32_t

from .state cimport State

cdef bint reserve(State* s) noexcept nogil
cdef bint may_reserve(State* s, int32_t gang) noexcept nogil
cdef bint leaves_in_time(State* s, int32_t gang, int32_t holder) noexcept nogil
cdef void open_reservations(State* s, int32_t gang) noexcept nogil
cdef void open_reclaimable(State* s) noexcept nogil
cdef void open_all(State* s) noexcept nogil
cdef void close_reservations(State* s) noexcept nogil
cdef int32_t reserver_in_the_way(State* s) noexcept nogil
cdef void add_reserver(State* s, int32_t gang) noexcept nogil
