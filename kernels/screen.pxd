from .state cimport State

cdef bint too_few_gpus_to_free(State* s) noexcept nogil
