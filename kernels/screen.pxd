from libc.stdint cimport int32_t, int64_t

from .state cimport State
from .turn_state cimport Choice

cdef bint too_few_gpus_to_free(State* s) noexcept nogil
cdef void screen_domains(State* s, Choice* domains, int32_t size, int64_t priority) noexcept nogil
