"""The policy on whom a gang may evict: by priority, by its queue's policies, and by who is over their share.

A pod is *eligible* if its priority and queue allow its eviction. Those pods, and the gang's earlier victims, are its
*candidates*. One in another queue may be taken only while that queue borrows, which changes with each victim.

The `might_` functions answer the same questions for a whole priority or queue. They let the screen skip pods, so they
must never say no where the policy says yes.
"""

from libc.math cimport INFINITY

from .quota cimport pledge, share_of, use_quota, within_deserved
from .records cimport (
    ANY, BY_FAIR_SHARE, LEAVING, LOWER_OR_NEWER, MAY_PREEMPT, NEVER, NOMINATED, PROTECTED, RESERVED, Gang, Pod, Queue,
    QuotaNode,
)
from .state cimport NONE_FITS, fit_of, is_leaf


cdef inline bint may_preempt(State* s, Gang* gang) noexcept nogil:
    return s.header.preemption and gang.traits & MAY_PREEMPT


cdef bint outranks(State* s, int32_t index, int32_t queue, int32_t priority, double created) noexcept nogil:
    """Whether priority alone lets a gang evict work of this queue, priority and age."""
    cdef Gang* gang = &s.gangs[index]
    if not may_preempt(s, gang):
        return False
    if gang.queue < 0:
        return priority < gang.priority
    if queue != gang.queue or s.queues[queue].preempt_within == NEVER:
        return False
    return priority < gang.priority or (
        s.queues[queue].preempt_within == LOWER_OR_NEWER and priority == gang.priority and created > gang.created
    )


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


cdef int32_t branch_apart(State* s, int32_t queue, int32_t other) noexcept nogil:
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


cdef inline bint may_reclaim_from(State* s, int32_t queue, int32_t priority) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.turn.gang]
    if queue < 0 or queue == gang.queue or not s.queues[queue].reclaimable:
        return False
    if s.queues[gang.queue].reclaim != ANY and priority >= gang.priority:
        return False
    return branch_apart(s, queue, gang.queue) >= 0


cdef bint is_eligible(State* s, int32_t index) noexcept nogil:
    """Whether the current gang might evict the pod, before looking at how much its queue uses."""
    cdef Pod* pod = &s.pods[index]
    cdef int32_t queue = -1
    cdef double created = 0
    if pod.state < LEAVING or pod.state == RESERVED:
        return False
    if pod.gang == s.turn.gang or not might_evict_priority(s, pod.priority):
        return False
    if pod.gang >= 0:
        queue, created = s.gangs[pod.gang].queue, s.gangs[pod.gang].created
        if pod.state != LEAVING and s.gangs[pod.gang].touched_in == s.header.cycle:
            return False
    if pod.state != LEAVING and pod.state != NOMINATED:
        if pod.flags & PROTECTED:
            return False
        if s.header.minimum_run_time and not s.header.now - pod.started >= s.header.minimum_run_time:
            return False
    if outranks(s, s.turn.gang, queue, pod.priority, created):
        return True
    return s.preemption.reclaims and may_reclaim_from(s, queue, pod.priority)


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


cdef int32_t entitled_queue(State* s, int32_t branch) noexcept nogil:
    """The first queue from the gang's own up to the branch that holds it without borrowing, or -1. Pledge first."""
    cdef int32_t queue = s.gangs[s.turn.gang].queue
    while queue >= 0 and not within_deserved(s, queue):
        queue = -1 if queue == branch else s.queues[queue].parent
    return queue


cdef void charge_reservations(State* s, int32_t branch, int32_t sign) noexcept nogil:
    """Charge or refund what is reserved under a queue, or anywhere for -1."""
    cdef int32_t i, pod
    cdef Gang* holder
    for i in range(s.preemption.reserver_count):
        holder = &s.gangs[s.preemption.reservers[i]]
        if branch < 0 or is_under(s, holder.queue, branch):
            for pod in range(s.parts[holder.root].first_pod, s.parts[holder.root].end_pod):
                if s.pods[pod].state == RESERVED and s.pods[pod].charge >= 0:
                    use_quota(s, s.pods[pod].charge, sign)


