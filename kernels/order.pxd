from libc.math cimport NAN
from libc.stdint cimport int32_t

from .records cimport BLOCKED, Outcome
from .refusals cimport was_refused
from .state cimport NONE_FITS, State

cdef void clear_lanes(State* s) noexcept nogil
cdef void build_order(State* s) noexcept nogil
cdef bint has_turns(State* s) noexcept nogil
cdef void next_turn(State* s) noexcept nogil


cdef inline int32_t lane_of(State* s, int32_t queue) noexcept nogil:
    """Each queue is a lane. One more holds the gangs that name no queue, and the last is the root of all."""
    return queue if queue >= 0 else s.queue_count


cdef inline void join_lane(State* s, int32_t lane, int32_t turn) noexcept nogil:
    s.links[turn] = -1
    if s.lanes[lane].next < 0:
        s.lanes[lane].next = turn
        s.live_lanes += 1
    else:
        s.links[s.lanes[lane].last] = turn
    s.lanes[lane].last = turn


cdef inline void enlist(State* s, int32_t gang) noexcept nogil:
    """No cached refusal stands for the gang, so this cycle has to report on it."""
    cdef Outcome* outcome = &s.outcomes[gang]
    outcome[0] = Outcome(0, 0, NAN, 0, 0, 0, 0, NONE_FITS, -1, 0, 0, False, False, outcome.listed)
    outcome.reason = BLOCKED if s.gangs[gang].blocked else 0
    if not was_refused(s, gang):
        s.refusals[gang].kin = 0
    s.refusals[gang].clock = 0
    s.tried[s.tried_count] = gang
    s.tried_count += 1
