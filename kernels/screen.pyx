"""Refuses hopeless preemption before any search, from the quota and the GPUs that victims could give back."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .counting cimport sum_over_tree
from .eligibility cimport is_borrower, is_candidate, might_evict_from, queue_of, victim_priority
from .held_quota cimport holds_quota, pause_held
from .leavers cimport charge_leavers
from .parts cimport is_needed, main_leaf, pods_needed
from .pod_index cimport first_bucket, first_leaver, next_in_bucket
from .preemption_state cimport NO_BUCKET, SEARCHED, TOO_FEW_GPUS, TOO_LITTLE_QUOTA, Bucket, IndexEntry
from .quota cimport short_quota, use_quota
from .reclaim cimport begin_judging, end_judging, find_borrowers, order_of, order_queues, weigh_entitlement
from .records cimport GPU, LEAVING, NEVER, Fit, Need, Pod
from .state cimport NONE_FITS, fit_of, required_level
from .survey cimport is_surveyed_candidate
from .tree cimport Range, below, node_of
from .vector cimport largest, limit_counts, start_counts
from .victim_groups cimport is_under_ceiling, priority_ceiling
from .view_state cimport EMPTY
from .views cimport plain_counts

# The pods that the gang might evict, and the quota that has been refunded for them so far.
cdef struct Tally:
    int32_t* pods
    int32_t pod_count
    int32_t refunded_pods
    Need* refunds
    int32_t refund_count


cdef bint has_too_few_nodes(State* s) noexcept nogil:
    """Whether the gang's main pods would not fit the nodes of the selected option even if those were empty."""
    cdef int32_t leaf = main_leaf(s, s.turn.root)
    cdef Fit* fit = fit_of(s, leaf)
    cdef int32_t request = s.requests[fit.request].gpu_only_request  # many shapes share its view
    return is_needed(s, leaf) and plain_counts(s, EMPTY, fit.base_mask, request)[0] < pods_needed(s, leaf)


cdef inline void add_pod(Tally* tally, int32_t pod) noexcept nogil:
    tally.pods[tally.pod_count] = pod
    tally.pod_count += 1


cdef void add_leavers(State* s, Tally* tally) noexcept nogil:
    cdef int32_t pod = first_leaver(s)
    while pod >= 0:
        if is_candidate(s, pod):
            add_pod(tally, pod)
        pod = next_in_bucket(s, pod)


cdef void add_queue(State* s, Tally* tally, int32_t queue) noexcept nogil:
    cdef int32_t pod, at = first_bucket(s, queue)
    cdef Bucket* bucket
    while at != NO_BUCKET:
        bucket = &s.preemption.index.buckets[at]
        pod = bucket.first_pod if might_evict_from(s, queue, bucket.priority) else -1
        while pod >= 0:
            add_pod(tally, pod)
            pod = next_in_bucket(s, pod)
        at = bucket.next_of_queue


cdef void pause_holders(State* s, Tally* tally, int32_t first, int32_t end, int32_t change) noexcept nogil:
    """An evicted gang also gives back the quota that it holds beyond its pods."""
    cdef int32_t i
    cdef Pod* pod
    for i in range(first, end):
        pod = &s.pods[tally.pods[i]]
        if pod.state != LEAVING and holds_quota(s, pod.gang):
            pause_held(s, pod.gang, change)


cdef void refund(State* s, Tally* tally) noexcept nogil:
    """Refund the pods that were added since the last call. A gang's pods are neighbours, and go in one step."""
    cdef int32_t i, charge, first = tally.refund_count
    for i in range(tally.refunded_pods, tally.pod_count):
        charge = s.preemption.index.entries[tally.pods[i]].charge
        if tally.refund_count > first and tally.refunds[tally.refund_count - 1].index == charge:
            tally.refunds[tally.refund_count - 1].amount += 1
        elif charge >= 0:
            tally.refunds[tally.refund_count] = Need(amount=1, index=charge, claim=0)
            tally.refund_count += 1
    pause_holders(s, tally, tally.refunded_pods, tally.pod_count, 1)
    tally.refunded_pods = tally.pod_count
    for i in range(first, tally.refund_count):
        use_quota(s, tally.refunds[i].index, -tally.refunds[i].amount)


cdef void take_back_refunds(State* s, Tally* tally) noexcept nogil:
    cdef int32_t i
    for i in range(tally.refund_count):
        use_quota(s, tally.refunds[i].index, tally.refunds[i].amount)
    pause_holders(s, tally, 0, tally.refunded_pods, -1)
    tally.refunded_pods = tally.refund_count = 0


