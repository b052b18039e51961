from libc.math cimport floor
from libc.stdint cimport int32_t, int64_t

from .records cimport CPU, GPU, MEMORY, Request
from .state cimport State, carries
from .tree cimport Tree
from .view_state cimport View

cdef int32_t pods_on_node(State* s, int64_t* amounts, int32_t request, int32_t node, int32_t limit) noexcept nogil
cdef void sum_over_tree(Tree* tree, int32_t* counts, int32_t* by_node, int32_t nodes) noexcept nogil
cdef void recount(State* s, View* view) noexcept nogil
cdef void refine(State* s, View* view, int32_t* bounds) noexcept nogil
cdef void replay_journal(State* s, View* view) noexcept nogil


cdef inline bint is_plain(Request* request) noexcept nogil:
    """Whether a node's free amounts alone say how many such pods it holds."""
    return request.ask < 0 and not request.shared


cdef inline bint holds_tag(State* s, int32_t node, int32_t tag) noexcept nogil:
    cdef int32_t pod = s.first_pod[node]
    while pod >= 0 and not carries(s, pod, tag):
        pod = s.pods[pod].next
    return pod >= 0


cdef inline double pods_before_starving(
    State* s, int32_t resource, double amount, double gpus, int32_t node
) noexcept nogil:
    # Both sides are multiplied by the node's GPUs, so that an exactly fair request compares as equal.
    cdef double installed = s.allocatable[GPU * s.stride + node]
    cdef double total = s.allocatable[resource * s.stride + node]
    cdef double excess = amount * installed - total * gpus
    if excess <= 0:
        return 1e9
    return floor((s.free[resource * s.stride + node] * installed - total * s.free[GPU * s.stride + node]) / excess)


cdef inline int32_t safe_pods(State* s, Request* request, int32_t node, int32_t limit) noexcept nogil:
    """How many pods leave each of the node's free GPUs its even share of the node's CPU and memory."""
    if s.free[GPU * s.stride + node] <= 0:
        return limit
    return <int32_t>max(0.0, min(
        <double>limit,
        pods_before_starving(s, CPU, request.cpu, request.thousandths / 1000.0, node),
        pods_before_starving(s, MEMORY, request.memory, request.thousandths / 1000.0, node),
    ))
