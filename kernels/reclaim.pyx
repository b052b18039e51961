"""The part of the policy on evictions that depends on how much each queue uses: `lending.pyx` or `shares.pyx` has it.

Use is judged as it will be: with the gang, and without the pods that are leaving. A reservation is not use. If it
were, two queues that both reserve would evict each other for ever.
"""

from libc.math cimport INFINITY

from . cimport lending, shares
from .eligibility cimport may_preempt, may_reclaim_from, queue_of
from .pod_index cimport first_bucket
from .preemption_state cimport NO_BUCKET, Entitlement, VictimQueue
from .queue_tree cimport branch_apart, is_under
from .quota cimport pledge, share_of, use_quota
from .records cimport NEVER, PROTECTED, RESERVED, Gang, Pod


cdef inline bint lends(State* s) noexcept nogil:
    return s.queues[s.gangs[s.turn.gang].queue].lends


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


cdef void begin_judging(State* s) noexcept nogil:
    """Let quota show use as it will be. The caller has refunded the pods that are leaving."""
    pledge(s, 1)
    charge_reservations(s, -1, -1)


cdef void end_judging(State* s) noexcept nogil:
    charge_reservations(s, -1, 1)
    pledge(s, -1)


cdef bint weigh_entitlement(State* s) noexcept nogil:
    """Note what a gang in a queue may claim before anybody is evicted, while judging. False if it may evict nobody."""
    if not lends(s):
        s.preemption.entitlement.claimant = shares.claimant(s, -1)
        return True
    charge_reservations(s, -1, 1)
    lending.note_contested(s)
    cdef bint may_evict = lending.may_evict_for_quota(s)
    charge_reservations(s, -1, -1)
    lending.note_entitlement(s)
    return may_evict


cdef inline bint might_reclaim_now(State* s, int32_t claimant, int32_t queue) noexcept nogil:
    if queue == s.gangs[s.turn.gang].queue or first_bucket(s, queue) == NO_BUCKET:
        return False
    if lends(s):
        return s.queues[queue].lends and lending.might_reclaim_now(s, claimant, queue)
    return shares.might_reclaim_now(s, claimant, queue)


cdef void find_borrowers(State* s) noexcept nogil:
    """Mark the queues that the gang might reclaim from. Call it while judging, with its own candidates refunded."""
    cdef Entitlement* entitlement = &s.preemption.entitlement
    cdef int32_t queue, own = s.gangs[s.turn.gang].queue
    cdef int32_t claimant = lending.lowest_claimant(s) if lends(s) else shares.claimant(s, -1)
    cdef VictimQueue* source
    cdef bint is_borrower
    s.preemption.reclaims = claimant >= 0 and s.queues[claimant].parent >= 0
    for queue in range(s.queue_count if s.preemption.reclaims else 0):
        source = &s.preemption.queues[queue]
        is_borrower = might_reclaim_now(s, claimant, queue)
        entitlement.borrowers_version += is_borrower != source.is_borrower
        entitlement.borrowers += is_borrower
        source.is_borrower = is_borrower
        source.order = 0
        if is_borrower:
            source.ours, source.theirs = branch_apart(s, own, queue), branch_apart(s, queue, own)


cdef void order_queues(State* s) noexcept nogil:
    """Give the gang's own queue and the borrowers their order, from 0. Call it while judging."""
    cdef int32_t queue, own = s.gangs[s.turn.gang].queue
    cdef VictimQueue* queues = s.preemption.queues
    cdef double first = INFINITY
    if not s.preemption.entitlement.borrowers:
        return
    for queue in range(s.queue_count):
        if queue == own or queues[queue].is_borrower:
            queues[queue].order = lending.order_of(s, queue) if lends(s) else shares.order_of(s, queue)
            first = min(first, queues[queue].order)
    for queue in range(s.queue_count):
        queues[queue].order -= first


cdef inline bint has_better_claim(State* s, Pod* pod, int32_t ours, int32_t theirs) noexcept nogil:
    if pod.charge < 0:
        return False
    return lending.has_better_claim(s, pod, ours, theirs) if lends(s) else shares.has_better_claim(s, pod, ours, theirs)


cdef bint may_take_now(State* s, int32_t pod) noexcept nogil:
    """Whether a borrower's pod may go after the victims so far. Call it while judging."""
    cdef VictimQueue* source = &s.preemption.queues[queue_of(s, pod)]
    return has_better_claim(s, &s.pods[pod], source.ours, source.theirs)


cdef bint could_reclaim_reserved(State* s, int32_t holder) noexcept nogil:
    """Whether the current gang could take its quota back from the holder as soon as that had started."""
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef Gang* other = &s.gangs[holder]
    cdef int32_t pod = s.parts[other.root].first_pod, end = s.parts[other.root].end_pod, ours, theirs
    cdef bint allowed
    if not may_preempt(s, gang) or gang.queue < 0:
        return False
    if s.queues[gang.queue].reclaim == NEVER or not may_reclaim_from(s, other.queue, other.priority):
        return False
    while pod < end and s.pods[pod].state != RESERVED:
        pod += 1
    if pod == end or s.pods[pod].flags & PROTECTED or s.queues[gang.queue].reclaim_spares_minimum:
        return False
    ours, theirs = branch_apart(s, gang.queue, other.queue), branch_apart(s, other.queue, gang.queue)
    charge_reservations(s, ours, -1)
    pledge(s, 1)
    if lends(s):
        lending.note_contested(s)
        lending.note_entitlement(s)
    allowed = has_better_claim(s, &s.pods[pod], ours, theirs)
    if allowed and lends(s) and s.preemption.entitlement.by_share:
        allowed = lending.is_lower_share(share_of(s, ours), share_of(s, theirs))
    pledge(s, -1)
    charge_reservations(s, ours, 1)
    return allowed
