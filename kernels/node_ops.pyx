"""The engine's operations on nodes that change."""

from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memchr

from .bits cimport count_bits
from .cards cimport cards_wanted
from .devices cimport holds_devices
from .diagnose cimport can_never_fit
from .ledger cimport follow_inventory, invalidate_all, note_change, note_node, remove_pod, restore_pod
from .parts cimport aim_at_minimum, is_short
from .pod_ops cimport guess_cards, may_be_guessed
from .records cimport (
    ASSUMED, BOUND, EVERY_NODE, GPU, HAS_RULES, INDEPENDENT, ORDER_MATTERS, PLACEHOLDER, QUOTA, REMOVED, Gang, Pod,
    Request,
)
from .shared_needs cimport unmet
from .state cimport State, fit_of, select_option
from .unschedulable cimport note_freed, was_unschedulable
from .view_state cimport FREE, SAFE, VIEWS, View, Views
from .views cimport drop_views
from .workspace cimport Workspace


def set_allocatable(arrays, nodes, amounts):
    """Resize nodes under their pods. `amounts` is by resource and node, as is what it returns: the room added."""
    added = amounts - arrays.allocatable[:, nodes]
    arrays.free[:, nodes] += added
    arrays.allocatable[:, nodes] = amounts
    return added


def pods_on(Workspace kernel, int32_t node):
    cdef State* s = kernel.state()
    cdef int32_t index = s.first_pod[node]
    pods = []
    while index >= 0:
        pods.append(index)
        index = s.pods[index].next
    return pods


def vacate(Workspace kernel, const int32_t[::1] nodes):
    """Take every pod off some nodes, whose cards are about to change. Returns the pods, for `reseat`."""
    cdef State* s = kernel.state()
    pods = []
    for node in nodes:
        while s.first_pod[node] >= 0:
            pods.append(s.first_pod[node])
            remove_pod(s, s.first_pod[node])
    return pods


def reseat(Workspace kernel, const int32_t[::1] nodes, pods):
    """Put the pods of vacated nodes back. Those that had their cards keep them, and go first."""
    cdef State* s = kernel.state()
    cdef Pod* pod
    cdef int32_t index
    for node in nodes if s.devices.holdings != NULL else ():
        follow_inventory(s, node)
    for index in pods:
        pod = &s.pods[index]
        if may_be_guessed(s, pod) and count_bits(pod.cards) < cards_wanted(s, pod.request):
            pod.cards = 0
        elif holds_devices(s, pod):
            restore_pod(s, index)
    for index in pods:
        if s.pods[index].state == REMOVED:
            restore_pod(s, index)
    for node in {s.pods[index].node for index in pods}:
        guess_cards(s, node)


def gangs_promised(Workspace kernel, nodes):
    """The gangs that a cycle has given room on some nodes, and whose pods have not been seen there yet."""
    cdef State* s = kernel.state()
    cdef int32_t index
    gangs = set()
    for node in nodes:
        index = s.first_pod[node]
        while index >= 0:
            if s.pods[index].state >= ASSUMED:
                gangs.add(s.pods[index].gang)
            index = s.pods[index].next
    return gangs


def damaged_gangs(Workspace kernel, const int32_t[::1] gangs):
    """Those of the gangs that run under their minimum, and each gang and node for the members on unready nodes."""
    cdef State* s = kernel.state()
    cdef const uint8_t* ready = &s.masks[EVERY_NODE * s.stride]
    cdef const uint8_t* found = <uint8_t*>memchr(ready, 0, s.nodes)
    cdef int32_t i, node, index
    cdef Pod* pod
    short, unready = [], []
    for i in range(gangs.shape[0]):
        if is_short(s, &s.gangs[gangs[i]]):
            short.append(gangs[i])
    while found != NULL:
        node = found - ready
        index = s.first_pod[node]
        while index >= 0:
            pod = &s.pods[index]
            if pod.state == BOUND and pod.gang >= 0 and not s.gangs[pod.gang].traits & INDEPENDENT:
                unready.append((pod.gang, node))
            index = pod.next
        found = <uint8_t*>memchr(found + 1, 0, s.nodes - node - 1)
    return short, unready


