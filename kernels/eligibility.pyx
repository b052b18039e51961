"""Whom a gang may evict: by priority, by its queue's policies, and by who is over their share."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .preemption_state cimport Prospects
from .quota cimport pledge, share_of, use_quota, within_deserved
from .records cimport (
    ANY, BY_FAIR_SHARE, GPU, INDEPENDENT, LEAVING, LOWER_OR_NEWER, MAY_PREEMPT, NEVER, NOMINATED, PROTECTED, RESERVED,
    Gang, Need, Part, Pod, Queue, QuotaNode,
)
from .screen cimport too_few_gpus_to_free
from .state cimport NONE_FITS, fit_of, is_leaf
from .view_state cimport POTENTIAL
from .views cimport drop_views


cdef bint outranks(State* s, int32_t index, int32_t queue, int32_t priority, double created) noexcept nogil:
    """Whether priority alone lets a gang evict work of this queue, priority and age."""
    cdef Gang* gang = &s.gangs[index]
    if not s.header.preemption or not gang.traits & MAY_PREEMPT:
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


cdef inline int32_t branch_apart(State* s, int32_t queue, int32_t other) noexcept nogil:
    """The queue's highest ancestor, or itself, that the other is not under. -1 if they are in different trees."""
    while s.queues[queue].parent >= 0:
        if is_under(s, other, s.queues[queue].parent):
            return queue
        queue = s.queues[queue].parent
    return -1


cdef inline bint may_reclaim_from(State* s, int32_t queue, int32_t priority) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.turn.gang]
    if queue < 0 or queue == gang.queue or not s.queues[queue].reclaimable:
        return False
    if s.queues[gang.queue].reclaim != ANY and priority >= gang.priority:
        return False
    return branch_apart(s, queue, gang.queue) >= 0


cdef bint is_exposed(State* s, int32_t index) noexcept nogil:
    """Whether the current gang might evict the pod, before looking at how much its queue uses."""
    cdef Pod* pod = &s.pods[index]
    cdef int32_t queue = -1
    cdef double created = 0
    if pod.state < LEAVING or pod.state == RESERVED:
        return False
    if pod.state == LEAVING and pod.preemptor == s.turn.gang:
        return True
    if (
        pod.gang == s.turn.gang
        or (pod.priority > s.gangs[s.turn.gang].priority and not s.preemption.prospects.reclaims)
    ):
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
    return s.preemption.prospects.reclaims and may_reclaim_from(s, queue, pod.priority)


cdef bint is_contested(State* s, int32_t column) noexcept nogil:
    cdef int32_t part, i, charge
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        charge = fit_of(s, part).charge
        if charge >= 0 and is_leaf(s, part):
            for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
                if s.quota_nodes[s.needs[i].index].column == column:
                    return True
    return False


cdef bint is_borrowed(State* s, int32_t charge, int32_t branch) noexcept nogil:
    """Whether a pod's queues, up to the branch, are over their share of something that the gang wants too."""
    cdef bint over = False
    cdef int32_t i
    cdef QuotaNode* quota_node
    for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
        quota_node = &s.quota_nodes[s.needs[i].index]
        if quota_node.guarantee and quota_node.used - s.needs[i].amount < quota_node.guarantee:
            return False
        if quota_node.deserved < 0 and states_a_share(s, charge):
            continue
        while quota_node.used > quota_node.deserved and quota_node.queue != branch:
            quota_node = &s.quota_nodes[quota_node.parent]
        over |= quota_node.used > quota_node.deserved and is_contested(s, quota_node.column)
    return over


cdef inline bint states_a_share(State* s, int32_t charge) noexcept nogil:
    cdef int32_t i
    for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
        if s.quota_nodes[s.needs[i].index].deserved >= 0:
            return True
    return False


