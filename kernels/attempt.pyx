"""One try at bringing the current gang to its targets: greedily, and by exact search where that proves nothing."""

from .deadline cimport should_stop
from .greedy cimport list_candidates, place_greedily
from .hard_limits cimport is_past_hard_limit
from .leaf cimport Scope, enter
from .ledger cimport undo
from .parts cimport home_of, is_needed
from .quota cimport affordable
from .records cimport LIMIT, Fit, Rule
from .rules cimport counts_under_rules, is_stepwise, reaches_far, room_together
from .search cimport layout_cost, search_domain
from .state cimport fit_of, is_leaf, lacking, required_level
from .tree cimport Range, above, below, depth_of
from .turn_state cimport Choice
from .vector cimport largest
from .view_state cimport FREE

cdef enum:
    # A greedy layout is improved on only inside a domain of at most this many nodes.
    IMPROVABLE_NODES = 64


cdef bint greedy_is_exact(State* s) noexcept nogil:
    """True for one shape, as long as at most one rule ties its pods to each other across nodes."""
    cdef Fit* fit = fit_of(s, s.turn.root)
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef int32_t i, ties = 0
    cdef bint has_limits = False  # they count as one rule, since no node is under two groups' limits
    if not is_leaf(s, s.turn.root):
        return False
    if not is_stepwise(s, s.turn.root):
        return True
    for i in range(fit.rules):
        if rule[i].kind == LIMIT:
            has_limits = True
        elif rule[i].own and reaches_far(s, &rule[i]):
            ties += 1
    return ties + has_limits + fit.slices <= 1


cdef bint parts_fit_alone(State* s, int32_t part, int32_t domain) noexcept nogil:
    """A quick refusal: each needed part has to fit one domain of its required level even without the others."""
    cdef int32_t child = part + 1
    domain = enter(s, part, Scope(domain, -1, -1)).domain
    if domain < 0:
        return False
    if list_candidates(s, part, domain, required_level(s, part), FREE) == 0:
        return False
    while child < s.parts[part].end:
        if s.parts[child].forced and fit_of(s, child).required and lacking(s, child):
            if not parts_fit_alone(s, child, domain):
                return False
        child = s.parts[child].end
    return True


cdef bint leaves_fit_together(State* s, int32_t domain) noexcept nogil:
    """Another: pods with affinity to their own kind need one domain with room for them all."""
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part) and is_needed(s, part) and room_together(s, part, domain) < lacking(s, part):
            return False
    return True


cdef bint search_candidates(State* s, int32_t domain, int64_t steps) noexcept nogil:
    cdef Choice* found = &s.scratch.choices[s.scratch.choices_used]
    cdef int32_t size, i
    cdef bint placed = False
    if not parts_fit_alone(s, s.turn.root, domain) or not leaves_fit_together(s, domain):
        return False
    domain = enter(s, s.turn.root, Scope(domain, -1, -1)).domain
    size = list_candidates(s, s.turn.root, domain, required_level(s, s.turn.root), FREE)
    s.scratch.choices_used += size
    for i in range(size):
        if not placed and steps > 0 and not should_stop(s, 1):
            placed = search_domain(s, found[i].domain, -1, &steps)
        elif not placed:
            s.turn.gave_up = True
    s.scratch.choices_used -= size
    return placed


cdef bint attempt(State* s, int32_t domain, int64_t steps) noexcept nogil:
    """Reach the targets inside a domain, or change nothing. Sets `s.turn.gave_up` if a failure proves nothing.

    Once the cycle is out of time, every attempt fails.
    """
    cdef int32_t mark = s.turn.undo_size
    if is_past_hard_limit(s, NULL):
        return False
    cdef bint placed = place_greedily(s, domain) or (
        not s.order.out_of_time and not greedy_is_exact(s) and search_candidates(s, domain, steps)
    )
    if s.order.out_of_time:
        undo(s, mark)
        s.turn.gave_up = True
        return False
    if placed and is_past_hard_limit(s, NULL):  # it was open which pods would make up its minimum
        undo(s, mark)
        return False
    return placed


cdef int32_t improvable_domain(State* s) noexcept nogil:
    """The widest domain around the gang that is small enough to search, or -1."""
    cdef int32_t home = home_of(s, s.turn.root), level
    cdef Range leaves
    for level in range(depth_of(s.turn.tree, home) + 1):
        leaves = below(s.turn.tree, above(s.turn.tree, home, level), s.turn.tree.depth)
        if leaves.end - leaves.first <= IMPROVABLE_NODES:
            return above(s.turn.tree, home, level)
    return -1


cdef bint attempt_well(State* s) noexcept nogil:
    """An attempt over the whole cluster, which also searches for a layout in fewer preferred domains."""
    cdef int32_t mark = s.turn.undo_size, domain
    cdef int64_t steps = s.header.search_limit // 4
    cdef bint fresh = s.parts[s.turn.root].have == 0
    cdef double cost
    if not attempt(s, 0, s.header.search_limit):
        return False
    if not fresh or (is_leaf(s, s.turn.root) and not is_stepwise(s, s.turn.root)) or s.parts[s.turn.root].have == 0:
        return True
    cost = layout_cost(s)
    domain = improvable_domain(s) if cost and not is_balanced(s) else -1
    if domain < 0:
        return True
    undo(s, mark)
    return search_domain(s, domain, cost, &steps) or attempt(s, 0, s.header.search_limit)


cdef inline bint is_balanced(State* s) noexcept nogil:
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if fit_of(s, part).balanced:
            return True
    return False


cdef bint would_fit(State* s, int32_t domain, int64_t steps) noexcept nogil:
    """Whether an attempt would succeed. For one shape that is a look at its counts."""
    cdef int32_t mark = s.turn.undo_size, need = lacking(s, s.turn.root)
    cdef int32_t* counts
    cdef Range span
    if is_leaf(s, s.turn.root) and not is_stepwise(s, s.turn.root):
        domain = enter(s, s.turn.root, Scope(domain, -1, -1)).domain
        if domain < 0 or need > min(s.parts[s.turn.root].waiting, affordable(s, fit_of(s, s.turn.root).charge)):
            return False
        if is_past_hard_limit(s, NULL):
            return False
        counts = counts_under_rules(s, s.turn.root, domain, FREE, False)
        span = below(s.turn.tree, domain, required_level(s, s.turn.root))
        return counts[domain] >= need and largest(&counts[span.first], span.end - span.first) >= need
    if not attempt(s, domain, steps):
        return False
    undo(s, mark)
    return True
