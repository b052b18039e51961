"""A gang that has waited long holds the room that frees up first. Others may borrow it if they leave in time."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t

from .attempt cimport attempt_well, would_fit
from .deadline cimport should_stop
from .eligibility cimport outranks
from .ledger cimport remove_pod, restore_pod
from .preemption_state cimport PodEnd
from .quota cimport short_quota
from .reclaim cimport could_reclaim_reserved
from .records cimport ASSUMED, GPU, HAS_RULES, LEAVING, NOMINATED, PROTECTED, REMOVED, RESERVED, TIED, Gang, Part, Pod
from .state cimport fit_of, is_leaf, mix
from .tree cimport leaf_of

cdef enum:
    REVIEWED_PODS = 1 << 16
    # Each reservation keeps nodes idle, and adds to the turn of every other gang.
    MOST_UNNAMED = 8

# Pods in the order of their ends: a heap, and behind it those that have been taken from it, the earliest last.
cdef struct Ends:
    PodEnd* items
    int32_t size
    int32_t unsorted
    int32_t removed


cdef void add_reserver(State* s, int32_t gang) noexcept nogil:
    cdef int32_t i
    for i in range(s.preemption.reserver_count):
        if s.preemption.reservers[i] == gang:
            return
    s.preemption.reservers[s.preemption.reserver_count] = gang
    s.preemption.reserver_count += 1


cdef inline bint is_unnamed(State* s, Gang* gang) noexcept nogil:
    """Whether only `*` lets it reserve."""
    return not s.header.now - gang.waiting_since >= gang.reserve_quota_after


cdef bint may_reserve(State* s, int32_t index, bint lacks_quota) noexcept nogil:
    """Each queue has one reservation at a time, for the first of its gangs that has waited long enough."""
    cdef Gang* gang = &s.gangs[index]
    cdef Gang* other
    cdef int32_t i, unnamed = 0
    if not s.header.now - gang.waiting_since >= (gang.reserve_quota_after if lacks_quota else gang.reserve_after):
        return False
    for i in range(s.preemption.reserver_count):
        other = &s.gangs[s.preemption.reservers[i]]
        if other != gang and other.promised == RESERVED and other.priority >= gang.priority:
            if other.queue == gang.queue:
                return False
            unnamed += is_unnamed(s, other)
    return unnamed < MOST_UNNAMED or not is_unnamed(s, gang)


cdef bint is_due_for_review(State* s, int32_t index) noexcept nogil:
    """Choosing a reservation's nodes reads every pod, so in a large cluster the holders take turns over the cycles."""
    cdef int64_t interval = 1 + <int64_t>s.preemption.reserver_count * s.pod_count // REVIEWED_PODS
    return (index + <int64_t>s.header.cycle) % interval == 0


cdef uint64_t reserved_nodes(State* s) noexcept nogil:
    """A digest of what the current gang has reserved."""
    cdef uint64_t digest = 0
    cdef int32_t pod
    for pod in range(s.parts[s.turn.root].first_pod, s.parts[s.turn.root].end_pod):
        if s.pods[pod].state == RESERVED:
            digest += mix(mix(s.pods[pod].node, s.pods[pod].cards), mix(s.pods[pod].charge, s.pods[pod].request))
    return digest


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


cdef inline bint ends_before(const PodEnd* a, const PodEnd* b) noexcept nogil:
    # Among pods that state no end, those on the emptiest nodes are the likeliest to leave one free.
    if a.time != b.time:
        return a.time < b.time
    if a.free_gpus != b.free_gpus:
        return a.free_gpus > b.free_gpus
    return a.position < b.position if a.position != b.position else a.pod < b.pod


cdef void sift_down(PodEnd* heap, int32_t size, int32_t at) noexcept nogil:
    cdef int32_t child = 2 * at + 1
    while child < size:
        child += child + 1 < size and ends_before(&heap[child + 1], &heap[child])
        if not ends_before(&heap[child], &heap[at]):
            return
        heap[at], heap[child] = heap[child], heap[at]
        at, child = child, 2 * child + 1


cdef inline bint could_help(State* s, Pod* pod) noexcept nogil:
    """Whether its end could give the current gang room or quota. A daemon with no run time has no end."""
    if pod.flags & TIED and pod.state != LEAVING and pod.run_time == INFINITY and pod.charge < 0:
        return is_in_reach(s, s.turn.gang, pod - s.pods)
    if pod.charge >= 0 or s.gangs[s.turn.gang].traits & HAS_RULES or not is_leaf(s, s.turn.root):
        return True
    return s.masks[fit_of(s, s.turn.root).base_mask * s.stride + pod.node]


cdef Ends list_by_end(State* s) noexcept nogil:
    cdef int32_t pod, node, size = 0
    for pod in range(s.pod_count):
        if (
            LEAVING <= s.pods[pod].state <= NOMINATED
            and (s.pods[pod].gang != s.turn.gang or s.pods[pod].state == LEAVING)
            and could_help(s, &s.pods[pod])
        ):
            node = s.pods[pod].node
            s.preemption.ends[size] = PodEnd(
                time=gone_by(s, pod), free_gpus=s.free[GPU * s.stride + node], position=leaf_of(s.turn.tree, node),
                pod=pod,
            )
            size += 1
    for pod in range(size // 2 - 1, -1, -1):
        sift_down(s.preemption.ends, size, pod)
    return Ends(s.preemption.ends, size, size, 0)


cdef inline PodEnd* nth(Ends* ends, int32_t place) noexcept nogil:
    """Most reservations need only the first few, so they are sorted on demand."""
    while ends.size - ends.unsorted <= place:
        ends.unsorted -= 1
        ends.items[0], ends.items[ends.unsorted] = ends.items[ends.unsorted], ends.items[0]
        sift_down(ends.items, ends.unsorted, 0)
    return &ends.items[ends.size - 1 - place]


cdef void remove_first(State* s, Ends* ends, int32_t wanted) noexcept nogil:
    cdef int32_t i
    for i in range(ends.removed, wanted):
        remove_pod(s, nth(ends, i).pod)
    for i in range(wanted, ends.removed):
        restore_pod(s, nth(ends, i).pod)
    ends.removed = wanted


cdef bint reserve(State* s) noexcept nogil:
    """Place the current gang as RESERVED where it first fits as pods end, and note when that is."""
    cdef Ends ends = list_by_end(s)
    cdef int32_t low = 1, high = ends.size
    cdef bint reserved
    while low < high and not should_stop(s, ends.size):
        remove_first(s, &ends, min((low + high) // 2, 2 * low + 64))
        if short_quota(s) < 0 and would_fit(s, 0, s.header.search_limit // 32):
            high = ends.removed
        else:
            low = ends.removed + 1
    remove_first(s, &ends, high)
    s.turn.placing = RESERVED
    reserved = ends.size > 0 and short_quota(s) < 0 and attempt_well(s)
    s.turn.placing = ASSUMED
    remove_first(s, &ends, 0)
    if reserved:
        s.gangs[s.turn.gang].expected_start = nth(&ends, high - 1).time
    return reserved
