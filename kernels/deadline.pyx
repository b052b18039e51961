"""Ends a cycle early: when its time budget is spent, or when one of the host's signal handlers raises."""

from cpython.exc cimport PyErr_CheckSignals
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

# Seconds between looks at pending signals. Each has to wait for the GIL.
cdef double SIGNAL_INTERVAL = 0.04
# Seconds that a turn may run past the budget, so that even a budget of 0 places an ordinary gang.
cdef double GRACE = 0.02


cdef double seconds() noexcept nogil:
    """The clock that a time budget runs on. No decision but when to stop reads it."""
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec * 1e-9


cdef void set_deadline(State* s, double budget, void* raised) noexcept nogil:
    """`raised` is a list that the caller keeps alive. It receives what a signal handler raises."""
    cdef double now = seconds()
    s.deadline.time, s.deadline.next_signal_check = now + budget, now + SIGNAL_INTERVAL
    s.deadline.steps, s.deadline.raised = 0, raised
    s.order.out_of_time = False


cdef bint handler_raises(State* s) noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        (<list>s.deadline.raised).append(error)
        return True
    return False


cdef bint poll(State* s, bint in_turn) noexcept nogil:
    """Read the clock, and return whether the cycle is out of time."""
    cdef double now = seconds()
    s.deadline.steps = 0
    if now >= s.deadline.time + (GRACE if in_turn else 0):
        s.order.out_of_time = True
    if not s.order.out_of_time and now >= s.deadline.next_signal_check:
        s.order.out_of_time = handler_raises(s)
        s.deadline.next_signal_check = seconds() + SIGNAL_INTERVAL
    return s.order.out_of_time
