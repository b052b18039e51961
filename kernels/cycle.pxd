from libc.stdint cimport int32_t

from .state cimport State

# Where a cycle lists the gangs and pods that its plan speaks of.
cdef struct Report:
    int32_t* gangs
    int32_t* bindings
    int32_t* nominations
    int32_t gang_count
    int32_t binding_count
    int32_t nomination_count

cdef void run_cycle(State* s, Report* report) noexcept nogil
