from libc.stdint cimport int32_t

from .state cimport State
from .victim_search cimport VictimSearch

cdef int32_t remove_in_order(State* s, VictimSearch* search, int32_t size) noexcept nogil
cdef int32_t remove_out_of_order(State* s, VictimSearch* search, int32_t size, bint spares_own) noexcept nogil
