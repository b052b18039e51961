from libc.stdint cimport int64_t

from .state cimport State

cdef enum:
    # Reading the clock costs about as much as ten steps.
    STEPS_PER_POLL = 20000

cdef void set_deadline(State* s, double budget, void* raised) noexcept nogil
cdef bint poll(State* s, bint in_turn) noexcept nogil


cdef inline bint should_stop(State* s, int64_t steps) noexcept nogil:
    """For long loops inside a turn: whether the cycle is out of time. Once true, it stays so until the next cycle.

    `steps` is the work done since the last call, in nodes or pods looked at.
    """
    s.deadline.steps += steps
    return poll(s, True) if s.deadline.steps >= STEPS_PER_POLL else s.order.out_of_time
