from libc.stdint cimport int32_t

from .state cimport State

cdef void clear_lanes(State* s) noexcept nogil
cdef void run_lanes(State* s, int32_t only) noexcept nogil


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