cdef bint weigh_queues(State* s, Tally* tally) noexcept nogil:
    """Find out what a gang in a queue may claim. The tally has its own queue's pods. False if it may evict nobody."""
    charge_leavers(s, -1)
    begin_judging(s)
    cdef bint may_evict = weigh_entitlement(s)
    if may_evict and s.queues[s.gangs[s.turn.gang].queue].reclaim != NEVER:
        refund(s, tally)  # evictions in its own queue may be what entitles the gang
        find_borrowers(s)
        take_back_refunds(s, tally)
        order_queues(s)
    end_judging(s)
    charge_leavers(s, 1)
    return may_evict


cdef bint lacks_gpus(State* s, Tally* tally) noexcept nogil:
    """Whether the gang's main pods would lack GPUs in every domain of their required level."""
    cdef int32_t leaf = main_leaf(s, s.turn.root), need = pods_needed(s, leaf), i
    cdef Fit* fit = fit_of(s, leaf)
    cdef int64_t each = s.requests[fit.request].gpus
    cdef int64_t* gpus = s.scratch.sums
    cdef IndexEntry* entry
    cdef Range span
    if not each or not is_needed(s, leaf):
        return False
    memcpy(gpus, &s.free[GPU * s.stride], s.nodes * sizeof(int64_t))
    for i in range(tally.pod_count):
        entry = &s.preemption.index.entries[tally.pods[i]]
        gpus[entry.node] += entry.gpus
    start_counts(s.scratch.node_counts, &s.masks[fit.mask * s.stride], s.node_limit, s.nodes)
    limit_counts(s.scratch.node_counts, gpus, each, s.nodes)
    sum_over_tree(s.turn.tree, s.scratch.narrowed, s.scratch.node_counts, s.nodes)
    span = below(s.turn.tree, 0, max(required_level(s, s.turn.root), required_level(s, leaf)))
    return largest(&s.scratch.narrowed[span.first], span.end - span.first) < need


cdef int32_t screen_cluster(State* s) noexcept nogil:
    """What the gang would lack even if every pod that it might evict were gone, or SEARCHED if a search is worth it."""
    cdef Tally tally = Tally(
        pods=s.preemption.candidates, pod_count=0, refunded_pods=0, refunds=s.preemption.refunds, refund_count=0
    )
    cdef int32_t queue, own = s.gangs[s.turn.gang].queue
    cdef bint lacks_quota = short_quota(s) >= 0
    if own < 0:
        for queue in range(-1, s.queue_count):
            add_queue(s, &tally, queue)
    else:
        add_queue(s, &tally, own)
        if not weigh_queues(s, &tally):
            return TOO_LITTLE_QUOTA
        add_queue(s, &tally, -1)
    for queue in range(s.queue_count if s.preemption.entitlement.borrowers else 0):
        if is_borrower(s, queue):
            add_queue(s, &tally, queue)
    add_leavers(s, &tally)
    if lacks_quota:
        refund(s, &tally)
        lacks_quota = short_quota(s) >= 0
        take_back_refunds(s, &tally)
    if lacks_quota:
        return TOO_LITTLE_QUOTA
    return TOO_FEW_GPUS if lacks_gpus(s, &tally) else SEARCHED


cdef inline int64_t gpus_below(State* s, int32_t node, Ceiling ceiling) noexcept nogil:
    """At most what the node's candidates under the ceiling hold, together with the pods that are leaving."""
    cdef int64_t gpus = 0
    cdef int32_t pod = s.first_pod[node]
    if s.preemption.survey.lowest_on_node[node] >= min(priority_ceiling(ceiling), NONE_FITS):
        return s.preemption.index.leaving_gpus[node]
    while pod >= 0:
        if s.pods[pod].state == LEAVING or (
            is_surveyed_candidate(s, pod)
            and is_under_ceiling(order_of(s, queue_of(s, pod)), victim_priority(s, &s.pods[pod]), ceiling)
        ):
            gpus += s.preemption.index.entries[pod].gpus
        pod = s.pods[pod].next
    return gpus


cdef bint screen_domain(State* s, int32_t domain, Ceiling ceiling) noexcept nogil:
    """Whether evictions under the ceiling could free enough GPUs in a domain for the gang's main pods."""
    cdef int32_t leaf = main_leaf(s, s.turn.root), at, node
    cdef Fit* fit = fit_of(s, leaf)
    cdef int64_t lacking = pods_needed(s, leaf), each = s.requests[fit.request].gpus
    cdef Range leaves = below(s.turn.tree, domain, s.turn.tree.depth)
    if not each or not is_needed(s, leaf):
        return True
    for at in range(leaves.first, leaves.end):
        node = node_of(s.turn.tree, at)
        if s.masks[fit.mask * s.stride + node]:
            lacking -= max(0, s.free[GPU * s.stride + node] + gpus_below(s, node, ceiling)) // each
        if lacking <= 0:
            return True
    return False
