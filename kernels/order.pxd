from libc.math cimport NAN
from libc.stdint cimport int32_t, uint32_t

from .records cimport BLOCKED, NO_REASON, Outcome
from .state cimport NONE_FITS, State
from .unschedulable cimport was_unschedulable

cdef void clear_cursors(State* s) noexcept nogil
cdef void build_order(State* s) noexcept nogil
cdef bint has_turns(State* s) noexcept nogil
cdef void next_turn(State* s) noexcept nogil


cdef inline int32_t cursor_of(State* s, int32_t queue) noexcept nogil:
    """Each queue has a cursor. One more holds the gangs that name no queue, and the last is the root of all."""
    return queue if queue >= 0 else s.queue_count


cdef inline void enqueue(State* s, int32_t cursor, int32_t turn) noexcept nogil:
    s.order.links[turn] = -1
    if s.order.cursors[cursor].next < 0:
        s.order.cursors[cursor].next = turn
        s.order.active_queues += 1
    else:
        s.order.links[s.order.cursors[cursor].last] = turn
    s.order.cursors[cursor].last = turn


cdef inline void enlist(State* s, int32_t gang) noexcept nogil:
    """No cached refusal stands for the gang, so this cycle has to report on it."""
    cdef Outcome* outcome = &s.outcomes[gang]
    outcome[0] = Outcome(
        have=0, need=0, expected_start=NAN, each=0, total=0, largest=0, scarce=-1, cycle=s.header.cycle,
        clock=<uint32_t>s.header.clock, placed=0, running=0, part=0, subject=0, lowest=NONE_FITS, highest=-1, option=0,
        reason=BLOCKED if s.gangs[gang].blocked else NO_REASON, never=False, nominated=False, listed=outcome.listed,
    )
    if not was_unschedulable(s, gang):
        s.unschedulable[gang].equivalence_class = 0
    s.unschedulable[gang].clock = 0
    s.order.tried[s.order.tried_count] = gang
    s.order.tried_count += 1
