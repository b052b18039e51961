"""Whether a gang of one shape fits a domain as groups of victims come and go, worked out without moving their pods.

Backtracking asks this tens of thousands of times. On a node that only one group uses, the answer changes by a constant.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport qsort

from .counting cimport is_plain
from .devices cimport most_cards_freed
from .preemption_state cimport COUNTED_PODS, COUNTED_RESOURCES, Share, SharedNode, VictimGroup
from .records cimport Fit, Need, Request
from .state cimport ascending, fit_of, is_leaf, lacking, required_level
from .tree cimport Range, below, depth_of, leaf_of
from .victim_groups cimport in_group, pods_around
from .view_state cimport FREE
from .views cimport plain_counts


cdef inline int32_t pods_in(RoomCount* room, int64_t* free) noexcept nogil:
    cdef int32_t i, pods = room.need
    for i in range(room.resources):
        if free[i] < room.each[i]:
            return 0
        if free[i] < <double>room.each[i] * pods:
            pods = free[i] // room.each[i]
    return pods


cdef bint is_a_sum_over_nodes(State* s) noexcept nogil:
    cdef Fit* fit = fit_of(s, s.turn.root)
    cdef Request* request = &s.requests[fit.request]
    if not is_leaf(s, s.turn.root) or fit.rules or fit.slices or not is_plain(request):
        return False
    return request.count <= COUNTED_RESOURCES


cdef inline int64_t amount_of(State* s, Request* request, int32_t resource) noexcept nogil:
    cdef int32_t i
    for i in range(request.first, request.first + request.count):
        if s.needs[i].index == resource:
            return s.needs[i].amount
    return 0


cdef int32_t list_shares(State* s, Range leaves, int32_t size) noexcept nogil:
    """List the groups' pods on nodes that the gang can use. -1 if they are too many, or share cards or volumes."""
    cdef Fit* fit = fit_of(s, s.turn.root)
    cdef Need* need = &s.needs[s.requests[fit.request].first]
    cdef int32_t at, pod, node, i, count = 0
    cdef VictimGroup* group
    cdef Request* request
    cdef Share* share
    cdef Range pods
    for at in range(size):
        group = &s.preemption.groups[at]
        pods = pods_around(s, group)
        for pod in range(pods.first, pods.end):
            node = s.pods[pod].node
            if not in_group(s, group, pod) or not s.masks[fit.mask * s.stride + node]:
                continue
            if not leaves.first <= leaf_of(s.turn.tree, node) < leaves.end:
                continue
            request = &s.requests[s.pods[pod].request]
            if count == COUNTED_PODS or request.shared or most_cards_freed(s, &s.pods[pod]):
                return -1
            share = &s.preemption.room.shares[count]
            share.node = node
            share.group = at
            for i in range(s.preemption.room.resources):
                share.amounts[i] = amount_of(s, request, need[i].index)
            count += 1
    return count


cdef bint add_node(State* s, Range shares, int32_t slot) noexcept nogil:
    """Take in the shares of one node. True if it is shared, and so keeps its slot."""
    cdef RoomCount* room = &s.preemption.room
    cdef Need* need = &s.needs[s.requests[fit_of(s, s.turn.root).request].first]
    cdef SharedNode* node = &room.shared_nodes[slot]
    cdef Share* first = &room.shares[shares.first]
    cdef bint is_shared = False
    cdef int32_t at, i
    for i in range(room.resources):
        node.free[i] = s.free[need[i].index * s.stride + first.node]
    node.pods = pods_in(room, node.free)
    for at in range(shares.first, shares.end):
        is_shared |= room.shares[at].group != first.group
    for at in range(shares.first, shares.end):
        if is_shared:
            room.shares[at].shared_node = slot
            room.shares[at].next_of_group = room.first_share[room.shares[at].group]
            room.first_share[room.shares[at].group] = at
        else:
            for i in range(room.resources):
                node.free[i] -= room.shares[at].amounts[i]
    if not is_shared:
        room.gain[first.group] += node.pods - pods_in(room, node.free)
    return is_shared


cdef int64_t pods_in_domain(State* s, Range leaves) noexcept nogil:
    cdef Fit* fit = fit_of(s, s.turn.root)
    cdef int32_t* counts = &plain_counts(s, FREE, fit.mask, fit.request)[leaves.first]
    cdef int32_t i, need = s.preemption.room.need
    cdef int64_t total = 0
    for i in range(leaves.end - leaves.first):
        total += min(counts[i], need)
    return total


cdef bint start_counting(State* s, int32_t domain, int32_t size) noexcept nogil:
    """Begin with the first `size` groups removed. False if more than room on single nodes decides whether it fits.

    A domain above the gang's required level is searched only when the gang has room already, and lacks just quota.
    """
    cdef RoomCount* room = &s.preemption.room
    cdef Request* request = &s.requests[fit_of(s, s.turn.root).request]
    cdef Range leaves = below(s.turn.tree, domain, s.turn.tree.depth)
    cdef int32_t i, count, first = 0, shared_nodes = 0
    if not is_a_sum_over_nodes(s):
        return False
    room.need = lacking(s, s.turn.root)
    room.resources = request.count
    for i in range(request.count):
        room.each[i] = s.needs[request.first + i].amount
    for i in range(size):
        room.gain[i] = 0
        room.first_share[i] = -1
    if depth_of(s.turn.tree, domain) < required_level(s, s.turn.root):
        room.spare = 0
        return True
    count = list_shares(s, leaves, size)
    if count < 0 or room.need > s.node_limit:
        return False
    qsort(room.shares, count, sizeof(Share), ascending)
    for i in range(1, count + 1):
        if i == count or room.shares[i].node != room.shares[first].node:
            shared_nodes += add_node(s, Range(first=first, end=i), shared_nodes)
            first = i
    room.spare = pods_in_domain(s, leaves) - room.need
    return True


cdef void count_group(RoomCount* room, int32_t group, int32_t sign) noexcept nogil:
    """Count a group as gone (1) or as back (-1)."""
    cdef int32_t i, at = room.first_share[group]
    cdef SharedNode* node
    room.spare += sign * room.gain[group]
    while at >= 0:
        node = &room.shared_nodes[room.shares[at].shared_node]
        for i in range(room.resources):
            node.free[i] += sign * room.shares[at].amounts[i]
        room.spare -= node.pods
        node.pods = pods_in(room, node.free)
        room.spare += node.pods
        at = room.shares[at].next_of_group
