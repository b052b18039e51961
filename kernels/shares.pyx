"""Reclaiming among queues that deserve shares of the cluster, as Volcano's do.

`reclaim.pyx` calls these with the gang's quota pledged, and that of reservations and leaving pods refunded.
"""

from .queue_tree cimport ancestors_of, branch_apart, is_under
from .quota cimport within_deserved
from .records cimport Need, QuotaNode
from .state cimport NONE_FITS, fit_of, is_leaf


cdef inline QuotaNode* quota_node_at(State* s, int32_t index, int32_t queue) noexcept nogil:
    """The quota node of an ancestor, for the same resource."""
    while s.quota_nodes[index].queue != queue and s.quota_nodes[index].parent >= 0:
        index = s.quota_nodes[index].parent
    return &s.quota_nodes[index]


cdef QuotaNode* own_quota_node(State* s, int32_t queue, int32_t column) noexcept nogil:
    """That of the gang's queue or an ancestor, if the gang is charged for the column. -1 asks for one with room."""
    cdef int32_t part, i, charge
    cdef QuotaNode* found
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        charge = fit_of(s, part).charge
        if charge >= 0 and is_leaf(s, part):
            for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
                found = quota_node_at(s, s.needs[i].index, queue)
                if found.column == column or (column < 0 and found.used <= found.deserved):
                    return found
    return NULL


cdef inline bint has_claim(State* s, int32_t queue) noexcept nogil:
    """Under capacity rules, one resource that stays within the share is enough."""
    if s.queues[queue].claims_by_any_resource:
        return own_quota_node(s, queue, -1) != NULL
    return within_deserved(s, queue)


cdef int32_t claimant(State* s, int32_t branch) noexcept nogil:
    """The lowest queue with a claim, from the gang's own up to the branch, among those that have a say. -1 if none."""
    cdef int32_t queue = s.gangs[s.turn.gang].queue, levels = s.queues[queue].ancestor_levels
    while queue >= 0 and not has_claim(s, queue):
        queue = -1 if queue == branch or not levels else s.queues[queue].parent
        levels -= 1
    return queue


cdef inline bint is_over_share(State* s, QuotaNode* quota_node, int32_t branch) noexcept nogil:
    """Whether the queue is over its share, and so are those of its ancestors up to the branch that have a say."""
    cdef int32_t levels = s.queues[s.gangs[s.turn.gang].queue].ancestor_levels
    while quota_node.used > quota_node.deserved and quota_node.queue != branch and quota_node.parent >= 0 and levels:
        quota_node = &s.quota_nodes[quota_node.parent]
        levels -= 1
    return quota_node.used > quota_node.deserved


cdef inline bint states_a_share(State* s, int32_t charge) noexcept nogil:
    cdef int32_t i
    for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
        if s.quota_nodes[s.needs[i].index].deserved >= 0:
            return True
    return False


cdef inline bint keeps_guarantee(State* s, int32_t charge) noexcept nogil:
    cdef Need* need = &s.needs[s.charges[charge].first]
    cdef int32_t i
    for i in range(s.charges[charge].count):
        if s.quota_nodes[need[i].index].used - need[i].amount < s.quota_nodes[need[i].index].guarantee:
            return False
    return True


cdef bint has_better_claim(State* s, Pod* pod, int32_t ours, int32_t theirs) noexcept nogil:
    """Whether the gang may take the pod now. `ours` and `theirs` are the siblings that the two are under.

    The first resource, from GPUs on, in which only one side is over its share decides. If any one were enough, two
    queues that are each over in one would evict each other for ever.
    """
    cdef int32_t i, queue = claimant(s, ours), deciding = NONE_FITS
    cdef bint allowed = False, we_are_over, they_are_over
    cdef QuotaNode* their_node
    cdef QuotaNode* our_node
    if queue < 0 or not keeps_guarantee(s, pod.charge):
        return False
    cdef bint is_within = within_deserved(s, queue), has_share = states_a_share(s, pod.charge)
    for i in range(s.charges[pod.charge].first, s.charges[pod.charge].first + s.charges[pod.charge].count):
        their_node = &s.quota_nodes[s.needs[i].index]
        our_node = own_quota_node(s, queue, their_node.column)
        if our_node == NULL or (has_share and their_node.deserved < 0) or (our_node.deserved < 0 and not is_within):
            continue
        we_are_over, they_are_over = 0 <= our_node.deserved < our_node.used, is_over_share(s, their_node, theirs)
        if we_are_over != they_are_over and their_node.resource < deciding:
            deciding, allowed = their_node.resource, they_are_over
    return allowed


cdef bint might_reclaim_now(State* s, int32_t lowest, int32_t queue) noexcept nogil:
    """Whether `has_better_claim` could hold for any pod of another queue, now or after more evictions."""
    cdef int32_t* quota_nodes = &s.lists[s.queues[queue].quota_nodes]
    cdef int32_t i, theirs = -1, own = s.gangs[s.turn.gang].queue
    cdef QuotaNode* quota_node
    for i in range(1, quota_nodes[0] + 1):
        quota_node = &s.quota_nodes[quota_nodes[i]]
        if quota_node.used <= quota_node.deserved or own_quota_node(s, own, quota_node.column) == NULL:
            continue
        if theirs < 0:
            theirs = branch_apart(s, queue, own)
            if theirs < 0 or not is_under(s, lowest, branch_apart(s, own, queue)):
                return False
        if is_over_share(s, quota_node, theirs):
            return True
    return False


cdef double order_of(State* s, int32_t queue) noexcept nogil:
    """The nearest borrowers in the tree give victims first, and the gang's own queue last."""
    cdef int32_t own = s.gangs[s.turn.gang].queue
    return ancestors_of(s, own) - (0 if queue == own else ancestors_of(s, s.preemption.queues[queue].ours))
