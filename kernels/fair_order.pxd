from libc.stdint cimport int32_t

from .preemption_state cimport VictimGroup
from .state cimport State

cdef int32_t line_up_queues(State* s, int32_t size, bint breaks_budget) noexcept nogil
cdef VictimGroup* take_by_share(State* s, int32_t* queues, int32_t strategy) noexcept nogil
cdef void note_shares(State* s, int32_t queue) noexcept nogil
