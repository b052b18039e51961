"""Refuses hopeless preemption from GPU counts alone, without reading every pod's record."""

from libc.string cimport memcpy

from .parts cimport is_needed, main_leaf, pods_needed
from .records cimport GPU, LOWER_OR_NEWER, Gang, Holding
from .state cimport fit_of, required_level
from .tree cimport Range, below
from .vector cimport largest, limit_counts, start_counts
from .views cimport sum_over_tree


cdef int32_t* room_without_lower(State* s, int32_t leaf, int64_t priority) noexcept nogil:
    """At most how many of a leaf's pods each domain holds once all under a priority are gone. NULL if unknown."""
    cdef int64_t each = s.requests[fit_of(s, leaf).request].gpus
    cdef Holding* holding = s.holdings
    cdef int64_t* gpus = s.scratch.sums
    cdef int32_t pod
    if not each or not is_needed(s, leaf):
        return NULL
    memcpy(gpus, &s.free[GPU * s.stride], s.nodes * sizeof(int64_t))
    for pod in range(s.pod_count):
        gpus[holding[pod].node] += holding[pod].gpus * (holding[pod].priority < priority)
    start_counts(s.scratch.node_counts, &s.masks[fit_of(s, leaf).mask * s.stride], s.node_limit, s.nodes)
    limit_counts(s.scratch.node_counts, gpus, each, s.nodes)
    sum_over_tree(s.turn.tree, s.scratch.narrowed, s.scratch.node_counts, s.nodes)
    return s.scratch.narrowed


cdef bint too_few_gpus_to_free(State* s) noexcept nogil:
    """Whether the gang's main pods would lack GPUs even if every pod that it outranks were gone."""
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef bint takes_equals = gang.queue >= 0 and s.queues[gang.queue].preempt_within == LOWER_OR_NEWER
    cdef int32_t leaf = main_leaf(s, s.turn.root)
    cdef int32_t* room = room_without_lower(s, leaf, <int64_t>gang.priority + takes_equals)
    cdef Range span = below(s.turn.tree, 0, max(required_level(s, s.turn.root), required_level(s, leaf)))
    return room != NULL and largest(&room[span.first], span.end - span.first) < pods_needed(s, leaf)


cdef void screen_domains(State* s, Choice* domains, int32_t size, int64_t priority) noexcept nogil:
    """Set each domain's `score` to the priority if evictions under it cannot make room there."""
    cdef int32_t leaf = main_leaf(s, s.turn.root), need = pods_needed(s, leaf), i
    cdef int32_t* room = room_without_lower(s, leaf, priority)
    for i in range(size if room else 0):
        if room[domains[i].domain] < need:
            domains[i].score = priority
