"""Places a gang part by part. A group tries its candidate domains from the best on; siblings keep their places."""

from .choice cimport describe, is_tighter, tightest
from .cover cimport Wish, counted_level, spread_cost
from .deadline cimport should_stop
from .leaf cimport Scope, enter, place_pods
from .ledger cimport undo
from .parts cimport is_satisfied, main_leaf, pods_needed
from .quota cimport affordable
from .records cimport ORDER_MATTERS, Fit, Part
from .rules cimport counts_under_rules, is_stepwise, room_for, spare_whole_nodes
from .single cimport begin_series
from .state cimport fit_of, is_leaf, lacking, required_level
from .tree cimport Range, below, depth_of
from .turn_state cimport NO_LEVELS, NO_RULES, Choice, Room
from .vector cimport largest
from .view_state cimport FREE
from .views cimport plain_counts


cdef inline int32_t* upper_bounds(State* s, int32_t part, int32_t scope, int32_t source) noexcept nogil:
    if source == FREE:
        return counts_under_rules(s, part, scope, FREE, True)
    return plain_counts(s, source, fit_of(s, part).mask, fit_of(s, part).request)


cdef inline int32_t needed_for(State* s, int32_t part, int32_t leaf) noexcept nogil:
    """The pods of a leaf without which a part around it cannot be satisfied."""
    cdef int32_t inner = leaf
    while inner != part and s.parts[inner].forced:
        inner = s.parts[inner].parent
    return pods_needed(s, leaf) if inner == part else 0


cdef int32_t list_candidates(State* s, int32_t part, int32_t scope, int32_t level, int32_t source) noexcept nogil:
    """List, on top of the stack, the domains of a level in which each part that is needed would fit on its own."""
    cdef Choice* found = &s.scratch.choices[s.scratch.choices_used]
    cdef Range span = below(s.turn.tree, scope, level)
    cdef int32_t* counts = upper_bounds(s, main_leaf(s, part), scope, source)
    cdef int32_t need = needed_for(s, part, main_leaf(s, part)), size = 0, kept, i, inner
    if largest(&counts[span.first], span.end - span.first) < need:
        return 0
    for i in range(span.first, span.end):
        found[size].domain = i
        size += counts[i] >= need
    inner = part
    while size and inner < s.parts[part].end:
        need = pods_needed(s, inner)
        if inner != part and not s.parts[inner].forced:
            inner = s.parts[inner].end
            continue
        if need:
            counts, kept = upper_bounds(s, inner, scope, source), 0
            for i in range(size):
                found[kept] = found[i]
                kept += counts[found[i].domain] >= need
            size = kept
        inner += 1
    return size


cdef void rate_candidates(State* s, int32_t part, Scope scope, Choice* found, int32_t size) noexcept nogil:
    cdef int32_t leaf = main_leaf(s, part), i
    cdef Room room = room_for(s, leaf, scope.domain, FREE)
    cdef Wish wish = Wish(lacking(s, leaf), 0, scope.preferred, s.turn.tree.depth, 0)
    cdef double cost
    wish.preferred = counted_level(s, &room, scope.domain, wish)
    s.scratch.choices_used += size
    for i in range(size):
        cost = spread_cost(s, &room, found[i].domain, wish) if size > 1 else 0
        found[i] = describe(s, &room, found[i].domain)
        if cost:
            # Fewer domains come before tightness, so they take over the first two places of the comparison.
            found[i].gpus = found[i].count
            while cost >= 2e9:
                cost /= 4096
            found[i].count = <int32_t>cost
    s.scratch.choices_used -= size


cdef int32_t favourite(State* s, int32_t part, Scope scope, int32_t level) noexcept nogil:
    """The candidate that would be rated best, where tightness alone decides that. Otherwise -1."""
    cdef int32_t leaf = main_leaf(s, part), need = needed_for(s, part, leaf)
    cdef Room room
    if not need or level < scope.preferred:
        return -1
    room = room_for(s, leaf, scope.domain, FREE)
    if counted_level(s, &room, scope.domain, Wish(lacking(s, leaf), 0, scope.preferred, s.turn.tree.depth, 0)) > level:
        return -1
    spare_whole_nodes(s, leaf, scope.preferred, &room)
    return tightest(s, &room, below(s.turn.tree, scope.domain, level), need)


cdef bint try_candidates(State* s, int32_t part, Scope scope, int32_t level) noexcept nogil:
    cdef Choice* found = &s.scratch.choices[s.scratch.choices_used]
    cdef Scope first = Scope(favourite(s, part, scope, level), scope.preferred, scope.near)
    cdef int32_t size, left, best, i
    cdef bint placed = False
    if first.domain >= 0 and fill(s, part, first):
        return True
    size = left = list_candidates(s, part, scope.domain, level, FREE)
    if size:
        rate_candidates(s, part, scope, found, size)
    s.scratch.choices_used += size
    while left and not placed and not should_stop(s, left):
        best = 0
        for i in range(1, left):
            if is_tighter(&found[i], &found[best]):
                best = i
        scope.domain = found[best].domain
        left -= 1
        found[best] = found[left]
        placed = scope.domain != first.domain and fill(s, part, scope)
    s.scratch.choices_used -= size
    return placed


