from libc.stdint cimport int32_t

from .state cimport State

cdef bint room_is_ready(State* s) noexcept nogil
cdef bint promise_stands(State* s) noexcept nogil
cdef bint on_allowed_nodes(State* s, int32_t state) noexcept nogil
cdef bint avoids_others(State* s, int32_t pod) noexcept nogil
cdef bint can_be_bound_in_order(State* s, int32_t state) noexcept nogil
