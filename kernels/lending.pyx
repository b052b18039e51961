"""Reclaiming among queues that lend each other nominal quota, as Kueue's do.

`reclaim.pyx` calls these with the gang's quota pledged, and that of reservations and leaving pods refunded.
"""

from libc.stdint cimport int64_t

from .preemption_state cimport Entitlement
from .queue_tree cimport branch_apart, is_under
from .quota cimport amount_for, available, entitled_queue, is_exempt, pending_charge, share_of, within_deserved
from .records cimport BY_FAIR_SHARE, IN_TOPOLOGY, Gang, Queue, QuotaNode
from .state cimport lacking


cdef inline bint is_contested(State* s, int32_t column) noexcept nogil:
    cdef int32_t i
    for i in range(s.preemption.entitlement.contested_count):
        if s.quota_nodes[s.preemption.entitlement.contested[i]].column == column:
            return True
    return False


cdef void add_contested(State* s, bint only_if_short) noexcept nogil:
    cdef Entitlement* entitlement = &s.preemption.entitlement
    cdef int32_t part, charge, i, index
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        charge = pending_charge(s, part)
        for i in range(s.charges[charge].count if charge >= 0 else 0):
            index = s.needs[s.charges[charge].first + i].index
            if not is_contested(s, s.quota_nodes[index].column) and (not only_if_short or available(s, index) < 0):
                entitlement.contested[entitlement.contested_count] = index
                entitlement.contested_count += 1


cdef void note_contested(State* s) noexcept nogil:
    """Reservations still count here, as they can be why the gang lacks quota."""
    s.preemption.entitlement.contested_count = 0
    # In a topology, any resource that the gang asks for can be what its nodes lack.
    if not is_exempt(s) and not s.gangs[s.turn.gang].traits & IN_TOPOLOGY:
        add_contested(s, True)
    if not s.preemption.entitlement.contested_count:
        add_contested(s, False)


cdef int64_t asked_of(State* s, int32_t quota_node) noexcept nogil:
    cdef int32_t part, charge, i
    cdef int64_t total = 0
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        charge = pending_charge(s, part)
        for i in range(s.charges[charge].count if charge >= 0 else 0):
            if s.needs[s.charges[charge].first + i].index == quota_node:
                total += amount_for(s.needs[s.charges[charge].first + i].amount, lacking(s, part))
    return total


cdef bint may_evict_for_quota(State* s) noexcept nogil:
    """A gang that is larger than its nominal quota evicts nobody for quota, not even in its own queue.

    The exceptions are a policy that says so, and a cohort below the root that has the quota for it.
    """
    cdef int32_t i, index
    cdef QuotaNode* quota_node
    if is_exempt(s) or s.queues[s.gangs[s.turn.gang].queue].preempts_to_borrow:
        return True
    for i in range(s.preemption.entitlement.contested_count):
        index = s.preemption.entitlement.contested[i]
        quota_node = &s.quota_nodes[index]
        if available(s, index) < 0 and asked_of(s, index) > quota_node.quota:
            while quota_node.parent >= 0 and quota_node.used > quota_node.quota:
                quota_node = &s.quota_nodes[quota_node.parent]
            if quota_node.parent < 0:
                return False
    return True


cdef void note_entitlement(State* s) noexcept nogil:
    """Note what the gang may claim before anybody is evicted."""
    cdef Entitlement* entitlement = &s.preemption.entitlement
    cdef int32_t i
    cdef bint borrows = False
    cdef QuotaNode* quota_node
    entitlement.claimant = entitled_queue(s)
    entitlement.is_under_nominal = True
    for i in range(entitlement.contested_count):
        quota_node = &s.quota_nodes[entitlement.contested[i]]
        borrows |= quota_node.used > quota_node.quota
        entitlement.is_under_nominal &= quota_node.used - asked_of(s, entitlement.contested[i]) < quota_node.quota
    entitlement.by_share = borrows and s.queues[s.gangs[s.turn.gang].queue].ordering == BY_FAIR_SHARE