cdef list excesses_on(State* s, int32_t node):
    """The resources of which running pods hold more than the node has, each with those two amounts."""
    cdef int32_t resource, index, i
    cdef int64_t held
    cdef uint64_t shared
    cdef Pod* pod
    cdef Request* request
    found = []
    for resource in range(s.resources):
        if s.free[resource * s.stride + node] >= 0:
            continue
        held, shared, index = 0, 0, s.first_pod[node]
        while index >= 0:
            pod = &s.pods[index]
            if pod.state <= BOUND and not pod.flags & PLACEHOLDER:
                request = &s.requests[pod.request]
                for i in range(request.first, request.first + request.count):
                    held += s.needs[i].amount if s.needs[i].index == resource else 0
                held += unmet(s, request, resource, pod.next)
                if resource == GPU and not request.gpus:
                    shared |= pod.cards
            index = pod.next
        held += count_bits(shared)
        if held > s.allocatable[resource * s.stride + node]:
            found.append((resource, held, s.allocatable[resource * s.stride + node]))
    return found


def update_overfull(Workspace kernel, overfull):
    """Bring a dict of the nodes that hold more than they have up to date. Returns whether it changed.

    Only nodes that were journalled since the last call are looked at, unless those are too many.
    """
    cdef State* s = kernel.state()
    cdef Views* views = &s.views
    cdef int64_t entry, first = views.journal_checked, end = views.journal_size
    cdef bint all_nodes = views.nodes_checked != s.nodes or end - first > views.journal_mask, changed = False
    cdef int32_t node
    if all_nodes:
        first, end = 0, s.nodes
    for entry in range(first, end):
        node = entry if all_nodes else views.journal[entry & views.journal_mask]
        found = tuple(excesses_on(s, node))
        if (found or overfull) and found != overfull.get(node, ()):
            changed = True
            if found:
                overfull[node] = found
            else:
                del overfull[node]
    views.journal_checked = views.journal_seen = views.journal_size
    views.nodes_checked = s.nodes
    return changed


def forget_counts(Workspace kernel):
    """Indexes that the kernels' caches are keyed by have been freed, and may come to mean something else."""
    drop_views(kernel.state(), -1)


def all_nodes_changed(Workspace kernel):
    """Any node may have changed, so nothing that was counted or refused still holds."""
    cdef State* s = kernel.state()
    drop_views(s, -1)
    invalidate_all(s)
    s.views.nodes_checked = 0


def some_nodes_changed(Workspace kernel, nodes, with_more_room, const uint8_t[::1] changed_masks, bint resized,
                       bint moved):
    """Void only what a change to a few nodes affects. `moved` says that they may lie in other domains now."""
    cdef State* s = kernel.state()
    cdef bint reshaped = resized or moved
    cdef int32_t i
    cdef View* view
    note_change(s)
    for node in nodes:
        note_node(s, node)
    for node in with_more_room:
        note_freed(s, node)
    for i in range(VIEWS):
        view = &s.views.slots[i]
        # Only counts of free room follow the journal.
        if changed_masks[view.key.mask] or (resized and view.key.source != FREE and view.key.source != SAFE):
            view.synced = -1
    for i in range(s.mask_count):
        reshaped |= changed_masks[i]
    if reshaped:
        for i in range(kernel.arrays.gangs.size):
            if was_unschedulable(s, i) and has_new_answer(s, i, &changed_masks[0], resized, moved):
                s.unschedulable[i].clock = 0


cdef bint has_new_answer(State* s, int32_t index, const uint8_t* changed_masks, bint resized, bint moved) noexcept:
    """Whether a refusal may be wrong although no room was freed: its rules see other domains, or `never` turns."""
    cdef Gang* gang = &s.gangs[index]
    cdef bint touched = resized or moved
    cdef int32_t part
    if gang.traits & ORDER_MATTERS or (moved and (gang.traits & HAS_RULES or s.parts[gang.root].have)):
        return True
    if s.outcomes[index].reason == QUOTA:
        return False
    if s.outcomes[index].never:
        return True
    select_option(s, index, s.outcomes[index].option)
    for part in range(gang.root, s.parts[gang.root].end):
        touched |= changed_masks[fit_of(s, part).mask] | changed_masks[fit_of(s, part).base_mask]
    if not touched:
        return False
    aim_at_minimum(s)
    return can_never_fit(s)