cdef bint may_take_now(State* s, int32_t index) noexcept nogil:
    """The part of the decision that depends on use, and so on who has been evicted already.

    A reservation is not use. If it were, two queues that both reserve would evict each other for ever.
    """
    cdef int32_t own = s.gangs[s.turn.gang].queue, queue = queue_of(s, index), ours, theirs
    cdef bint allowed
    if own < 0 or queue == own:
        return True
    ours, theirs = branch_apart(s, own, queue), branch_apart(s, queue, own)
    charge_reservations(s, ours, -1)
    charge_reservations(s, theirs, -1)
    allowed = has_better_claim(s, &s.pods[index], ours, theirs)
    charge_reservations(s, ours, 1)
    charge_reservations(s, theirs, 1)
    return allowed


cdef bint has_better_claim(State* s, Pod* pod, int32_t ours, int32_t theirs) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef bint allowed
    if pod.charge < 0 or not is_borrowed(s, pod.charge, theirs):
        return False
    pledge(s, 1)
    allowed = entitled_queue(s, ours) >= 0
    if not allowed and s.queues[ours].ordering == BY_FAIR_SHARE:
        # Strictly lower, so that the victim's queue cannot use the same rule to strike back.
        allowed = share_of(s, ours) < share_of(s, theirs)
    elif not allowed:
        allowed = pod.priority < gang.priority and pod.priority <= s.queues[gang.queue].borrow_preempt_below
    pledge(s, -1)
    return allowed


cdef bint could_reclaim_reserved(State* s, int32_t holder) noexcept nogil:
    """Whether the current gang could take its quota back from the holder as soon as that had started."""
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef Gang* other = &s.gangs[holder]
    cdef int32_t pod = s.parts[other.root].first_pod, end = s.parts[other.root].end_pod, ours
    cdef bint allowed
    if not may_preempt(s, gang) or gang.queue < 0:
        return False
    if s.queues[gang.queue].reclaim == NEVER or not may_reclaim_from(s, other.queue, other.priority):
        return False
    while pod < end and s.pods[pod].state != RESERVED:
        pod += 1
    if pod == end or s.pods[pod].flags & PROTECTED:
        return False
    ours = branch_apart(s, gang.queue, other.queue)
    charge_reservations(s, ours, -1)
    allowed = has_better_claim(s, &s.pods[pod], ours, branch_apart(s, other.queue, gang.queue))
    charge_reservations(s, ours, 1)
    return allowed


cdef bint could_reclaim(State* s) noexcept nogil:
    """Whether the current gang looks for victims in other queues at all."""
    cdef int32_t queue = s.gangs[s.turn.gang].queue
    return queue >= 0 and s.queues[queue].reclaim != NEVER and lowest_claimant(s) >= 0


cdef bint might_evict_priority(State* s, int64_t priority) noexcept nogil:
    """Whether a pod of this priority could be a candidate in any queue, however much is in use."""
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef int32_t reclaim = s.queues[gang.queue].reclaim if gang.queue >= 0 else NEVER
    if priority > NONE_FITS or not may_preempt(s, gang):
        return False
    if reclaim == ANY or (reclaim != NEVER and priority < gang.priority):
        return True
    return outranks(s, s.turn.gang, gang.queue, priority, INFINITY)


cdef bint might_evict_from(State* s, int32_t queue, int32_t priority) noexcept nogil:
    """Whether a pod of this queue and priority could be a candidate."""
    if outranks(s, s.turn.gang, queue, priority, INFINITY):
        return True
    return s.preemption.reclaims and may_reclaim_from(s, queue, priority)


cdef int32_t lowest_claimant(State* s) noexcept nogil:
    """The lowest queue, from the gang's own upwards, that could have a better claim than a sibling. -1 if none."""
    cdef int32_t claimant = s.gangs[s.turn.gang].queue
    cdef Queue* own = &s.queues[claimant]
    if own.ordering == BY_FAIR_SHARE or own.borrow_preempt_below >= s.header.lowest_priority:
        return claimant
    charge_reservations(s, -1, -1)
    pledge(s, 1)
    claimant = entitled_queue(s, -1)
    pledge(s, -1)
    charge_reservations(s, -1, 1)
    return claimant


cdef bint might_reclaim_now(State* s, int32_t claimant, int32_t queue) noexcept nogil:
    """Whether `may_take_now` could hold for any pod of another queue, now or after more evictions."""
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
