"""A gang that has waited long holds the room that frees up first. Others may borrow it if they leave in time."""

from libc.math cimport INFINITY, isnan
from libc.stdlib cimport qsort

from .attempt cimport attempt_well, would_fit
from .deadline cimport should_stop
from .eligibility cimport outranks
from .ledger cimport remove_pod, restore_pod
from .preemption_state cimport PodEnd
from .quota cimport short_quota
from .reclaim cimport could_reclaim_reserved
from .records cimport ASSUMED, GPU, LEAVING, NOMINATED, PROTECTED, REMOVED, RESERVED, Gang, Part, Pod
from .tree cimport leaf_of


cdef void add_reserver(State* s, int32_t gang) noexcept nogil:
    cdef int32_t i
    for i in range(s.preemption.reserver_count):
        if s.preemption.reservers[i] == gang:
            return
    s.preemption.reservers[s.preemption.reserver_count] = gang
    s.preemption.reserver_count += 1


cdef bint may_reserve(State* s, int32_t index) noexcept nogil:
    """Each queue has one reservation at a time, for the first of its gangs that has waited long enough."""
    cdef Gang* gang = &s.gangs[index]
    cdef Gang* other
    cdef int32_t i
    if not s.header.now - gang.waiting_since >= gang.reserve_after:
        return False
    for i in range(s.preemption.reserver_count):
        other = &s.gangs[s.preemption.reservers[i]]
        if other != gang and other.promised == RESERVED and other.queue == gang.queue:
            if other.priority >= gang.priority:
                return False
    return True


cdef inline bint is_in_reach(State* s, int32_t holder, int32_t pod) noexcept nogil:
    """Whether a gang can count on evicting the pod."""
    cdef int32_t queue = s.gangs[holder].queue
    if s.pods[pod].flags & PROTECTED or (queue >= 0 and s.queues[queue].preempt_spares_minimum):
        return False
    return outranks(s, holder, pod)


cdef bint leaves_in_time(State* s, int32_t index, int32_t holder) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef double start = s.gangs[holder].expected_start
    cdef int32_t pod
    if gang.priority > s.gangs[holder].priority or (start < INFINITY and s.header.now + gang.run_time <= start):
        return True
    for pod in range(s.parts[gang.root].first_pod, s.parts[gang.root].end_pod):
        if not is_in_reach(s, holder, pod):
            return False
    return not s.header.minimum_run_time or (start < INFINITY and s.header.now + s.header.minimum_run_time <= start)


cdef void open_one(State* s, int32_t holder) noexcept nogil:
    cdef Part* root = &s.parts[s.gangs[holder].root]
    cdef int32_t pod
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == RESERVED:
            remove_pod(s, pod)


cdef void open_reservations(State* s, int32_t gang) noexcept nogil:
    """Open the reservations that a gang may use."""
    cdef int32_t i
    for i in range(s.preemption.reserver_count):
        if s.preemption.reservers[i] != gang and leaves_in_time(s, gang, s.preemption.reservers[i]):
            open_one(s, s.preemption.reservers[i])


cdef void open_reclaimable(State* s) noexcept nogil:
    """Open the reservations that borrow the current gang's quota. It would otherwise evict others to pay for them."""
    cdef int32_t i
    for i in range(s.preemption.reserver_count):
        if could_reclaim_reserved(s, s.preemption.reservers[i]):
            open_one(s, s.preemption.reservers[i])


cdef void open_all(State* s) noexcept nogil:
    cdef int32_t i
    for i in range(s.preemption.reserver_count):
        open_one(s, s.preemption.reservers[i])


cdef void close_reservations(State* s) noexcept nogil:
    cdef Part* root
    cdef int32_t i, pod
    for i in range(s.preemption.reserver_count):
        root = &s.parts[s.gangs[s.preemption.reservers[i]].root]
        for pod in range(root.first_pod, root.end_pod):
            if s.pods[pod].state == REMOVED:
                restore_pod(s, pod)


cdef int32_t reserver_in_the_way(State* s) noexcept nogil:
    """The gang whose reservation keeps the current one from starting, or -1. Leaves reservations open."""
    cdef int32_t i
    for i in range(s.preemption.reserver_count):
        if s.preemption.reservers[i] != s.turn.gang and s.gangs[s.preemption.reservers[i]].promised == RESERVED:
            open_one(s, s.preemption.reservers[i])
            if short_quota(s) < 0 and would_fit(s, 0, s.header.search_limit // 32):
                return s.preemption.reservers[i]
    return -1


cdef double gone_by(State* s, int32_t index) noexcept nogil:
    """When the pod will have ended or can be evicted, whichever is first."""
    cdef Pod* pod = &s.pods[index]
    cdef double started = s.header.now if isnan(pod.started) else pod.started
    cdef double end = s.header.now if pod.state == LEAVING else started + pod.run_time
    if is_in_reach(s, s.turn.gang, index):
        end = min(end, started + s.header.minimum_run_time)
    return max(end, s.header.now)


cdef int earliest_first(const void* left, const void* right) noexcept nogil:
    # Among pods that state no end, those on the emptiest nodes are the likeliest to leave one free.
    cdef const PodEnd* a = <const PodEnd*>left
    cdef const PodEnd* b = <const PodEnd*>right
    if a.time != b.time:
        return -1 if a.time < b.time else 1
    if a.free_gpus != b.free_gpus:
        return -1 if a.free_gpus > b.free_gpus else 1
    return a.position - b.position if a.position != b.position else a.pod - b.pod


cdef int32_t list_by_end(State* s) noexcept nogil:
    cdef int32_t pod, node, size = 0
    for pod in range(s.pod_count):
        if (
            LEAVING <= s.pods[pod].state <= NOMINATED
            and (s.pods[pod].gang != s.turn.gang or s.pods[pod].state == LEAVING)
        ):
            node = s.pods[pod].node
            s.preemption.ends[size] = PodEnd(
                time=gone_by(s, pod), free_gpus=s.free[GPU * s.stride + node], position=leaf_of(s.turn.tree, node),
                pod=pod,
            )
            size += 1
    qsort(s.preemption.ends, size, sizeof(PodEnd), earliest_first)
    return size


cdef inline int32_t remove_first(State* s, int32_t removed, int32_t wanted) noexcept nogil:
    cdef int32_t i
    for i in range(removed, wanted):
        remove_pod(s, s.preemption.ends[i].pod)
    for i in range(wanted, removed):
        restore_pod(s, s.preemption.ends[i].pod)
    return wanted


cdef bint reserve(State* s) noexcept nogil:
    """Place the current gang as RESERVED where it first fits as pods end, and note when that is."""
    cdef int32_t size = list_by_end(s), low = 1, high = size, removed = 0
    cdef bint reserved
    while low < high and not should_stop(s, size):
        removed = remove_first(s, removed, (low + high) // 2)
        if short_quota(s) < 0 and would_fit(s, 0, s.header.search_limit // 32):
            high = removed
        else:
            low = removed + 1
    removed = remove_first(s, removed, high)
    s.turn.placing = RESERVED
    reserved = size > 0 and short_quota(s) < 0 and attempt_well(s)
    s.turn.placing = ASSUMED
    remove_first(s, removed, 0)
    if reserved:
        s.gangs[s.turn.gang].expected_start = s.preemption.ends[high - 1].time
    return reserved
