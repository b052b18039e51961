"""Refuses hopeless preemption from GPU counts alone, without reading every pod's record."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from .parts cimport is_needed, main_leaf, pods_needed
from .records cimport GPU, LOWER_OR_NEWER, Gang, Holding
from .state cimport Range, below, fit_of, required_level
from .vector cimport largest, limit_counts, start_counts
from .views cimport sum_over_tree


cdef void add_lower_holdings(State* s, int64_t* gpus) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.gang]
    cdef bint takes_equals = gang.queue >= 0 and s.queues[gang.queue].preempt_within == LOWER_OR_NEWER
    cdef int64_t bound = <int64_t>gang.priority + takes_equals
    cdef Holding* holding = s.holdings
    cdef int32_t pod
    for pod in range(s.pod_count):
        gpus[holding[pod].node] += holding[pod].gpus * (holding[pod].priority < bound)


cdef bint too_few_gpus_to_free(State* s) noexcept nogil:
    """Whether the gang's main pods would lack GPUs even if every pod of a lower priority were gone."""
    cdef int32_t leaf = main_leaf(s, s.root)
    cdef int64_t each = s.requests[fit_of(s, leaf).request].gpus
    cdef Range span = below(s.tree, 0, max(required_level(s, s.root), required_level(s, leaf)))
    if not each or not is_needed(s, leaf):
        return False
    memcpy(s.sums, &s.free[GPU * s.stride], s.nodes * sizeof(int64_t))
    add_lower_holdings(s, s.sums)
    start_counts(s.node_counts, &s.masks[fit_of(s, leaf).mask * s.stride], s.node_limit, s.nodes)
    limit_counts(s.node_counts, s.sums, each, s.nodes)
    sum_over_tree(s.tree, s.narrowed, s.node_counts, s.nodes)
    return largest(&s.narrowed[span.first], span.end - span.first) < pods_needed(s, leaf)
