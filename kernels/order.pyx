"""Whose turn it is. Each queue offers its next gang, and siblings compete in a heap by priority and share."""

from .growth cimport growth_turn
from .order_state cimport QueueCursor
from .parts cimport aim_at_minimum
from .prefetch cimport prefetch
from .quota cimport pledge, share_of
from .records cimport BY_BORROWING, BY_HEAD, BY_USE, Gang, Request
from .state cimport fit_of, is_leaf, select_option
from .turn cimport GROWS, REFUSED, first_turn, is_let_in
from .unschedulable cimport is_still_unschedulable, refuse_as_its_class


cdef void clear_cursors(State* s) noexcept nogil:
    cdef int32_t cursor
    s.order.active_queues = 0
    for cursor in range(s.queue_count + 2):
        s.order.cursors[cursor] = QueueCursor(
            share=0, next=-1, last=-1, growers=-1, last_grower=-1, blocker=-1, head=-1, growing=False, priority=0,
            heap=0, children=0,
        )


cdef inline int32_t parent_cursor(State* s, int32_t cursor) noexcept nogil:
    if cursor < s.queue_count and s.queues[cursor].parent >= 0:
        return s.queues[cursor].parent
    return s.queue_count + 1


cdef inline int32_t priority_at(State* s, int32_t turn) noexcept nogil:
    return s.gangs[s.order.waiting[turn]].priority


cdef inline bint is_growing(State* s, QueueCursor* cursor) noexcept nogil:
    """Growth comes after the last minimum of its priority."""
    return cursor.growers >= 0 and (cursor.next < 0 or priority_at(s, cursor.next) < priority_at(s, cursor.growers))


cdef double dominant_share(State* s, int32_t gang) noexcept nogil:
    cdef double gpus = 0, cpu = 0, memory = 0
    cdef double* capacity = s.header.capacity
    cdef Request* request
    cdef int32_t part
    select_option(s, gang, s.gangs[gang].option)
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part):
            request = &s.requests[fit_of(s, part).request]
            gpus += <double>s.parts[part].have * request.thousandths / 1000
            cpu += <double>s.parts[part].have * request.cpu
            memory += <double>s.parts[part].have * request.memory
    return max(gpus / max(1.0, capacity[0]), cpu / max(1.0, capacity[1]), memory / max(1.0, capacity[2]))


cdef void take_growth_turn(State* s, int32_t index) noexcept nogil:
    cdef QueueCursor* cursor = &s.order.cursors[index]
    cdef bint by_share = index < s.queue_count and s.queues[index].drf
    cdef int32_t turn = cursor.growers, before = -1, previous = -1, other = cursor.growers
    cdef double share, least = 1e300
    while by_share and other >= 0:
        share = dominant_share(s, s.order.waiting[other])
        if share < least:
            turn, before, least = other, previous, share
        previous, other = other, s.order.links[other]
    cdef bint has_rivals = s.order.active_queues > 1 or s.order.links[cursor.growers] >= 0
    if growth_turn(s, s.order.waiting[turn], by_share and has_rivals):
        return
    if before < 0:
        cursor.growers = s.order.links[turn]
    else:
        s.order.links[before] = s.order.links[turn]
    if cursor.last_grower == turn:
        cursor.last_grower = before


cdef inline void prefetch_gangs(State* s, int32_t turn) noexcept nogil:
    """Records do not lie in waiting order. Fetch a later gang's, and the root part of a nearer one."""
    cdef Gang* gang
    if turn + 4 < s.order.waiting_count:
        gang = &s.gangs[s.order.waiting[turn + 4]]
        prefetch(gang)
        prefetch(&gang.waiting_since)
        prefetch(&s.outcomes[s.order.waiting[turn + 4]])
        prefetch(&s.unschedulable[s.order.waiting[turn + 4]])
        gang = &s.gangs[s.order.waiting[turn + 2]]
        prefetch(&s.parts[gang.root])
        prefetch(&s.parts[gang.root].waiting)


cdef inline void take_turn(State* s, int32_t index) noexcept nogil:
    cdef QueueCursor* cursor = &s.order.cursors[index]
    cdef int32_t turn = cursor.next, gang, result = REFUSED
    cdef bint refused
    if is_growing(s, cursor):
        take_growth_turn(s, index)
        return
    while True:
        gang = s.order.waiting[turn]
        cursor.next = s.order.links[turn]
        refused = is_still_unschedulable(s, gang) or (cursor.blocker < 0 and refuse_as_its_class(s, gang))
        if not refused:
            prefetch_gangs(s, turn)
            if s.unschedulable[gang].clock:
                enlist(s, gang)  # it has been woken
            result = first_turn(s, gang, cursor.blocker)
        if result == REFUSED and cursor.blocker < 0 and index < s.queue_count and s.queues[index].strict:
            cursor.blocker = gang
        if not refused or s.order.only_queue < 0 or cursor.next < 0 or cursor.growers >= 0:
            break
        turn = cursor.next
    if result == GROWS:
        s.order.links[turn] = -1
        if cursor.growers < 0:
            cursor.growers = turn
        else:
            s.order.links[cursor.last_grower] = turn
        cursor.last_grower = turn


