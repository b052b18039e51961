from libc.stdint cimport int32_t

from .state cimport State

cdef void set_pod(State* s, int32_t pod, int32_t node, int32_t state) noexcept nogil
cdef void move(State* s, int32_t pod, int32_t node, int32_t state) noexcept nogil
cdef void undo(State* s, int32_t mark) noexcept nogil
cdef void take(State* s, int32_t leaf, int32_t node, int32_t pods) noexcept nogil
cdef void remove_pod(State* s, int32_t pod) noexcept nogil
cdef void restore_pod(State* s, int32_t pod) noexcept nogil
cdef void restate(State* s, int32_t gang, int32_t old, int32_t new) noexcept nogil
cdef void note_node(State* s, int32_t node) noexcept nogil


cdef inline void note_change(State* s) noexcept nogil:
    s.header.clock += 1


cdef inline void invalidate_all(State* s) noexcept nogil:
    """Something happened that could help any gang."""
    s.header.clock += 1
    s.header.freed_at = s.header.invalidated_at = s.header.clock
