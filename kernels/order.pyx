"""Whose turn it is. Each queue offers its next gang, and siblings compete in a heap by priority and share."""

from .growth cimport growth_turn
from .parts cimport aim_at_minimum
from .quota cimport pledge, share_of
from .records cimport BY_BORROWING, BY_HEAD, BY_USE, Request
from .refusals cimport follows_kin, is_still_refused
from .state cimport Lane, fit_of, is_leaf, select_option
from .turn cimport GROWS, REFUSED, first_turn, is_let_in


cdef void clear_lanes(State* s) noexcept nogil:
    cdef int32_t lane
    s.live_lanes = 0
    for lane in range(s.queue_count + 2):
        s.lanes[lane] = Lane(0, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0)


cdef inline int32_t parent_lane(State* s, int32_t lane) noexcept nogil:
    if lane < s.queue_count and s.queues[lane].parent >= 0:
        return s.queues[lane].parent
    return s.queue_count + 1


cdef inline int32_t priority_at(State* s, int32_t turn) noexcept nogil:
    return s.gangs[s.waiting[turn]].priority


cdef inline bint is_growing(State* s, Lane* lane) noexcept nogil:
    """Growth comes after the last minimum of its priority."""
    return lane.growers >= 0 and (lane.next < 0 or priority_at(s, lane.next) < priority_at(s, lane.growers))


cdef double dominant_share(State* s, int32_t gang) noexcept nogil:
    cdef double gpus = 0, cpu = 0, memory = 0
    cdef double* capacity = s.header.capacity
    cdef Request* request
    cdef int32_t part
    select_option(s, gang, s.gangs[gang].option)
    for part in range(s.root, s.parts[s.root].end):
        if is_leaf(s, part):
            request = &s.requests[fit_of(s, part).request]
            gpus += <double>s.parts[part].have * request.thousandths / 1000
            cpu += <double>s.parts[part].have * request.cpu
            memory += <double>s.parts[part].have * request.memory
    return max(gpus / max(1.0, capacity[0]), cpu / max(1.0, capacity[1]), memory / max(1.0, capacity[2]))


cdef void take_growth_turn(State* s, int32_t index) noexcept nogil:
    cdef Lane* lane = &s.lanes[index]
    cdef bint by_share = index < s.queue_count and s.queues[index].drf
    cdef int32_t turn = lane.growers, before = -1, previous = -1, other = lane.growers
    cdef double share, least = 1e300
    while by_share and other >= 0:
        share = dominant_share(s, s.waiting[other])
        if share < least:
            turn, before, least = other, previous, share
        previous, other = other, s.links[other]
    if growth_turn(s, s.waiting[turn], by_share and (s.live_lanes > 1 or s.links[lane.growers] >= 0)):
        return
    if before < 0:
        lane.growers = s.links[turn]
    else:
        s.links[before] = s.links[turn]
    if lane.last_grower == turn:
        lane.last_grower = before


cdef inline void take_turn(State* s, int32_t index) noexcept nogil:
    cdef Lane* lane = &s.lanes[index]
    cdef int32_t turn = lane.next, gang, result = REFUSED
    cdef bint refused
    if is_growing(s, lane):
        take_growth_turn(s, index)
        return
    while True:
        gang, lane.next = s.waiting[turn], s.links[turn]
        refused = is_still_refused(s, gang) or (lane.blocker < 0 and follows_kin(s, gang))
        if not refused:
            if s.refusals[gang].clock:
                enlist(s, gang)  # it has been woken
            result = first_turn(s, gang, lane.blocker)
        if result == REFUSED and lane.blocker < 0 and index < s.queue_count and s.queues[index].strict:
            lane.blocker = gang
        if not refused or s.only_lane < 0 or lane.next < 0 or lane.growers >= 0:
            break
        turn = lane.next
    if result == GROWS:
        s.links[turn] = -1
        if lane.growers < 0:
            lane.growers = turn
        else:
            s.links[lane.last_grower] = turn
        lane.last_grower = turn


cdef double share_with_head(State* s, int32_t index) noexcept nogil:
    cdef int32_t ordering = s.queues[index].ordering if index < s.queue_count else BY_HEAD
    cdef int32_t gang = s.waiting[s.lanes[index].head]
    cdef double share
    if ordering == BY_HEAD or (not s.lanes[index].growing and is_let_in(s, &s.gangs[gang])):
        return 0
    if ordering == BY_USE:
        return share_of(s, index)
    select_option(s, gang, s.gangs[gang].option)
    aim_at_minimum(s)
    pledge(s, 1)
    share = share_of(s, index)
    pledge(s, -1)
    return share > 0 if ordering == BY_BORROWING else share


