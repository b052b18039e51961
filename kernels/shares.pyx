"""Reclaiming among queues that deserve shares of the cluster, as Volcano's do.

`reclaim.pyx` calls these with the gang's quota pledged, and that of reservations and leaving pods refunded.
"""

from .queue_tree cimport branch_apart, is_under
from .quota cimport entitled_queue
from .records cimport QuotaNode
from .state cimport fit_of, is_leaf


cdef bint is_contested(State* s, int32_t column) noexcept nogil:
    """Whether the current gang is charged for this flavor and resource."""
    cdef int32_t part, i, charge
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        charge = fit_of(s, part).charge
        if charge >= 0 and is_leaf(s, part):
            for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
                if s.quota_nodes[s.needs[i].index].column == column:
                    return True
    return False


cdef inline bint is_over_share(State* s, QuotaNode* quota_node, int32_t branch) noexcept nogil:
    """Whether each queue from this one up to the branch is over its share of something that the gang wants too."""
    while quota_node.used > quota_node.deserved and quota_node.queue != branch and quota_node.parent >= 0:
        quota_node = &s.quota_nodes[quota_node.parent]
    return quota_node.used > quota_node.deserved and is_contested(s, quota_node.column)


cdef bint is_borrowed(State* s, int32_t charge, int32_t branch) noexcept nogil:
    """Whether a pod with this charge runs on borrowed quota, and its queue keeps its guarantee without it."""
    cdef bint over = False
    cdef int32_t i
    cdef QuotaNode* quota_node
    for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
        quota_node = &s.quota_nodes[s.needs[i].index]
        if quota_node.guarantee and quota_node.used - s.needs[i].amount < quota_node.guarantee:
            return False
        if quota_node.deserved >= 0 or not states_a_share(s, charge):
            over |= is_over_share(s, quota_node, branch)
    return over


cdef inline bint states_a_share(State* s, int32_t charge) noexcept nogil:
    cdef int32_t i
    for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
        if s.quota_nodes[s.needs[i].index].deserved >= 0:
            return True
    return False


cdef bint has_better_claim(State* s, Pod* pod, int32_t ours, int32_t theirs) noexcept nogil:
    """Whether the gang may take the pod now. `ours` and `theirs` are the siblings that the two are under."""
    return is_borrowed(s, pod.charge, theirs) and entitled_queue(s, ours) >= 0


cdef int32_t lowest_claimant(State* s) noexcept nogil:
    """The lowest queue, from the gang's own upwards, that could have a better claim than a sibling. -1 if none."""
    return entitled_queue(s, -1)


cdef bint might_reclaim_now(State* s, int32_t claimant, int32_t queue) noexcept nogil:
    """Whether `has_better_claim` could hold for any pod of another queue, now or after more evictions."""
    cdef int32_t* quota_nodes = &s.lists[s.queues[queue].quota_nodes]
    cdef int32_t i, theirs, own = s.gangs[s.turn.gang].queue
    for i in range(1, quota_nodes[0] + 1):
        if is_over_share(s, &s.quota_nodes[quota_nodes[i]], queue):
            break
    else:
        return False
    theirs = branch_apart(s, queue, own)
    if theirs < 0 or not is_under(s, claimant, branch_apart(s, own, queue)):
        return False
    for i in range(i, quota_nodes[0] + 1):
        if is_over_share(s, &s.quota_nodes[quota_nodes[i]], theirs):
            return True
    return False
