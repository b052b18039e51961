from libc.stdint cimport int32_t, uint32_t

from .records cimport COLUMN_BITS
from .state cimport State

cdef extern from *:
    int lowest_event "__builtin_ctz"(uint32_t events) nogil

cdef void follow_inventory(State* s, int32_t node) noexcept nogil
cdef void set_pod(State* s, int32_t pod, int32_t node, int32_t state) noexcept nogil
cdef void move(State* s, int32_t pod, int32_t node, int32_t state) noexcept nogil
cdef void undo(State* s, int32_t mark) noexcept nogil
cdef void take(State* s, int32_t leaf, int32_t node, int32_t pods) noexcept nogil
cdef void remove_pod(State* s, int32_t pod) noexcept nogil
cdef void restore_pod(State* s, int32_t pod) noexcept nogil
cdef void restate(State* s, int32_t gang, int32_t old, int32_t new) noexcept nogil
cdef void note_node(State* s, int32_t node) noexcept nogil


cdef inline void commit(State* s) noexcept nogil:
    """Make the moves in the undo log final."""
    s.turn.undo_size = 0


cdef inline void forget_index(State* s) noexcept nogil:
    """For changes to the queue, priority or charge of pods that stayed on their nodes."""
    s.preemption.index.built = False


cdef inline uint32_t events_of(State* s, int32_t charge) noexcept nogil:
    """The bits of QUOTA_FREED and QUOTA_TAKEN that stand for a charge's columns."""
    cdef uint32_t columns = 0
    cdef int32_t i
    if charge >= 0:
        for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
            columns |= 1U << (<uint32_t>s.quota_nodes[s.needs[i].index].column % COLUMN_BITS)
    return columns | columns << COLUMN_BITS


cdef inline void note_events(State* s, uint32_t events) noexcept nogil:
    """A lasting change, which wakes the gangs that wait for one of these events."""
    note_change(s)
    s.header.pending_events &= ~events
    while events:
        s.header.event_at[lowest_event(events)] = s.header.clock
        events &= events - 1


cdef inline void note_change(State* s) noexcept nogil:
    s.header.clock += 1


cdef inline void invalidate_all(State* s) noexcept nogil:
    """Something happened that could help any gang."""
    s.header.clock += 1
    s.header.freed_at = s.header.invalidated_at = s.header.clock
