from libc.stdint cimport int32_t

from .preemption_state cimport LEAVING_BUCKET
from .records cimport GPU
from .state cimport State

cdef void update_index(State* s) noexcept nogil


cdef inline int32_t first_bucket(State* s, int32_t queue) noexcept nogil:
    """NO_BUCKET ends a queue's list. The queue may be -1."""
    return s.preemption.index.first_bucket[queue + 1]


cdef inline int32_t first_leaver(State* s) noexcept nogil:
    return s.preemption.index.buckets[LEAVING_BUCKET].first_pod


cdef inline int32_t next_in_bucket(State* s, int32_t pod) noexcept nogil:
    return s.preemption.index.entries[pod].next


cdef inline bint frees_gpus(State* s, int32_t node) noexcept nogil:
    """Whether the node will have a GPU free once its leaving pods have left."""
    return s.free[GPU * s.stride + node] + s.preemption.index.leaving_gpus[node] > 0
