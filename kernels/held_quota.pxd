from libc.stdint cimport int32_t, int64_t

from .state cimport State

cdef void charge_held(State* s, int32_t gang, int64_t sign) noexcept nogil
cdef int64_t held_in(State* s, int32_t gang, int32_t quota_node) noexcept nogil
cdef void pause_held(State* s, int32_t gang, int32_t change) noexcept nogil
cdef void follow_pod(State* s, int32_t pod, int32_t state) noexcept nogil


cdef inline bint holds_quota(State* s, int32_t gang) noexcept nogil:
    return gang >= 0 and s.gangs[gang].held
