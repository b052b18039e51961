"""Places pods of one shape: in the required domain, near the rest of their gang, and without stranding GPUs."""

from libc.stdint cimport uint64_t
from libc.stdlib cimport qsort

from .choice cimport use_fragments
from .counting cimport safe_pods
from .cover cimport Wish, choose_nodes
from .ledger cimport set_pod, take, undo
from .parts cimport home_of
from .prefetch cimport prefetch
from .records cimport ASSUMED, BOUND, MEMORY, PODS, WAITING, Fit, Part, Pod, Request
from .rules cimport room_for, spare_whole_nodes
from .scoring cimport take_by_score
from .single cimport tightest_node
from .state cimport ascending, fit_of, level_of, required_level
from .tree cimport above, below, common_domain, depth_of, leaf_of, node_of, split_cost
from .turn_state cimport NO_LEVELS, Pick, Room
from .vector cimport UNDECIDED
from .view_state cimport FREE, SAFE

cdef struct Seat:
    int32_t leaf
    int32_t state
    uint64_t cards
    int32_t place  # before sorting


cdef Scope enter(State* s, int32_t part, Scope scope) noexcept nogil:
    """The scope under the part's own levels. Its domain is -1 if members already break the required level."""
    cdef Fit* fit = fit_of(s, part)
    cdef int32_t required = required_level(s, part), home
    if s.turn.relaxed & NO_LEVELS or not (fit.required or fit.preferred):
        return scope
    scope.preferred = max(required, level_of(s, fit.preferred))
    scope.near = part
    home = home_of(s, part) if required > depth_of(s.turn.tree, scope.domain) else -1
    if home >= 0:
        scope.domain = above(s.turn.tree, home, required) if depth_of(s.turn.tree, home) >= required else -1
    return scope


cdef inline void sort_picks(State* s) noexcept nogil:
    cdef int32_t i, at
    cdef Pick moving
    if s.scratch.pick_count > 32:
        qsort(s.scratch.picks, s.scratch.pick_count, sizeof(Pick), ascending)
        return
    for i in range(1, s.scratch.pick_count):
        moving, at = s.scratch.picks[i], i
        while at and s.scratch.picks[at - 1].leaf > moving.leaf:
            s.scratch.picks[at] = s.scratch.picks[at - 1]
            at -= 1
        s.scratch.picks[at] = moving


cdef inline void prefetch_picks(State* s) noexcept nogil:
    """Taking a node reads a dozen arrays. Asking for them together overlaps the cache misses."""
    cdef int32_t i, node, resource
    for i in range(s.scratch.pick_count):
        node = node_of(s.turn.tree, s.scratch.picks[i].leaf)
        prefetch(&s.node_cards[node])
        prefetch(&s.first_pod[node])
        prefetch(&s.free[PODS * s.stride + node])
        for resource in range(MEMORY + 1):
            prefetch(&s.free[resource * s.stride + node])
            prefetch(&s.allocatable[resource * s.stride + node])


cdef inline void prefetch_pods(State* s, Part* leaf, int32_t need) noexcept nogil:
    """The first records that `take` will write arrive while nodes are chosen. The hardware follows longer runs."""
    cdef int32_t pod
    for pod in range(leaf.cursor, min(leaf.cursor + min(need, 8), leaf.end_pod)):
        prefetch(&s.pods[pod])
        prefetch(&s.pods[pod].cards)