cdef int32_t lowest_claimant(State* s) noexcept nogil:
    """The lowest queue, from the gang's own upwards, that could have a better claim than a sibling. -1 if none.

    The candidates of its own queue have been refunded.
    """
    cdef Entitlement* entitlement = &s.preemption.entitlement
    cdef int32_t own = s.gangs[s.turn.gang].queue
    if s.queues[own].ordering == BY_FAIR_SHARE:
        return own
    entitlement.can_avoid_borrowing = entitlement.claimant != own and within_deserved(s, own)
    if entitlement.can_avoid_borrowing or s.queues[own].borrow_preempt_below >= s.header.lowest_priority:
        return own
    return entitlement.claimant


cdef bint borrows(State* s, int32_t queue) noexcept nogil:
    """Whether a queue or cohort uses more than its quota of something contested."""
    cdef int32_t* quota_nodes = &s.lists[s.queues[queue].quota_nodes]
    cdef int32_t i
    cdef QuotaNode* quota_node
    for i in range(1, quota_nodes[0] + 1):
        quota_node = &s.quota_nodes[quota_nodes[i]]
        if quota_node.used > quota_node.quota and is_contested(s, quota_node.column):
            return True
    return False


cdef bint all_borrow(State* s, int32_t queue, int32_t branch) noexcept nogil:
    """Whether each queue from this one up to the branch borrows."""
    while borrows(s, queue):
        if queue == branch:
            return True
        queue = s.queues[queue].parent
    return False


cdef bint might_reclaim_now(State* s, int32_t claimant, int32_t queue) noexcept nogil:
    """Whether `has_better_claim` could hold for any pod of another queue, now or after more evictions."""
    cdef int32_t theirs, own = s.gangs[s.turn.gang].queue
    if not borrows(s, queue):
        return False
    theirs = branch_apart(s, queue, own)
    return theirs >= 0 and is_under(s, claimant, branch_apart(s, own, queue)) and all_borrow(s, queue, theirs)


cdef double order_of(State* s, int32_t queue) noexcept nogil:
    """For the gang's own queue, or a borrower. With fair sharing it is at most 1, and lower for a higher share."""
    cdef Entitlement* entitlement = &s.preemption.entitlement
    cdef int32_t own = s.gangs[s.turn.gang].queue
    if queue == own and not entitlement.by_share:
        return OWN_QUEUE
    if s.queues[own].ordering == BY_FAIR_SHARE:
        return 1 / (1 + share_of(s, own if queue == own else s.preemption.queues[queue].theirs))
    return NEARER_QUOTA if is_under(s, entitlement.claimant, s.preemption.queues[queue].ours) else OTHER_BORROWER


cdef int32_t when_to_avoid_borrowing(State* s) noexcept nogil:
    """A gang that would borrow has a claim to more victims if it evicts enough of its own queue not to."""
    cdef Entitlement* entitlement = &s.preemption.entitlement
    cdef int32_t queue
    cdef bint nearer = False, others = False
    if not entitlement.borrowers or not entitlement.can_avoid_borrowing:
        return NOT_AT_ALL
    for queue in range(s.queue_count):
        if s.preemption.queues[queue].is_borrower:
            nearer |= order_of(s, queue) == NEARER_QUOTA
            others |= order_of(s, queue) == OTHER_BORROWER
    if not others:
        return NOT_AT_ALL
    if nearer or s.queues[s.gangs[s.turn.gang].queue].preempts_to_borrow or not entitlement.is_under_nominal:
        return AS_LAST_RESORT
    return AT_FIRST


cdef bint holds_contested(State* s, int32_t charge) noexcept nogil:
    cdef int32_t i
    for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
        if is_contested(s, s.quota_nodes[s.needs[i].index].column):
            return True
    return False


cdef bint has_better_claim(State* s, Pod* pod, int32_t ours, int32_t theirs) noexcept nogil:
    """Whether the gang may take the pod now, but for the strategies of fair sharing, which weigh its whole gang."""
    cdef Entitlement* entitlement = &s.preemption.entitlement
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef Queue* own = &s.queues[gang.queue]
    if not holds_contested(s, pod.charge) or not all_borrow(s, s.gangs[pod.gang].queue, theirs):
        return False
    if own.ordering == BY_FAIR_SHARE or entitlement.avoids_borrowing or is_under(s, entitlement.claimant, ours):
        return True
    if pod.priority < gang.priority and pod.priority <= own.borrow_preempt_below:
        return True
    return within_deserved(s, gang.queue)