cdef bint is_entitled(State* s, int32_t branch) noexcept nogil:
    """Whether some queue from the gang's own up to the branch holds it without borrowing. Call it under a pledge."""
    cdef int32_t queue = s.gangs[s.turn.gang].queue
    while not within_deserved(s, queue):
        if queue == branch or s.queues[queue].parent < 0:
            return False
        queue = s.queues[queue].parent
    return True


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
    allowed = is_entitled(s, ours)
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
    if not s.header.preemption or not gang.traits & MAY_PREEMPT or gang.queue < 0:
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
    cdef Queue* queue = &s.queues[s.gangs[s.turn.gang].queue]
    cdef bint entitled
    if queue.reclaim == NEVER:
        return False
    if queue.ordering == BY_FAIR_SHARE or queue.borrow_preempt_below >= s.header.lowest_priority:
        return True
    charge_reservations(s, -1, -1)
    pledge(s, 1)
    entitled = is_entitled(s, -1)
    pledge(s, -1)
    charge_reservations(s, -1, 1)
    return entitled


cdef inline bint same_prospects(State* s, bint reclaims) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef Gang* other = &s.gangs[max(0, s.preemption.prospects.gang)]
    if (
        s.preemption.prospects.gang < 0 or s.preemption.prospects.clock != s.header.clock
        or s.preemption.prospects.reclaims != reclaims
    ):
        return False
    return s.preemption.prospects.gang == s.turn.gang or (
        gang.queue == other.queue and gang.priority == other.priority and s.preemption.leaving_count == 0
        and s.parts[gang.root].have + s.parts[other.root].have == 0
        and (gang.queue < 0 or s.queues[gang.queue].preempt_within != LOWER_OR_NEWER)
    )


cdef inline void add_prospect(State* s, int32_t index) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef Need* need = &s.needs[s.requests[pod.request].first]
    cdef Part* root
    cdef int32_t i
    for i in range(s.requests[pod.request].count):
        s.preemption.potential[need[i].index * s.stride + pod.node] += need[i].amount
    if s.requests[pod.request].ask >= 0 and not s.requests[pod.request].gpus:
        s.preemption.potential[GPU * s.stride + pod.node] += s.asks[s.requests[pod.request].ask].cards
    s.preemption.prospects.pods += 1
    if pod.state == LEAVING:
        s.preemption.leaving[s.preemption.leaving_count] = index
        s.preemption.leaving_count += 1
        return
    s.preemption.prospects.unbounded |= pod.state == NOMINATED or s.requests[pod.request].ask >= 0
    s.preemption.prospects.lowest_priority = min(s.preemption.prospects.lowest_priority, pod.priority)
    s.preemption.prospects.most_thousandths = max(
        s.preemption.prospects.most_thousandths, s.requests[pod.request].thousandths
    )
    if pod.gang >= 0 and not s.preemption.prospects.any_surplus and not s.gangs[pod.gang].traits & INDEPENDENT:
        root = &s.parts[s.gangs[pod.gang].root]
        s.preemption.prospects.any_surplus = root.have > root.minimum


cdef bint survey_prospects(State* s) noexcept nogil:
    """Work out what would be free without every exposed pod. False if there is none, or they cannot help."""
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef int64_t lowest = s.header.lowest_priority
    cdef bint reclaims
    cdef int32_t pod
    if not s.header.preemption or not gang.traits & MAY_PREEMPT or lowest > NONE_FITS:
        return False
    reclaims = gang.queue >= 0 and could_reclaim(s)
    if not reclaims and not outranks(s, s.turn.gang, gang.queue, lowest, 1e300):
        return False
    if not same_prospects(s, reclaims):
        if not reclaims and s.preemption.screened != s.header.clock:
            # Once only: if more gangs ask while nothing changes, they share one survey.
            s.preemption.screened = s.header.clock
            if too_few_gpus_to_free(s):
                return False
        s.preemption.prospects = Prospects(s.header.clock, s.turn.gang, reclaims, False, False, 0, NONE_FITS, 0)
        s.preemption.leaving_count = 0
        memcpy(s.preemption.potential, s.free, s.resources * s.stride * sizeof(int64_t))
        for pod in range(s.pod_count):
            if is_exposed(s, pod):
                add_prospect(s, pod)
        drop_views(s, POTENTIAL)
    return s.preemption.prospects.pods > 0
