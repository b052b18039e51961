from libc.stdint cimport int32_t

from .records cimport Gang
from .state cimport State

cdef enum:
    # How a gang's first turn ends.
    SETTLED = 0
    REFUSED = 1
    GROWS = 2

cdef bint is_let_in(State* s, Gang* gang) noexcept nogil
cdef int32_t first_turn(State* s, int32_t gang, int32_t blocker) noexcept nogil
cdef bint would_keep_waiting(State* s, int32_t index) noexcept nogil
