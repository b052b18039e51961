"""Lets a scorer choose nodes and cards, pod by pod, among the choices that use equally few domains."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from .cards cimport card_holds
from .ledger cimport take
from .records cimport Request
from .rules cimport counts_under_rules, scores_for
from .state cimport FREE, NO_LEVELS, Choice, Range, above, below, depth_of, fit_of, level_of, node_of


cdef int32_t take_best(State* s, int32_t leaf, int32_t scope, int32_t level, int32_t need) noexcept nogil:
    """Place one pod in any domain of a level that holds the need, and return that domain."""
    cdef int32_t index = fit_of(s, leaf).request, domain, at, node, best = -1, liking = 0
    cdef Request* request = &s.requests[index]
    cdef int32_t* counts = counts_under_rules(s, leaf, scope, FREE, True)
    cdef int32_t* liked = scores_for(s, fit_of(s, leaf))
    cdef int32_t* fits = s.node_counts
    cdef int32_t* cards = s.tallies
    cdef Range span = below(s.tree, scope, level), leaves
    cdef int64_t[5] pod = [request.gpus, request.cpu, request.memory, 0, index]
    cdef double lowest = 0
    if request.ask >= 0 and not request.gpus:
        pod[3] = request.thousandths // s.asks[request.ask].cards
    memset(fits, 0, s.nodes * sizeof(int32_t))
    memset(cards, -1, s.nodes * sizeof(int32_t))
    for domain in range(span.first, span.end):
        leaves = below(s.tree, domain, s.tree.depth)
        for at in range(leaves.first, leaves.end if counts[domain] >= need else 0):
            fits[node_of(s.tree, at)] = counts[at]
    s.scorer(
        s.nodes, s.stride, s.width, s.free, s.allocatable, s.card_free, s.models, s.versions, fits, pod,
        s.scorer_data, s.node_costs, cards,
    )
    leaves = below(s.tree, scope, s.tree.depth)
    for at in range(leaves.first, leaves.end):
        node = node_of(s.tree, at)
        # The counts, not what the scorer left in `fits`, say where the pod may go.
        if not (counts[at] and fits[node]):
            continue
        if best < 0 or s.node_costs[node] < lowest or (liked and s.node_costs[node] == lowest and liked[node] > liking):
            if counts[above(s.tree, at, level)] >= need:
                best, lowest, liking = at, s.node_costs[node], liked[node] if liked else 0
    for at in range(leaves.first, leaves.end if best < 0 else 0):
        if best < 0 and counts[at] and counts[above(s.tree, at, level)] >= need:
            best = at
    node = node_of(s.tree, best)
    s.wanted_cards = 1ULL << cards[node] if card_holds(s, index, node, cards[node]) else 0
    take(s, leaf, node, 1)
    s.wanted_cards = 0
    return above(s.tree, best, max(level, depth_of(s.tree, scope)))


cdef void take_by_score(State* s, int32_t leaf, int32_t scope, Wish wish) noexcept nogil:
    """`s.picks` holds the default choice, which settles how many domains are used and, if several, which."""
    cdef Choice* shares = &s.choices[s.choices_used]
    cdef int32_t level = max(wish.preferred, depth_of(s.tree, scope)), size = 0, i, domain, _pod
    cdef int32_t slices = 0 if s.relaxed & NO_LEVELS else fit_of(s, leaf).slices
    for i in range(slices):
        level = max(level, level_of(s, fit_of(s, leaf).slice_level[i]))
    for i in range(s.pick_count):
        domain = above(s.tree, s.picks[i].leaf, level)
        if size == 0 or shares[size - 1].domain != domain:
            shares[size] = Choice(domain, 0, 0, 0)
            size += 1
        shares[size - 1].count += s.picks[i].count
    if size == 1 and not slices:
        shares[0].domain = take_best(s, leaf, scope, level, wish.need)
        shares[0].count -= 1
    for i in range(size):
        for _pod in range(shares[i].count):
            take_best(s, leaf, shares[i].domain, level, 1)
