"""Lets a scorer choose nodes and cards, pod by pod, among the choices that use equally few domains."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from .cards cimport card_holds, is_fraction
from .deadline cimport should_stop
from .ledger cimport take
from .records cimport Request
from .rules cimport counts_under_rules, scores_for
from .state cimport fit_of, level_of
from .tree cimport Range, above, below, depth_of, node_of
from .turn_state cimport NO_LEVELS, Choice
from .view_state cimport FREE


cdef int32_t take_best(State* s, int32_t leaf, int32_t scope, int32_t level, int32_t need) noexcept nogil:
    """Place one pod in any domain of a level that holds the need, and return that domain."""
    cdef int32_t index = fit_of(s, leaf).request, domain, at, node, best = -1, best_score = 0
    cdef Request* request = &s.requests[index]
    cdef int32_t* counts = counts_under_rules(s, leaf, scope, FREE, True)
    cdef int32_t* scores = scores_for(s, fit_of(s, leaf))
    cdef int32_t* fits = s.scratch.node_counts
    cdef int32_t* cards = s.scratch.tallies
    cdef double* costs = s.preemption.node_costs
    cdef Range span = below(s.turn.tree, scope, level), leaves
    cdef int64_t[5] pod = [request.gpus, request.cpu, request.memory, 0, index]
    cdef double lowest = 0
    if is_fraction(request):
        pod[3] = request.thousandths // s.asks[request.ask].cards
    memset(fits, 0, s.nodes * sizeof(int32_t))
    memset(cards, -1, s.nodes * sizeof(int32_t))
    for domain in range(span.first, span.end):
        if counts[domain] >= need:
            leaves = below(s.turn.tree, domain, s.turn.tree.depth)
            for at in range(leaves.first, leaves.end):
                fits[node_of(s.turn.tree, at)] = counts[at]
    s.scoring.function(
        s.nodes, s.stride, s.width, s.free, s.allocatable, s.scoring.card_free, s.scoring.models,
        s.scoring.versions, fits, pod, s.scoring.data, costs, cards,
    )
    leaves = below(s.turn.tree, scope, s.turn.tree.depth)
    for at in range(leaves.first, leaves.end):
        node = node_of(s.turn.tree, at)
        # The counts, not what the scorer left in `fits`, say where the pod may go.
        if not (counts[at] and fits[node]):
            continue
        if best < 0 or costs[node] < lowest or (scores and costs[node] == lowest and scores[node] > best_score):
            if counts[above(s.turn.tree, at, level)] >= need:
                best, lowest, best_score = at, costs[node], scores[node] if scores else 0
    for at in range(leaves.first, leaves.end):
        if best >= 0:
            break
        if counts[at] and counts[above(s.turn.tree, at, level)] >= need:
            best = at
    node = node_of(s.turn.tree, best)
    s.scoring.wanted_cards = 1ULL << cards[node] if card_holds(s, index, node, cards[node]) else 0
    take(s, leaf, node, 1)
    s.scoring.wanted_cards = 0
    return above(s.turn.tree, best, max(level, depth_of(s.turn.tree, scope)))


cdef void take_by_score(State* s, int32_t leaf, int32_t scope, Wish wish) noexcept nogil:
    """`s.scratch.picks` holds the default choice, which settles how many domains are used and, if several, which.

    If time runs out it places only some, and the attempt takes those back.
    """
    cdef Choice* shares = &s.scratch.choices[s.scratch.choices_used]
    cdef int32_t level = max(wish.preferred, depth_of(s.turn.tree, scope)), size = 0, i, domain, _pod
    cdef int32_t slices = 0 if s.turn.relaxed & NO_LEVELS else fit_of(s, leaf).slices
    for i in range(slices):
        level = max(level, level_of(s, fit_of(s, leaf).slice_level[i]))
    for i in range(s.scratch.pick_count):
        domain = above(s.turn.tree, s.scratch.picks[i].leaf, level)
        if size == 0 or shares[size - 1].domain != domain:
            shares[size] = Choice(domain, 0, 0, 0)
            size += 1
        shares[size - 1].count += s.scratch.picks[i].count
    if size == 1 and not slices:
        shares[0].domain = take_best(s, leaf, scope, level, wish.need)
        shares[0].count -= 1
    for i in range(size):
        for _pod in range(shares[i].count):
            if should_stop(s, s.nodes):
                return
            take_best(s, leaf, shares[i].domain, level, 1)
