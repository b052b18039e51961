# Walks up the tree of queues.

from libc.stdint cimport int32_t

from .state cimport State


cdef inline bint is_under(State* s, int32_t queue, int32_t ancestor) noexcept nogil:
    while queue >= 0 and queue != ancestor:
        queue = s.queues[queue].parent
    return queue >= 0


cdef inline int32_t ancestors_of(State* s, int32_t queue) noexcept nogil:
    cdef int32_t count = 0
    while s.queues[queue].parent >= 0:
        queue = s.queues[queue].parent
        count += 1
    return count


cdef inline int32_t branch_apart(State* s, int32_t queue, int32_t other) noexcept nogil:
    """The queue's highest ancestor, or itself, that the other is not under. -1 if they are in different trees."""
    cdef int32_t branch = queue, deeper_by = ancestors_of(s, queue) - ancestors_of(s, other)
    while queue != other:
        if deeper_by >= 0:
            branch, queue = queue, s.queues[queue].parent
            deeper_by -= 1
        else:
            other = s.queues[other].parent
            deeper_by += 1
    return branch if s.queues[branch].parent >= 0 else -1