cdef bint refresh(State* s, int32_t index) noexcept nogil:
    """Work out the turn that a lane offers. False if it has none left."""
    cdef Lane* lane = &s.lanes[index]
    cdef Lane* best
    if lane.children:
        best = &s.lanes[s.lane_heaps[lane.heap]]
        lane.head, lane.growing, lane.priority = best.head, best.growing, best.priority
    elif lane.next >= 0 or lane.growers >= 0:
        lane.growing = is_growing(s, lane)
        lane.head = lane.growers if lane.growing else lane.next
        lane.priority = priority_at(s, lane.head)
    else:
        return False
    lane.share = share_with_head(s, index)
    return True


cdef inline bint goes_before(State* s, int32_t left, int32_t right) noexcept nogil:
    cdef Lane* a = &s.lanes[left]
    cdef Lane* b = &s.lanes[right]
    if left < s.queue_count and right < s.queue_count and s.queues[left].priority != s.queues[right].priority:
        return s.queues[left].priority > s.queues[right].priority
    if a.share != b.share:
        return a.share < b.share
    if a.priority != b.priority:
        return a.priority > b.priority
    return a.growing < b.growing if a.growing != b.growing else a.head < b.head


cdef void sift_down(State* s, Lane* lane, int32_t at) noexcept nogil:
    cdef int32_t* heap = &s.lane_heaps[lane.heap]
    cdef int32_t child = 2 * at + 1
    while child < lane.children:
        if child + 1 < lane.children and goes_before(s, heap[child + 1], heap[child]):
            child += 1
        if not goes_before(s, heap[child], heap[at]):
            return
        heap[at], heap[child] = heap[child], heap[at]
        at, child = child, 2 * child + 1


cdef void enrol(State* s, bint filling) noexcept nogil:
    """Count each lane's children that have gangs under them, and on the second pass list them."""
    cdef int32_t leaf, lane, root = s.queue_count + 1
    cdef Lane* parent
    for leaf in range(root):
        lane = leaf if s.lanes[leaf].next >= 0 else root
        while lane != root:
            parent = &s.lanes[parent_lane(s, lane)]
            if filling:
                s.lane_heaps[parent.heap + parent.children] = lane
            parent.children += 1
            lane = parent_lane(s, lane) if parent.children == 1 else root


cdef void build_heaps(State* s, int32_t index) noexcept nogil:
    cdef Lane* lane = &s.lanes[index]
    cdef int32_t at
    for at in range(lane.children):
        build_heaps(s, s.lane_heaps[lane.heap + at])
    for at in range(lane.children // 2 - 1, -1, -1):
        sift_down(s, lane, at)
    refresh(s, index)


cdef bint advance(State* s, int32_t index) noexcept nogil:
    """Take the turn that a lane offers. False if that was its last."""
    cdef Lane* lane = &s.lanes[index]
    if not lane.children:
        take_turn(s, index)
    else:
        if not advance(s, s.lane_heaps[lane.heap]):
            lane.children -= 1
            s.lane_heaps[lane.heap] = s.lane_heaps[lane.heap + lane.children]
        sift_down(s, lane, 0)
    return refresh(s, index)


cdef void build_order(State* s) noexcept nogil:
    """Arrange the lanes to compete, which is needed only if things can happen in several."""
    cdef int32_t lane, used = 0, root = s.queue_count + 1
    enrol(s, False)
    for lane in range(root + 1):
        s.lanes[lane].heap, used = used, used + s.lanes[lane].children
        s.lanes[lane].children = 0
    enrol(s, True)
    build_heaps(s, root)


cdef bint has_turns(State* s) noexcept nogil:
    if s.only_lane >= 0:
        return s.lanes[s.only_lane].next >= 0 or s.lanes[s.only_lane].growers >= 0
    return s.lanes[s.queue_count + 1].children > 0


cdef void next_turn(State* s) noexcept nogil:
    if s.only_lane >= 0:
        take_turn(s, s.only_lane)
    else:
        advance(s, s.queue_count + 1)
