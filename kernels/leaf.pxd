from libc.stdint cimport int32_t

from .state cimport State

# What a part inherits from the parts around it.
cdef struct Scope:
    int32_t domain
    int32_t preferred  # -1 if nothing around it asks for locality
    int32_t near  # the part whose members it should stay near, or -1

cdef bint place_pods(State* s, int32_t leaf, Scope scope, int32_t need) noexcept nogil
cdef Scope enter(State* s, int32_t part, Scope scope) noexcept nogil
cdef void order_ranks(State* s, int32_t leaf) noexcept nogil
