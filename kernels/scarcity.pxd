from libc.stdint cimport int32_t, int64_t

from .records cimport Outcome
from .state cimport State

cdef void record_scarce(State* s, Outcome* outcome, int64_t* amounts, int32_t mask, int32_t request) noexcept nogil
cdef int32_t excluded_node(State* s, int32_t mask, int32_t request) noexcept nogil
