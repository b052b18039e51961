"""The one place where pods take and give back room, tags and quota, with a log to undo it."""

from libc.stdint cimport int64_t

from .cards cimport choose_cards, has_claims, use_cards
from .devices cimport choose_devices, clear_devices, recount_held, use_devices
from .hard_limits cimport plan_creation
from .held_quota cimport follow_pod, holds_quota
from .preemption_state cimport add_to
from .quota cimport use_quota
from .records cimport (
    BOUND, GPU, LEAVING, QUOTA_FREED, QUOTA_TAKEN, REMOVED, UNCREATED, VICTIMS_CHANGED, WAITING, Mark, Need, Part, Pod,
    Request, Tag,
)
from .shared_needs cimport is_mounted
from .state cimport fit_of
from .tallies cimport tally_pod
from .turn_state cimport Move


cdef void note_node(State* s, int32_t node) noexcept nogil:
    """Journal a changed node, unless that is the last entry and no view has read it yet."""
    if (
        s.views.journal_size == s.views.journal_seen
        or s.views.journal[(s.views.journal_size - 1) & s.views.journal_mask] != node
    ):
        s.views.journal[s.views.journal_size & s.views.journal_mask] = node
        s.views.journal_size += 1


cdef inline void add_free(State* s, int32_t resource, int32_t node, int64_t amount) noexcept nogil:
    cdef int64_t* free = &s.free[resource * s.stride + node]
    cdef int64_t before = free[0]
    cdef int32_t kept
    free[0] += amount
    for kept in range(s.views.totals_kept):
        if s.masks[s.views.total_masks[kept] * s.stride + node]:
            s.views.totals[kept * s.resources + resource] += max(0, free[0]) - max(0, before)


cdef inline void add_room(State* s, Pod* pod, int64_t sign) noexcept nogil:
    cdef Request* request = &s.requests[pod.request]
    cdef Need* need = &s.needs[request.first]
    cdef int64_t untouched
    cdef int32_t i
    cdef bint claims = has_claims(s, request)
    if claims and sign < 0:
        choose_devices(s, pod)
    if request.thousandths or claims:
        if sign < 0 and request.thousandths and not pod.cards:
            pod.cards = s.scoring.wanted_cards if s.scoring.wanted_cards else choose_cards(s, pod.request, pod.node)
        untouched = use_cards(s, pod, -sign) + (use_devices(s, pod, -sign) if claims else 0)
        if untouched:
            add_free(s, GPU, pod.node, untouched)
    for i in range(request.count):
        add_free(s, need[i].index, pod.node, sign * need[i].amount)
    for i in range(request.count, request.count + request.shared):
        if not is_mounted(s, need[i].claim, s.first_pod[pod.node], pod - s.pods):
            add_free(s, need[i].index, pod.node, sign * need[i].amount)
    if s.scoring.function:
        s.scoring.versions[pod.node] += 1
    if pod.charge >= 0:
        use_quota(s, pod.charge, -sign)
        s.header.pending_events |= events_of(s, pod.charge) & (QUOTA_FREED if sign > 0 else QUOTA_TAKEN)
    note_node(s, pod.node)


cdef void follow_inventory(State* s, int32_t node) noexcept nogil:
    """The node's devices have changed, and with them the cards that are withheld."""
    add_free(s, GPU, node, recount_held(s, node, NULL, NULL))
    note_node(s, node)


cdef inline void link(State* s, int32_t index) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef Tag* tag
    cdef int32_t mark
    pod.previous, pod.next = -1, s.first_pod[pod.node]
    if pod.next >= 0:
        s.pods[pod.next].previous = index
    s.first_pod[pod.node] = index
    for mark in range(pod.first_mark, pod.first_mark + pod.marks):
        tag = &s.tags[s.marks[mark].tag]
        s.marks[mark].node, s.marks[mark].previous, s.marks[mark].next = pod.node, -1, tag.head
        if tag.head >= 0:
            s.marks[tag.head].previous = mark
        tag.head = mark
        tag.size += 1
    if pod.marks and s.tallies.size:
        tally_pod(s, pod, 1)


cdef inline void unlink(State* s, Pod* pod) noexcept nogil:
    cdef Mark* mark
    cdef int32_t i
    if pod.next >= 0:
        s.pods[pod.next].previous = pod.previous
    if pod.previous >= 0:
        s.pods[pod.previous].next = pod.next
    else:
        s.first_pod[pod.node] = pod.next
    for i in range(pod.first_mark, pod.first_mark + pod.marks):
        mark = &s.marks[i]
        if mark.next >= 0:
            s.marks[mark.next].previous = mark.previous
        if mark.previous >= 0:
            s.marks[mark.previous].next = mark.next
        else:
            s.tags[mark.tag].head = mark.next
        s.tags[mark.tag].size -= 1
    if pod.marks and s.tallies.size:
        tally_pod(s, pod, -1)