cdef double share_with_head(State* s, int32_t index) noexcept nogil:
    cdef int32_t ordering = s.queues[index].ordering if index < s.queue_count else BY_HEAD
    cdef int32_t gang = s.order.waiting[s.order.cursors[index].head]
    cdef double share
    if ordering == BY_HEAD or (not s.order.cursors[index].growing and is_let_in(s, &s.gangs[gang])):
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
    """Work out the turn that a queue offers. False if it has none left."""
    cdef QueueCursor* cursor = &s.order.cursors[index]
    cdef QueueCursor* best
    if cursor.children:
        best = &s.order.cursors[s.order.heaps[cursor.heap]]
        cursor.head, cursor.growing, cursor.priority = best.head, best.growing, best.priority
    elif cursor.next >= 0 or cursor.growers >= 0:
        cursor.growing = is_growing(s, cursor)
        cursor.head = cursor.growers if cursor.growing else cursor.next
        cursor.priority = priority_at(s, cursor.head)
    else:
        return False
    cursor.share = share_with_head(s, index)
    return True


cdef inline bint goes_before(State* s, int32_t left, int32_t right) noexcept nogil:
    cdef QueueCursor* a = &s.order.cursors[left]
    cdef QueueCursor* b = &s.order.cursors[right]
    if left < s.queue_count and right < s.queue_count and s.queues[left].priority != s.queues[right].priority:
        return s.queues[left].priority > s.queues[right].priority
    if a.share != b.share:
        return a.share < b.share
    if a.priority != b.priority:
        return a.priority > b.priority
    return a.growing < b.growing if a.growing != b.growing else a.head < b.head


cdef void sift_down(State* s, QueueCursor* cursor, int32_t at) noexcept nogil:
    cdef int32_t* heap = &s.order.heaps[cursor.heap]
    cdef int32_t child = 2 * at + 1
    while child < cursor.children:
        if child + 1 < cursor.children and goes_before(s, heap[child + 1], heap[child]):
            child += 1
        if not goes_before(s, heap[child], heap[at]):
            return
        heap[at], heap[child] = heap[child], heap[at]
        at, child = child, 2 * child + 1


cdef void enrol(State* s, bint filling) noexcept nogil:
    """Count each queue's children that have gangs under them, and on the second pass list them."""
    cdef int32_t leaf, cursor, root = s.queue_count + 1
    cdef QueueCursor* parent
    for leaf in range(root):
        cursor = leaf if s.order.cursors[leaf].next >= 0 else root
        while cursor != root:
            parent = &s.order.cursors[parent_cursor(s, cursor)]
            if filling:
                s.order.heaps[parent.heap + parent.children] = cursor
            parent.children += 1
            cursor = parent_cursor(s, cursor) if parent.children == 1 else root


cdef void build_heaps(State* s, int32_t index) noexcept nogil:
    cdef QueueCursor* cursor = &s.order.cursors[index]
    cdef int32_t at
    for at in range(cursor.children):
        build_heaps(s, s.order.heaps[cursor.heap + at])
    for at in range(cursor.children // 2 - 1, -1, -1):
        sift_down(s, cursor, at)
    refresh(s, index)


cdef bint advance(State* s, int32_t index) noexcept nogil:
    """Take the turn that a queue offers. False if that was its last."""
    cdef QueueCursor* cursor = &s.order.cursors[index]
    if not cursor.children:
        take_turn(s, index)
    else:
        if not advance(s, s.order.heaps[cursor.heap]):
            cursor.children -= 1
            s.order.heaps[cursor.heap] = s.order.heaps[cursor.heap + cursor.children]
        sift_down(s, cursor, 0)
    return refresh(s, index)


cdef void build_order(State* s) noexcept nogil:
    """Arrange the queues to compete, which is needed only if things can happen in several."""
    cdef int32_t cursor, used = 0, root = s.queue_count + 1
    enrol(s, False)
    for cursor in range(root + 1):
        s.order.cursors[cursor].heap = used
        used += s.order.cursors[cursor].children
        s.order.cursors[cursor].children = 0
    enrol(s, True)
    build_heaps(s, root)


cdef bint has_turns(State* s) noexcept nogil:
    if s.order.only_queue >= 0:
        return s.order.cursors[s.order.only_queue].next >= 0 or s.order.cursors[s.order.only_queue].growers >= 0
    return s.order.cursors[s.queue_count + 1].children > 0


cdef void next_turn(State* s) noexcept nogil:
    if s.order.only_queue >= 0:
        take_turn(s, s.order.only_queue)
    else:
        advance(s, s.queue_count + 1)
