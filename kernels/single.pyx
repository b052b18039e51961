"""Finds the tightest node for one pod by branch and bound, where counts for its shape would have to be made anew.

That is so when shapes are too many for the views, and when rules between pods change the counts with every pod.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from .bounds cimport MIXED, box_at, common_value, contents, scarcer, update_bounds
from .bounds_state cimport BOUNDED, FANOUT, FANOUT_BITS, WALK_COSTS, Box
from .choice cimport is_tighter
from .counting cimport is_plain, pods_on_node, safe_pods
from .records cimport AVOID, CPU, GPU, MEMORY, NEED, PREFER, SHARE, SPREAD, Fit, Need, Request, Rule
from .rules cimport applies, is_stepwise, rule_count, view_key
from .state cimport by_node, fit_of, lacking, mix, value_at
from .tallies cimport Survey, may_matter, permits, pods_at, survey, weighted
from .tally_state cimport TALLIES
from .tree cimport Range, below, leaf_of
from .turn_state cimport Choice
from .vector cimport UNDECIDED, largest
from .view_state cimport FREE, SAFE, VIEWS, ViewKey
from .views cimport is_cached

cdef enum:
    # A rule counts as hard or soft or both, and each survey takes up to two tallies.
    MOST_RULES = TALLIES // 2

cdef struct Walk:
    ViewKey key
    Request* request
    uint8_t* mask
    Range positions
    int64_t amounts[BOUNDED]
    double scarcer
    bint fully_bounded  # nothing but `amounts` limits how many fit
    Survey hard[MOST_RULES]
    int32_t hard_count
    Survey soft[MOST_RULES]
    int32_t soft_count
    int32_t* scores
    int32_t top_score
    Choice best
    int32_t steps


cdef inline bint may_reopen(State* s, Rule* rule) noexcept nogil:
    """Whether a node that the rule refuses may soon be permitted again, as pods go elsewhere."""
    return rule.kind == SHARE or (rule.kind == SPREAD and not by_node(s, rule.key))


cdef bint try_node(State* s, Walk* walk, int32_t node) noexcept nogil:
    """Keep the node if it is the best so far. Returns whether it is closed for the rest of the series."""
    cdef Choice choice
    cdef bint permitted = True
    cdef int32_t i, value
    if not walk.mask[node]:
        return True
    for i in range(walk.hard_count):
        if not permits(&walk.hard[i], value_at(s, walk.hard[i].rule.key, node)):
            if not may_reopen(s, walk.hard[i].rule):
                return True
            permitted = False
    if not permitted:
        return False
    choice.count = pods_on_node(s, s.free, walk.key.request, node, walk.key.limit)
    if choice.count and walk.key.source == SAFE:
        choice.count = safe_pods(s, walk.request, node, choice.count)
    if not choice.count:
        return True
    choice.domain = leaf_of(s.turn.tree, node)
    choice.gpus = min(max(0, s.free[GPU * s.stride + node]), s.node_limit)
    choice.score = walk.scores[node] if walk.scores else 0
    for i in range(walk.soft_count):
        value = value_at(s, walk.soft[i].rule.key, node)
        if value >= 0:
            choice.score += weighted(walk.soft[i].rule, pods_at(&walk.soft[i], value))
    if walk.best.domain < 0 or is_tighter(&choice, &walk.best):
        walk.best = choice
    return False


cdef inline bint may_hold(Walk* walk, Box* box) noexcept nogil:
    cdef int32_t resource
    for resource in range(BOUNDED):
        if box.most[resource] < walk.amounts[resource]:
            return False
    if walk.key.source == SAFE and not walk.request.thousandths:
        if box.spare_cpu < walk.request.cpu or box.spare_memory < walk.request.memory:
            return False
    return box.scarcer >= walk.scarcer


cdef inline bint each_holds(Walk* walk, Box* box, int32_t pods) noexcept nogil:
    """Whether each of the box's nodes that holds one pod is sure to hold this many."""
    cdef int32_t resource
    if pods <= 1:
        return True
    if not walk.fully_bounded or pods > walk.key.limit:
        return False
    for resource in range(BOUNDED):
        if box.least[resource] < <double>walk.amounts[resource] * pods:
            return False
    return True


cdef inline bint may_be_tighter(State* s, Walk* walk, Box* box) noexcept nogil:
    """Boxes are visited in tree order, so one that can only equal the best node loses."""
    cdef int64_t gpus = min(max(box.least[<int>GPU], walk.amounts[<int>GPU] * walk.best.count), s.node_limit)
    if walk.best.domain < 0:
        return True
    if gpus > walk.best.gpus or (gpus == walk.best.gpus and walk.best.score >= walk.top_score):
        return not each_holds(walk, box, walk.best.count)
    return not each_holds(walk, box, walk.best.count + 1)


cdef inline bint is_ruled_out(State* s, Walk* walk, int32_t level, int32_t index) noexcept nogil:
    cdef int32_t i, value
    for i in range(walk.hard_count):
        if not by_node(s, walk.hard[i].rule.key):
            value = common_value(s, level, index, walk.hard[i].rule.key)
            if value != MIXED and not permits(&walk.hard[i], value):
                return True
    return False


cdef bint try_box(State* s, Walk* walk, int32_t level, int32_t index) noexcept nogil:
    """Try the nodes of a box that lie in the scope. Returns whether all are closed for the rest of the series."""
    cdef Range inside = contents(s, level, index)
    cdef int32_t shift = level * FANOUT_BITS, at
    cdef bint closed = True
    cdef Box* inner
    walk.steps += FANOUT
    for at in range(max(inside.first, walk.positions.first >> shift), min(inside.end, last_in(walk, shift) + 1)):
        if level == 0:
            closed &= try_node(s, walk, s.turn.tree.order[at])
            continue
        inner = box_at(s, level - 1, at)
        if inner.closed_in == s.bounds.series or not may_hold(walk, inner):
            continue
        if may_be_tighter(s, walk, inner) and not is_ruled_out(s, walk, level - 1, at):
            closed &= try_box(s, walk, level - 1, at)
        else:
            closed = False
    if closed and walk.key.source == FREE:
        box_at(s, level, index).closed_in = s.bounds.series
    return closed