cdef inline void count_member(State* s, int32_t index, int32_t old, int32_t new) noexcept nogil:
    cdef int32_t have = (new >= BOUND) - (old >= BOUND)
    cdef int32_t waiting = (new == WAITING) - (old == WAITING)
    cdef int32_t at = s.pods[index].part
    cdef Part* part
    if s.pods[index].flags & UNCREATED:
        s.parts[at].uncreated += waiting
        plan_creation(s, at, (new > WAITING) - (old > WAITING))
    while at >= 0:
        part = &s.parts[at]
        part.have += have
        part.waiting += waiting
        if waiting > 0:
            part.cursor = min(part.cursor, index)
        at = part.parent


cdef void set_pod(State* s, int32_t index, int32_t node, int32_t state) noexcept nogil:
    """Put a pod in a state and on a node, with no way back."""
    cdef Pod* pod = &s.pods[index]
    cdef bint held = pod.state >= LEAVING, holds = state >= LEAVING
    cdef bint stays = held and holds and pod.node == node
    cdef bint is_retallied = stays and pod.marks and s.tallies.size  # tallies go by its state too
    if holds_quota(s, pod.gang):
        follow_pod(s, index, state)
    if held and not stays:
        add_room(s, pod, 1)
        unlink(s, pod)
    count_member(s, index, pod.state, state)
    if node < 0:
        pod.cards = 0
        if s.devices.holdings != NULL:
            clear_devices(s, pod)
    if is_retallied:
        tally_pod(s, pod, -1)
    pod.node, pod.state = node, state
    if is_retallied:
        tally_pod(s, pod, 1)
    if s.preemption.index.built:
        add_to(&s.preemption.index.changed, index)
    if state == LEAVING:
        s.header.pending_events |= VICTIMS_CHANGED
    if holds and not stays:
        add_room(s, pod, -1)
        link(s, index)


cdef void move(State* s, int32_t index, int32_t node, int32_t state) noexcept nogil:
    """Like set_pod, but `undo` can take it back."""
    cdef Pod* pod = &s.pods[index]
    s.turn.undo_log[s.turn.undo_size] = Move(pod.cards, index, pod.node, pod.charge, pod.state, pod.placed_in)
    if s.devices.holdings != NULL:
        s.devices.undo_log[s.turn.undo_size] = s.devices.holdings[index]
    s.turn.undo_size += 1
    set_pod(s, index, node, state)


cdef void undo(State* s, int32_t mark) noexcept nogil:
    """Take back every move since the log had this size."""
    cdef Move* last
    while s.turn.undo_size > mark:
        s.turn.undo_size -= 1
        last = &s.turn.undo_log[s.turn.undo_size]
        if s.pods[last.pod].state == WAITING:
            s.pods[last.pod].cards = last.cards
            if s.devices.holdings != NULL:
                s.devices.holdings[last.pod] = s.devices.undo_log[s.turn.undo_size]
        set_pod(s, last.pod, last.node, last.state)
        s.pods[last.pod].charge = last.charge
        s.pods[last.pod].placed_in = last.placed_in


cdef void take(State* s, int32_t leaf, int32_t node, int32_t pods) noexcept nogil:
    """Place the leaf's next waiting pods, in rank order."""
    cdef Part* part = &s.parts[leaf]
    cdef Pod* pod
    while pods:
        pod = &s.pods[part.cursor]
        if pod.state == WAITING:
            s.turn.undo_log[s.turn.undo_size] = Move(0, part.cursor, -1, pod.charge, WAITING, pod.placed_in)
            s.turn.undo_size += 1
            pod.charge = fit_of(s, leaf).charge
            pod.placed_in = s.header.cycle
            set_pod(s, part.cursor, node, s.turn.placing)
            pods -= 1
        part.cursor += 1


cdef void remove_pod(State* s, int32_t pod) noexcept nogil:
    """Take a pod off its node until `restore_pod`, to see what would fit without it."""
    s.pods[pod].state_before = s.pods[pod].state
    set_pod(s, pod, s.pods[pod].node, REMOVED)


cdef void restore_pod(State* s, int32_t pod) noexcept nogil:
    set_pod(s, pod, s.pods[pod].node, s.pods[pod].state_before)


cdef void restate(State* s, int32_t gang, int32_t old, int32_t new) noexcept nogil:
    """Move all of a gang's pods that are in one state to another."""
    cdef Part* root = &s.parts[s.gangs[gang].root]
    cdef int32_t pod
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == old:
            move(s, pod, -1 if new == WAITING else s.pods[pod].node, new)