cdef bint pick(State* s, int32_t leaf, int32_t domain, Wish wish, int32_t source) noexcept nogil:
    cdef Fit* fit = fit_of(s, leaf)
    cdef int32_t grain = s.turn.tree.depth, node
    cdef Room room
    if wish.need == 1 and wish.preferred < 0 and not fit.slices:
        node = tightest_node(s, leaf, domain, source)
        if node != UNDECIDED:
            s.scratch.picks[0], s.scratch.pick_count = Pick(node, 1), node >= 0
            return node >= 0
    room = room_for(s, leaf, domain, source)
    s.scratch.pick_count = 0
    if room.count[domain] < wish.need:
        return False
    spare_whole_nodes(s, leaf, wish.preferred, &room)
    if wish.preferred < 0:
        if fit.slices and not s.turn.relaxed & NO_LEVELS:
            grain = level_of(s, fit.slice_level[0])
        use_fragments(s, &room, below(s.turn.tree, domain, grain), wish.need)
    elif not choose_nodes(s, &room, domain, wish):
        return False
    prefetch_picks(s)
    sort_picks(s)
    return True


cdef inline bint picks_strand(State* s, Request* request) noexcept nogil:
    cdef int32_t i
    cdef Pick pick
    for i in range(s.scratch.pick_count):
        pick = s.scratch.picks[i]
        if safe_pods(s, request, node_of(s.turn.tree, pick.leaf), pick.count) < pick.count:
            return True
    return False


cdef inline double picks_cost(State* s, int32_t preferred) noexcept nogil:
    cdef double cost = 0
    cdef int32_t i
    for i in range(1, s.scratch.pick_count):
        cost += split_cost(
            depth_of(s.turn.tree, common_domain(s.turn.tree, s.scratch.picks[i - 1].leaf, s.scratch.picks[i].leaf)),
            preferred,
        )
    return cost


cdef inline void take_picks(State* s, int32_t leaf) noexcept nogil:
    cdef int32_t i
    for i in range(s.scratch.pick_count):
        take(s, leaf, node_of(s.turn.tree, s.scratch.picks[i].leaf), s.scratch.picks[i].count)


cdef void pick_without_stranding(State* s, int32_t leaf, int32_t domain, Wish wish) noexcept nogil:
    """Replace the picks by some that strand no GPU, if that takes no more domains."""
    cdef double cost = picks_cost(s, wish.preferred)
    cdef Pick first = s.scratch.picks[0]
    cdef Wish safe = wish
    if wish.need == 1:
        if not pick(s, leaf, domain, wish, SAFE):
            s.scratch.picks[0], s.scratch.pick_count = first, 1
        return
    if wish.preferred < 0:
        # With no locality to keep, each pod that can go elsewhere does.
        safe.need = min(wish.need, room_for(s, leaf, domain, SAFE).count[domain])
        if 0 < safe.need < wish.need and pick(s, leaf, domain, safe, SAFE):
            take_picks(s, leaf)
            wish.need -= safe.need
    if not pick(s, leaf, domain, wish, SAFE) or picks_cost(s, wish.preferred) > cost:
        pick(s, leaf, domain, wish, FREE)


cdef bint place_in(State* s, int32_t leaf, int32_t domain, Wish wish) noexcept nogil:
    """Place the whole need, or none of it."""
    if not pick(s, leaf, domain, wish, FREE):
        return False
    if s.scoring.function != NULL and not s.turn.relaxed:
        take_by_score(s, leaf, domain, wish)
        return not s.order.out_of_time
    if not s.turn.relaxed and picks_strand(s, &s.requests[fit_of(s, leaf).request]):
        pick_without_stranding(s, leaf, domain, wish)
    take_picks(s, leaf)
    return True


cdef int32_t list_homes(State* s, int32_t near, int32_t level, int32_t scope) noexcept nogil:
    """List in `s.scratch.pod_list` the domains of a level, inside the scope, that hold members of the part `near`."""
    cdef int32_t pod, home, size = 0, unique = 0, i, top = depth_of(s.turn.tree, scope)
    for pod in range(s.parts[near].first_pod, s.parts[near].end_pod):
        if s.pods[pod].state >= BOUND:
            home = above(s.turn.tree, leaf_of(s.turn.tree, s.pods[pod].node), level)
            if (size == 0 or s.scratch.pod_list[size - 1] != home) and above(s.turn.tree, home, top) == scope:
                s.scratch.pod_list[size] = home
                size += 1
    qsort(s.scratch.pod_list, size, sizeof(int32_t), ascending)
    for i in range(size):
        if unique == 0 or s.scratch.pod_list[unique - 1] != s.scratch.pod_list[i]:
            s.scratch.pod_list[unique] = s.scratch.pod_list[i]
            unique += 1
    return unique


