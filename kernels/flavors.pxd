from libc.stdint cimport int32_t

from .records cimport OUT_OF_TIME, Gang, Outcome
from .state cimport State
from .tree cimport Range
from .unschedulable cimport Hint

cdef Range options_of(State* s, Gang* gang) noexcept nogil
cdef bint settle(State* s, Gang* gang, int32_t option) noexcept nogil
cdef bint settle_in_free_room(State* s, Gang* gang, int32_t option) noexcept nogil
cdef bint is_admissible(State* s) noexcept nogil
cdef void keep_promise(State* s, Gang* gang) noexcept nogil
cdef bint try_preempting(State* s, int32_t index, Hint* hint) noexcept nogil
cdef bint try_starting(State* s, int32_t index) noexcept nogil
cdef bint await_own_room(State* s, int32_t index, Hint* hint) noexcept nogil
cdef void explain(State* s, int32_t index) noexcept nogil


cdef inline void record_out_of_time(Outcome* outcome) noexcept nogil:
    outcome.reason = OUT_OF_TIME
    outcome.never = False