cdef bint add_pods(State* s, int32_t leaf, Scope scope, int32_t need) noexcept nogil:
    cdef int32_t _pod
    if need > s.parts[leaf].waiting or need > affordable(s, fit_of(s, leaf).charge):
        return False
    if not is_stepwise(s, leaf):
        return place_pods(s, leaf, scope, need)
    if fit_of(s, leaf).slices and not s.turn.relaxed & NO_LEVELS:
        return False  # only the exact search can keep both
    begin_series(s)
    for _pod in range(need):
        if should_stop(s, s.nodes) or not place_pods(s, leaf, scope, 1):
            return False
    return True


cdef bint add_surplus(State* s, int32_t group, Scope scope, int32_t pods) noexcept nogil:
    """Place at least this many more pods in any one of the group's children."""
    cdef int32_t child = group + 1, target, raised
    cdef bint placed = False
    while child < s.parts[group].end and not placed:
        target, raised = s.parts[child].target, s.parts[child].have + pods + s.parts[child].step - 1
        if s.parts[child].waiting >= pods:
            s.parts[child].target = max(target, raised - raised % s.parts[child].step)
            placed = place(s, child, scope)
            s.parts[child].target = target
        child = s.parts[child].end
    return placed


cdef bint roles_differ(State* s, int32_t group) noexcept nogil:
    """Whether affinity or spread can make it matter which of the group's children goes first."""
    cdef Fit* first = NULL
    cdef int32_t part
    if not s.gangs[s.turn.gang].traits & ORDER_MATTERS or s.turn.relaxed & NO_RULES:
        return False
    for part in range(group + 1, s.parts[group].end):
        if is_leaf(s, part) and s.parts[part].waiting:
            first = first if first else fit_of(s, part)
            if fit_of(s, part).first_rule != first.first_rule or fit_of(s, part).rules != first.rules:
                return True
    return False


cdef int32_t place_those_that_can(State* s, int32_t group, Scope scope) noexcept nogil:
    """One pass over the group's needed children. Returns the first that fails, or -1."""
    cdef int32_t child = group + 1, stuck = -1
    while child < s.parts[group].end:
        if s.parts[child].forced and not place(s, child, scope) and stuck < 0:
            stuck = child
        child = s.parts[child].end
    return stuck


cdef int32_t place_in_passes(State* s, int32_t group, Scope scope) noexcept nogil:
    """A child may need pods that a later one brings. Returns the first that no pass could place, or -1."""
    cdef int32_t stuck = group, size = -1
    while stuck >= 0 and size < s.turn.undo_size:
        size = s.turn.undo_size
        stuck = place_those_that_can(s, group, scope)
    return stuck


cdef bint place_roles(State* s, int32_t group, Scope scope) noexcept nogil:
    """Place the needed children in their order, and failing that with the one that was shut out first."""
    cdef int32_t mark = s.turn.undo_size, stuck = place_in_passes(s, group, scope)
    if stuck < 0:
        return True
    undo(s, mark)
    return place(s, stuck, scope) and place_in_passes(s, group, scope) < 0


cdef bint fill_group(State* s, int32_t index, Scope scope) noexcept nogil:
    cdef Part* part = &s.parts[index]
    cdef int32_t child = index + 1, satisfied = 0, pods
    if roles_differ(s, index) and not place_roles(s, index, scope):
        return False
    while child < part.end:
        if s.parts[child].forced and not place(s, child, scope):
            return False
        satisfied += is_satisfied(s, child)
        child = s.parts[child].end
    child = index + 1
    while child < part.end and satisfied < part.min_parts:
        if not is_satisfied(s, child):
            satisfied += place(s, child, scope)
        child = s.parts[child].end
    pods = lacking(s, index)
    while pods and satisfied >= part.min_parts:
        pods = min(pods, lacking(s, index)) if add_surplus(s, index, scope, pods) else pods // 2
    return satisfied >= part.min_parts and not lacking(s, index)


cdef bint fill(State* s, int32_t part, Scope scope) noexcept nogil:
    """Satisfy the part inside the scope's domain, or change nothing."""
    cdef int32_t mark = s.turn.undo_size
    if add_pods(s, part, scope, lacking(s, part)) if is_leaf(s, part) else fill_group(s, part, scope):
        return True
    undo(s, mark)
    return False


cdef bint place(State* s, int32_t part, Scope scope) noexcept nogil:
    cdef int32_t level, widest
    if is_satisfied(s, part):
        return True
    if should_stop(s, s.nodes):
        return False
    scope = enter(s, part, scope)
    if scope.domain < 0:
        return False
    if scope.near != part or s.parts[part].have or (is_leaf(s, part) and not is_stepwise(s, part)):
        return fill(s, part, scope)
    widest = max(required_level(s, part), depth_of(s.turn.tree, scope.domain))
    for level in range(max(scope.preferred, widest), widest - 1, -1):
        if try_candidates(s, part, scope, level):
            return True
    return False


cdef bint place_greedily(State* s, int32_t domain) noexcept nogil:
    """Bring the current gang to its targets inside a domain, or change nothing."""
    return place(s, s.turn.root, Scope(domain, -1, -1))