cdef inline int32_t last_in(Walk* walk, int32_t shift) noexcept nogil:
    return (walk.positions.end - 1) >> shift


cdef bint try_few_nodes(State* s, Walk* walk) noexcept nogil:
    """Try all nodes of a mask that has few, as that of a DaemonSet's pod has. False if it has more."""
    cdef int32_t nodes[FANOUT]
    cdef int32_t size = 0, i
    cdef uint8_t* found = <uint8_t*>memchr(walk.mask, 1, s.nodes)
    while found:
        if size == FANOUT:
            return False
        nodes[size] = found - walk.mask
        found = <uint8_t*>memchr(found + 1, 1, s.nodes - nodes[size] - 1)
        size += 1
    for i in range(size):
        if walk.positions.first <= s.turn.tree.position[nodes[i]] < walk.positions.end:
            try_node(s, walk, nodes[i])
    return True


cdef void set_amounts(State* s, Walk* walk) noexcept nogil:
    cdef Need* need = &s.needs[walk.request.first]
    cdef int32_t i
    walk.fully_bounded = is_plain(walk.request) and walk.key.source == FREE
    for i in range(BOUNDED):
        walk.amounts[i] = 0
    for i in range(walk.request.count):
        if need[i].index < BOUNDED:
            walk.amounts[need[i].index] = need[i].amount
        else:
            walk.fully_bounded = False
    walk.scarcer = scarcer(s, walk.amounts[<int>CPU], walk.amounts[<int>MEMORY])


cdef bint survey_rules(State* s, Walk* walk, int32_t leaf) noexcept nogil:
    """False for the first pod of several with affinity to each other, which has to leave room for the rest."""
    cdef Fit* fit = fit_of(s, leaf)
    cdef Rule* rule
    cdef Survey found
    cdef int64_t floor = 0
    cdef int32_t i
    walk.hard_count = walk.soft_count = 0
    walk.scores = &s.scores[fit.score * s.stride] if fit.score >= 0 else NULL
    walk.top_score = largest(walk.scores, s.nodes) if walk.scores else 0
    for i in range(fit.rules):
        rule = &s.rules[fit.first_rule + i]
        if not may_matter(s, rule):
            continue
        found = survey(s, rule)
        if rule.kind >= PREFER:
            walk.soft[walk.soft_count] = found
            walk.soft_count += 1
            walk.top_score += max(0, weighted(rule, found.pods.total))
        if rule_count(s, fit) and applies(s, rule):
            if rule.kind == NEED and not found.pods.total and lacking(s, leaf) > 1:
                return False
            walk.hard[walk.hard_count] = found
            walk.hard_count += 1
            floor += 0 if may_reopen(s, rule) else found.pods.least + found.with_promised.least
    if floor != s.bounds.series_floor or not is_stepwise(s, leaf):
        s.bounds.series_floor = floor
        begin_series(s)
    return True


cdef inline bint rules_need_a_scan(State* s, Fit* fit) noexcept nogil:
    """Views cope with pods that keep each other off a node. For any other rule, all nodes are gone through."""
    cdef int32_t i
    for i in range(fit.first_rule, fit.first_rule + fit.rules):
        if s.rules[i].kind != AVOID or not by_node(s, s.rules[i].key):
            return True
    return False


cdef inline int32_t* walk_cost(State* s, ViewKey* key) noexcept nogil:
    cdef Request* request = &s.requests[key.request]
    cdef int32_t shared = request.gpu_only_request if request.thousandths and key.source == FREE else key.request
    return &s.bounds.walk_costs[(mix(mix(shared, key.mask), key.source) >> 20) % WALK_COSTS]


cdef bint view_pays(State* s, ViewKey* key) noexcept nogil:
    """Once the views are crowded, a shape gets one only when going without has cost as much as counting would."""
    if s.views.recounts < VIEWS or is_cached(s, key[0]):
        return True
    if walk_cost(s, key)[0] <= s.nodes:
        return False
    walk_cost(s, key)[0] = 0
    return True


cdef int32_t tightest_node(State* s, int32_t leaf, int32_t scope, int32_t source) noexcept nogil:
    """The node's domain that `use_fragments` would pick for one pod, or -1. UNDECIDED leaves it to the views."""
    cdef Fit* fit = fit_of(s, leaf)
    cdef bint scans = rules_need_a_scan(s, fit)
    cdef int32_t first_leaf = s.turn.tree.start[s.turn.tree.depth]
    cdef Walk walk
    cdef Range leaves
    walk.key = view_key(s, fit, source)
    if fit.rules > MOST_RULES or (not scans and view_pays(s, &walk.key)) or not survey_rules(s, &walk, leaf):
        return UNDECIDED
    leaves = below(s.turn.tree, scope, s.turn.tree.depth)
    walk.positions = Range(leaves.first - first_leaf, leaves.end - first_leaf)
    walk.request, walk.mask = &s.requests[fit.request], &s.masks[walk.key.mask * s.stride]
    walk.best, walk.steps = Choice(-1, 0, 0, 0), 0
    if not try_few_nodes(s, &walk):
        update_bounds(s)
        set_amounts(s, &walk)
        try_box(s, &walk, s.bounds.top, 0)
    if not scans:
        walk_cost(s, &walk.key)[0] += walk.steps
    return walk.best.domain
