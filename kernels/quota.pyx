"""Arithmetic on the queue tree: what a queue may still use, and its share."""

from .held_quota cimport held_in, holds_quota, pause_held
from .parts cimport is_needed
from .records cimport ADMITTED
from .state cimport NONE_FITS, fit_of, is_leaf, lacking
from .turn_state cimport NO_QUOTA


cdef int64_t available(State* s, int32_t index) noexcept nogil:
    """What the quota node may still use, borrowing included. Negative when it is overdrawn."""
    cdef QuotaNode* quota_node = &s.quota_nodes[index]
    cdef int64_t kept = quota_node.local_quota - quota_node.used
    if quota_node.parent < 0:
        return quota_node.quota - quota_node.used
    if kept >= 0 and quota_node.local_quota:
        # What it keeps is its own, however far the parent is overdrawn.
        return kept + max(
            0, min(available(s, quota_node.parent), quota_node.quota - quota_node.local_quota + quota_node.borrow)
        )
    return min(available(s, quota_node.parent), quota_node.quota - quota_node.used + quota_node.borrow)


cdef int64_t most_available(State* s, int32_t index) noexcept nogil:
    """What the quota node could use if nothing else ran."""
    cdef QuotaNode* quota_node = &s.quota_nodes[index]
    if quota_node.parent < 0:
        return quota_node.quota
    return min(quota_node.local_quota + most_available(s, quota_node.parent), quota_node.quota + quota_node.borrow)


cdef bint is_exempt(State* s) noexcept nogil:
    return s.turn.relaxed & NO_QUOTA or s.gangs[s.turn.gang].traits & ADMITTED


cdef int32_t affordable(State* s, int32_t charge) noexcept nogil:
    """How many more pods with this charge the quota allows."""
    cdef int64_t pods = NONE_FITS, room
    cdef int32_t i
    if charge < 0 or is_exempt(s):
        return pods
    for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
        room = available(s, s.needs[i].index)
        if holds_quota(s, s.turn.gang):
            room += held_in(s, s.turn.gang, s.needs[i].index)
        pods = min(pods, max(0, room) // s.needs[i].amount)
    return pods


cdef inline int32_t short_for(State* s, int32_t charge, int32_t pods) noexcept nogil:
    """The first of the charge's quota nodes that cannot pay for this many more pods, or -1."""
    cdef int32_t i
    if charge >= 0 and not is_exempt(s):
        for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
            if available(s, s.needs[i].index) < amount_for(s.needs[i].amount, pods):
                return s.needs[i].index
    return -1


cdef int32_t overdrawn(State* s, int32_t charge) noexcept nogil:
    """The first of the charge's quota nodes that is over a limit, or -1."""
    return short_for(s, charge, 0)


cdef int32_t pending_charge(State* s, int32_t part) noexcept nogil:
    if is_leaf(s, part) and lacking(s, part) and is_needed(s, part):
        return fit_of(s, part).charge
    return -1


cdef void pledge(State* s, int32_t sign) noexcept nogil:
    """Charge (1) or refund (-1) for the pods that the current attempt still has to place."""
    cdef int32_t part
    if holds_quota(s, s.turn.gang):
        pause_held(s, s.turn.gang, sign)  # that quota is for these very pods
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if pending_charge(s, part) >= 0:
            use_quota(s, fit_of(s, part).charge, sign * lacking(s, part))


cdef int32_t short_quota(State* s) noexcept nogil:
    """A quota node that cannot pay for the current attempt, or -1."""
    cdef int32_t part, quota_node = -1
    if s.gangs[s.turn.gang].queue < 0:
        return -1
    if is_leaf(s, s.turn.root) and not holds_quota(s, s.turn.gang):
        return short_for(s, pending_charge(s, s.turn.root), lacking(s, s.turn.root))
    pledge(s, 1)
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if quota_node < 0:
            quota_node = overdrawn(s, pending_charge(s, part))
    pledge(s, -1)
    return quota_node


cdef bint within_deserved(State* s, int32_t queue) noexcept nogil:
    """Whether the gang's queue, or this ancestor of it, needs to borrow nothing. Call it under a pledge."""
    cdef int32_t part, charge, i, quota_node
    cdef bint stated = False
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        charge = fit_of(s, part).charge
        if charge < 0 or not is_leaf(s, part):
            continue
        for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
            quota_node = s.needs[i].index
            while quota_node >= 0 and s.quota_nodes[quota_node].queue != queue:
                quota_node = s.quota_nodes[quota_node].parent
            if quota_node >= 0 and s.quota_nodes[quota_node].deserved >= 0:
                stated = True
                if s.quota_nodes[quota_node].used > s.quota_nodes[quota_node].deserved:
                    return False
    return stated


cdef int32_t entitled_queue(State* s) noexcept nogil:
    """The first queue from the gang's own upwards that holds it without borrowing, or -1. Pledge first."""
    cdef int32_t queue = s.gangs[s.turn.gang].queue
    while queue >= 0 and not within_deserved(s, queue):
        queue = s.queues[queue].parent
    return queue


cdef int32_t distance_to_lender(State* s) noexcept nogil:
    """How many cohorts up the quota for the current attempt is found. 0 if it need not borrow."""
    cdef int32_t queue = s.gangs[s.turn.gang].queue, distance = 0
    pledge(s, 1)
    while s.queues[queue].parent >= 0 and not within_deserved(s, queue):
        queue, distance = s.queues[queue].parent, distance + 1
    pledge(s, -1)
    return distance


cdef double share_of(State* s, int32_t queue) noexcept nogil:
    """The queue's dominant share: the largest, over resources, of its scaled use summed over flavors."""
    cdef int32_t* quota_nodes = &s.lists[s.queues[queue].quota_nodes]
    cdef double share = s.queues[queue].idle_share, running = 0
    cdef int32_t i, resource = -1
    cdef QuotaNode* quota_node
    for i in range(1, quota_nodes[0] + 1):
        quota_node = &s.quota_nodes[quota_nodes[i]]
        if quota_node.resource != resource:
            resource, running = quota_node.resource, 0
        running += max(0, quota_node.used - quota_node.baseline) * quota_node.scale
        share = max(share, running)
    return share