cdef bint place_near(State* s, int32_t leaf, Scope scope, Wish wish) noexcept nogil:
    """Fill the domains that the part `scope.near` already uses, level by level outwards, before opening new ones."""
    cdef int32_t mark = s.turn.undo_size, level, homes, i, home, left = wish.need
    for level in range(wish.preferred, depth_of(s.turn.tree, scope.domain), -1):
        homes = list_homes(s, scope.near, level, scope.domain)
        wish.need = left
        for i in range(homes):
            if place_in(s, leaf, s.scratch.pod_list[i], wish):
                return True
        if left == 1:
            continue
        for i in range(homes):
            home = s.scratch.pod_list[i]
            wish.need = min(left, room_for(s, leaf, home, FREE).count[home])
            if wish.need and place_in(s, leaf, home, wish):
                left -= wish.need
        if left == 0:
            return True
    wish.need = left
    if place_in(s, leaf, scope.domain, wish):
        return True
    undo(s, mark)
    return False


cdef bint place_pods(State* s, int32_t leaf, Scope scope, int32_t need) noexcept nogil:
    """Place exactly `need` more of the leaf's pods, or none. The scope has been entered."""
    cdef Fit* fit = fit_of(s, leaf)
    cdef int32_t unit = fit.slice_size[0] if fit.slices else 1
    cdef Wish wish = Wish(
        need, required_level(s, leaf), scope.preferred, s.turn.tree.depth, unit if fit.balanced else 0
    )
    prefetch_pods(s, &s.parts[leaf], need)
    if fit.slices and wish.preferred >= 0:
        # Below the slices' level, domains no longer hold whole slices.
        wish.finest = level_of(s, fit.slice_level[0])
        wish.preferred = max(wish.required, min(wish.preferred, wish.finest))
    if scope.near >= 0 and s.parts[scope.near].have and wish.required <= depth_of(s.turn.tree, scope.domain):
        return place_near(s, leaf, scope, wish)
    return place_in(s, leaf, scope.domain, wish)


cdef inline bint is_fresh(State* s, Pod* pod) noexcept nogil:
    return pod.state >= ASSUMED and pod.placed_in == s.header.cycle


cdef void order_ranks(State* s, int32_t leaf) noexcept nogil:
    """Deal the nodes that this cycle gave the leaf out again in tree order, so that ranks follow the tree."""
    cdef Part* part = &s.parts[leaf]
    cdef Seat* seats = <Seat*>s.preemption.groups
    cdef int32_t pod, size = 0, at
    cdef bint ordered = True
    for pod in range(part.first_pod, part.end_pod):
        if is_fresh(s, &s.pods[pod]):
            seats[size] = Seat(leaf_of(s.turn.tree, s.pods[pod].node), s.pods[pod].state, s.pods[pod].cards, size)
            if s.devices.holdings != NULL:
                s.devices.seats[size] = s.devices.holdings[pod]
            ordered &= size == 0 or seats[size - 1].leaf <= seats[size].leaf
            s.scratch.pod_list[size] = pod
            size += 1
    if ordered:
        return
    qsort(seats, size, sizeof(Seat), ascending)
    for at in range(size):
        set_pod(s, s.scratch.pod_list[at], -1, WAITING)
    for at in range(size):
        s.pods[s.scratch.pod_list[at]].cards = seats[at].cards
        if s.devices.holdings != NULL:
            s.devices.holdings[s.scratch.pod_list[at]] = s.devices.seats[seats[at].place]
        set_pod(s, s.scratch.pod_list[at], node_of(s.turn.tree, seats[at].leaf), seats[at].state)
