"""A gang that may use one node only, as a DaemonSet's pod does, asks those that this cycle put there to go elsewhere.

Nothing is bound before the cycle ends, so such a move costs nobody any work. A gang moves only to a layout as good.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memchr

from .attempt cimport attempt_well, would_fit
from .flavors cimport is_admissible, options_of, settle
from .ledger cimport invalidate_all, move, remove_pod, restore_pod, take, undo
from .parts cimport aim_at_minimum
from .records cimport ASSUMED, ORDER_MATTERS, UNANNOUNCED, WAITING, Gang, Part, Pod
from .reserve cimport close_reservations, open_reclaimable, open_reservations
from .rules cimport next_avoided_weight
from .search cimport layout_cost
from .state cimport fit_of, is_leaf, lacking, select_option
from .tree cimport Range

cdef enum:
    MOST_NEWCOMERS = 256  # pods on the node that are considered

# The pods that this cycle has put on a node, newest first.
cdef struct Newcomers:
    int32_t node
    int32_t size
    int32_t pods[MOST_NEWCOMERS]
    int32_t gangs[MOST_NEWCOMERS]


cdef inline bint is_new(State* s, Pod* pod) noexcept nogil:
    return pod.state == ASSUMED and pod.placed_in == s.header.cycle and not pod.flags & UNANNOUNCED


cdef int32_t only_node(State* s, int32_t mask) noexcept nogil:
    cdef uint8_t* allowed = &s.masks[mask * s.stride]
    cdef uint8_t* first = <uint8_t*>memchr(allowed, 1, s.nodes)
    if not first or memchr(first + 1, 1, s.nodes - (first - allowed) - 1):
        return -1
    return first - allowed


cdef bint stand_in_the_way(State* s, Newcomers* found) noexcept nogil:
    """List the newcomers on the current gang's only node. True if it would fit without them."""
    cdef int32_t i, pod
    cdef bint fits
    found.node, found.size = only_node(s, fit_of(s, s.turn.root).mask), 0
    pod = s.first_pod[found.node] if found.node >= 0 else -1
    while pod >= 0 and found.size < MOST_NEWCOMERS:
        if is_new(s, &s.pods[pod]) and s.pods[pod].gang != s.turn.gang:
            found.pods[found.size], found.gangs[found.size] = pod, s.pods[pod].gang
            found.size += 1
        pod = s.pods[pod].next
    if not found.size or not is_admissible(s):
        return False
    for i in range(found.size):
        remove_pod(s, found.pods[i])
    fits = would_fit(s, 0, s.header.search_limit // 32)
    for i in range(found.size - 1, -1, -1):
        restore_pod(s, found.pods[i])
    return fits


cdef bint may_be_relied_on(State* s, int32_t index) noexcept nogil:
    """Whether another gang that this cycle has placed may have affinity to its pods, or spread over them."""
    cdef Part* root = &s.parts[s.gangs[index].root]
    cdef Gang* other
    cdef int32_t i, marks = 0
    for i in range(root.first_pod, root.end_pod):
        marks |= s.pods[i].marks
    if not marks:
        return False
    for i in range(s.order.tried_count):
        other = &s.gangs[s.order.tried[i]]
        if other.traits & ORDER_MATTERS and other.touched_in == s.header.cycle and s.order.tried[i] != index:
            return True
    return False


cdef bint place_again(State* s, int32_t index) noexcept nogil:
    """Find new nodes for all that this cycle gave a gang, or change nothing. It becomes the current gang."""
    cdef int32_t mark = s.turn.undo_size, part, pod
    cdef double cost
    select_option(s, index, s.gangs[index].option)
    if only_node(s, fit_of(s, s.turn.root).mask) >= 0 or next_avoided_weight(s) or may_be_relied_on(s, index):
        return False
    cost = layout_cost(s)
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        s.parts[part].target = s.parts[part].have
        s.parts[part].forced = s.parts[part].have > 0
    for pod in range(s.parts[s.turn.root].first_pod, s.parts[s.turn.root].end_pod):
        if is_new(s, &s.pods[pod]):
            move(s, pod, -1, WAITING)
    if attempt_well(s) and layout_cost(s) <= cost:
        return True
    undo(s, mark)
    return False


cdef bint move_aside(State* s, int32_t other, int32_t node, int32_t option) noexcept nogil:
    """Place another gang again, as if the current one were on the node already."""
    cdef int32_t index = s.turn.gang, mark = s.turn.undo_size, pods = lacking(s, s.turn.root), i
    cdef bint moved, preferred_is_required = s.turn.preferred_is_required
    take(s, s.turn.root, node, pods)
    close_reservations(s)
    s.turn.preferred_is_required = False
    moved = place_again(s, other)
    s.turn.preferred_is_required = preferred_is_required
    select_option(s, index, option)
    if moved:
        for i in range(mark, mark + pods):
            move(s, s.turn.undo_log[i].pod, -1, WAITING)
    else:
        undo(s, mark)
    open_reservations(s, index)
    open_reclaimable(s)
    return moved


cdef inline bint is_first_of_gang(Newcomers* found, int32_t at) noexcept nogil:
    cdef int32_t i
    for i in range(at):
        if found.gangs[i] == found.gangs[at]:
            return False
    return True


cdef bint start_in_their_place(State* s, int32_t option) noexcept nogil:
    cdef Newcomers found
    cdef int32_t i, moves
    if not stand_in_the_way(s, &found):
        return False
    for i in range(found.size):
        moves = 3 * lacking(s, s.turn.root) + 2 * s.parts[s.gangs[found.gangs[i]].root].have
        # The undo log has room for four moves of each pod.
        if not is_first_of_gang(&found, i) or s.turn.undo_size + moves > 4 * s.pod_count:
            continue
        if move_aside(s, found.gangs[i], found.node, option) and attempt_well(s):
            return True
    undo(s, 0)
    return False


cdef bint start_by_moving_others(State* s) noexcept nogil:
    """For the current gang, which has found no room. Its reservations are open, and the undo log is empty."""
    cdef int32_t index = s.turn.gang, option
    cdef Gang* gang = &s.gangs[index]
    cdef Range options = options_of(s, gang)
    cdef bint gave_up = s.turn.gave_up
    if not is_leaf(s, gang.root):
        return False
    aim_at_minimum(s)
    for option in range(options.first, options.end):
        select_option(s, index, option)
        if start_in_their_place(s, option):
            invalidate_all(s)  # the nodes that others have left may suit gangs that were refused
            return settle(s, gang, option)
    s.turn.gave_up = gave_up
    return False
