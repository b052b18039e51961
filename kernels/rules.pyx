"""Rules between pods (ports, affinity, anti-affinity, spread) and slices, applied on top of a shape's counts."""

from libc.string cimport memcpy, memset

from .records cimport AVOID, AVOID_STRANGERS, EVERY_NODE, ONE_GPU, PREFER_STRANGERS, SPREAD, Pod
from .state cimport NONE_FITS, carries, fit_of, is_leaf, lacking, level_of, value_at
from .tree cimport Range, Tree, below, depth_of, leaf_of, node_of
from .turn_state cimport NO_LEVELS, NO_RULES
from .vector cimport sum_children
from .view_state cimport FREE, VIEW_TAGS, ViewKey
from .views cimport counts_for, holds_tag, plain_counts

cdef enum:
    # A tag with more pods than this, plus one for every few nodes, is worth a view. Fewer are struck out one by one.
    COMMON_TAG = 48
    NODES_PER_CARRIER = 8

# A rule, with the pods of its tag tallied by value in `s.scratch.tallies`.
cdef struct Survey:
    Rule* rule
    int32_t total
    int32_t least


cdef inline int32_t rule_count(State* s, Fit* fit) noexcept nogil:
    return 0 if s.turn.relaxed & NO_RULES and s.turn.relaxed & NO_LEVELS else fit.rules


cdef inline bint applies(State* s, Rule* rule) noexcept nogil:
    """Anti-affinity between gangs is relaxed along with levels, as both are matters of topology."""
    if rule.kind >= PREFER:
        return rule.kind == PREFER_STRANGERS and 0 < s.turn.avoid_from_weight <= -rule.amount
    return not s.turn.relaxed & (NO_LEVELS if rule.kind == AVOID_STRANGERS else NO_RULES)


cdef bint one_per_node(State* s, Fit* fit) noexcept nogil:
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef int32_t i
    for i in range(rule_count(s, fit)):
        if rule[i].kind == AVOID and rule[i].own and applies(s, &rule[i]) and by_node(s, rule[i].key):
            return True
    return False


cdef bint is_stepwise(State* s, int32_t leaf) noexcept nogil:
    """Whether placing one of the leaf's pods changes where the next may go, beyond that node."""
    cdef Fit* fit = fit_of(s, leaf)
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef int32_t i
    for i in range(rule_count(s, fit)):
        if rule[i].own and applies(s, &rule[i]) and reaches_far(s, &rule[i]):
            return True
    return False


cdef int32_t next_avoided_weight(State* s) noexcept nogil:
    """The lightest wish to avoid other gangs that outweighs `s.turn.avoid_from_weight`, or 0."""
    cdef int32_t part, i, lightest = 0
    cdef Rule* rule
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        for i in range(fit_of(s, part).rules):
            rule = &s.rules[fit_of(s, part).first_rule + i]
            if rule.kind == PREFER_STRANGERS and -rule.amount > s.turn.avoid_from_weight and s.tags[rule.tag].size:
                lightest = min(lightest, -rule.amount) if lightest else -rule.amount
    return lightest


cdef Survey survey(State* s, Rule* rule) noexcept nogil:
    cdef Survey result = Survey(rule, 0, 0)
    cdef bint strangers = rule.kind == AVOID_STRANGERS or rule.kind == PREFER_STRANGERS
    cdef int32_t value, mark = s.tags[rule.tag].head
    cdef Pod* pod
    memset(s.scratch.tallies, 0, s.nodes * sizeof(int32_t))
    while mark >= 0:
        pod = &s.pods[s.marks[mark].pod]
        value = value_at(s, rule.key, pod.node)
        if value >= 0 and not (strangers and pod.gang == s.turn.gang):
            if rule.kind != SPREAD or s.masks[rule.mask * s.stride + pod.node]:
                s.scratch.tallies[value] += 1
                result.total += 1
        mark = s.marks[mark].next
    if rule.kind == SPREAD:
        result.least = emptiest_domain(s, rule)
    return result


cdef int32_t emptiest_domain(State* s, Rule* rule) noexcept nogil:
    cdef int32_t node, value, domains = 0, least = NONE_FITS
    memset(s.scratch.node_counts, 0, s.nodes * sizeof(int32_t))
    for node in range(s.nodes):
        value = value_at(s, rule.key, node)
        if value >= 0 and s.masks[rule.mask * s.stride + node] and not s.scratch.node_counts[value]:
            s.scratch.node_counts[value] = 1
            domains += 1
            least = min(least, s.scratch.tallies[value])
    return least if domains >= max(1, rule.min_domains) else 0


cdef inline bint permits(State* s, Survey* found, int32_t node) noexcept nogil:
    cdef Rule* rule = found.rule
    cdef int32_t value = value_at(s, rule.key, node)
    if rule.kind <= AVOID_STRANGERS or rule.kind == PREFER_STRANGERS:
        return value < 0 or s.scratch.tallies[value] == 0
    if value < 0:
        return False
    if rule.kind == SPREAD:
        return s.scratch.tallies[value] + rule.own - found.least <= rule.amount
    return s.scratch.tallies[value] > 0 or (found.total == 0 and rule.own)


cdef bint rules_permit(State* s, Fit* fit, int32_t node, bint avoidance_only) noexcept nogil:
    """Whether one more pod may go to the node, as things stand."""
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef Survey found
    cdef int32_t i
    for i in range(rule_count(s, fit)):
        if applies(s, &rule[i]) and (rule[i].kind <= AVOID_STRANGERS or not avoidance_only):
            found = survey(s, &rule[i])
            if not permits(s, &found, node):
                return False
    return True


cdef inline bint carried_by_gang(State* s, int32_t tag) noexcept nogil:
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part) and s.parts[part].waiting and carries(s, s.parts[part].end_pod - 1, tag):
            return True
    return False


cdef inline void strike(State* s, int32_t domain, int32_t scope) noexcept nogil:
    cdef int32_t pods = s.scratch.narrowed[domain]
    while pods and domain >= scope:
        s.scratch.narrowed[domain] -= pods
        domain = s.turn.tree.parent[domain]


cdef void strike_carriers(State* s, int32_t tag, int32_t scope, Range leaves) noexcept nogil:
    """Count the scope's nodes that hold the tag as full, going by its pods or by those nodes, whichever are fewer."""
    cdef int32_t mark = s.tags[tag].head, leaf
    if leaves.end - leaves.first < s.tags[tag].size // 2:
        for leaf in range(leaves.first, leaves.end):
            if s.scratch.narrowed[leaf] and holds_tag(s, node_of(s.turn.tree, leaf), tag):
                strike(s, leaf, scope)
        return
    while mark >= 0:
        leaf = leaf_of(s.turn.tree, s.marks[mark].node)
        if leaves.first <= leaf < leaves.end:
            strike(s, leaf, scope)
        mark = s.marks[mark].next


cdef Range copy_scope(State* s, int32_t* counts, int32_t scope) noexcept nogil:
    """Start narrowing the counts of a domain and all under it. Returns its nodes."""
    cdef Range span = Range(scope, scope + 1)
    while True:
        memcpy(&s.scratch.narrowed[span.first], &counts[span.first], (span.end - span.first) * sizeof(int32_t))
        if span.first >= s.turn.tree.start[s.turn.tree.depth]:
            return span
        span = Range(s.turn.tree.first_child[span.first], s.turn.tree.first_child[span.end])


cdef void strike_nodes(State* s, Rule* rule, Range leaves, int32_t pods) noexcept nogil:
    cdef Survey found = survey(s, rule)
    cdef int32_t leaf
    for leaf in range(leaves.first, leaves.end):
        if s.scratch.narrowed[leaf] and not permits(s, &found, node_of(s.turn.tree, leaf)):
            s.scratch.narrowed[leaf] = 0
    if rule.kind != NEED or found.total or pods < 2:
        return
    # The first pod decides the domain for all that follow, so it must pick one with room for them.
    for leaf in range(leaves.first, leaves.end):
        if s.scratch.narrowed[leaf]:
            s.scratch.tallies[value_at(s, rule.key, node_of(s.turn.tree, leaf))] += s.scratch.narrowed[leaf]
    for leaf in range(leaves.first, leaves.end):
        if s.scratch.narrowed[leaf] and s.scratch.tallies[value_at(s, rule.key, node_of(s.turn.tree, leaf))] < pods:
            s.scratch.narrowed[leaf] = 0


cdef void sum_up(State* s, Fit* fit, int32_t scope, int32_t slices) noexcept nogil:
    """Sum the narrowed counts from the nodes up to the scope, keeping only whole slices at their levels."""
    cdef Tree* tree = s.turn.tree
    cdef int32_t level, i, domain, top = depth_of(tree, scope)
    cdef Range span
    for level in range(tree.depth, top - 1, -1):
        span = below(tree, scope, level)
        if level < tree.depth:
            sum_children(s.scratch.narrowed, tree.first_child, span.first, span.end)
        for i in range(slices - 1, -1, -1):
            if max(top, level_of(s, fit.slice_level[i])) == level:
                for domain in range(span.first, span.end):
                    s.scratch.narrowed[domain] -= s.scratch.narrowed[domain] % fit.slice_size[i]


cdef inline bint joins_key(State* s, Rule* rule, ViewKey* key) noexcept nogil:
    cdef int32_t i
    cdef bint common = s.tags[rule.tag].size > COMMON_TAG + s.nodes // NODES_PER_CARRIER
    if rule.kind == AVOID and common and by_node(s, rule.key):
        for i in range(VIEW_TAGS):
            if key.tags[i] < 0 or key.tags[i] == rule.tag:
                key.tags[i] = rule.tag
                return True
    return False


cdef int32_t* counts_under_rules(State* s, int32_t part, int32_t scope, int32_t source, bint lasting) noexcept nogil:
    """How many of the part's pods fit in each domain of the scope. Right until the next call or move.

    `lasting` leaves out slices and the rules that the gang's own pods could still come to meet.
    """
    cdef Fit* fit = fit_of(s, part)
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef int32_t mask = fit.base_mask if s.turn.relaxed & NO_LEVELS else fit.mask
    cdef int32_t slices = 0 if lasting or s.turn.relaxed & NO_LEVELS else fit.slices
    cdef ViewKey key = ViewKey(source, s.turn.tree_index, mask, fit.request, s.node_limit, [-1, -1])
    cdef int32_t* counts
    cdef bint narrows = slices > 0, stale_sums = slices > 0
    cdef int32_t i
    cdef Range leaves
    if one_per_node(s, fit):
        key.limit = 1
    for i in range(rule_count(s, fit)):
        if applies(s, &rule[i]) and not joins_key(s, &rule[i], &key):
            narrows |= rule[i].kind >= NEED or s.tags[rule[i].tag].size > 0
    counts = counts_for(s, key)
    if not narrows:
        return counts
    leaves = copy_scope(s, counts, scope)
    for i in range(rule_count(s, fit)):
        if not applies(s, &rule[i]) or joins_key(s, &rule[i], &key):
            continue
        if rule[i].kind == AVOID and by_node(s, rule[i].key):
            strike_carriers(s, rule[i].tag, scope, leaves)
        elif not (lasting and NEED <= rule[i].kind <= SPREAD and carried_by_gang(s, rule[i].tag)):
            strike_nodes(s, &rule[i], leaves, lacking(s, part))
            stale_sums = True
    if stale_sums:
        sum_up(s, fit, scope, slices)
    return s.scratch.narrowed


cdef int32_t* scores_for(State* s, Fit* fit) noexcept nogil:
    """How much the part's soft preferences like each node, or NULL if it has none."""
    cdef int32_t* scores = &s.scores[fit.score * s.stride] if fit.score >= 0 else NULL
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef int32_t i, node, value
    for i in range(fit.rules):
        if rule[i].kind < PREFER or s.tags[rule[i].tag].size == 0:
            continue
        survey(s, &rule[i])
        for node in range(s.nodes):
            value = value_at(s, rule[i].key, node)
            s.scratch.node_scores[node] = (scores[node] if scores else 0) + (
                rule[i].amount * min(s.scratch.tallies[value], 1000) if value >= 0 else 0
            )
        scores = s.scratch.node_scores
    return scores


cdef Room room_for(State* s, int32_t part, int32_t scope, int32_t source) noexcept nogil:
    cdef Room room
    room.gpus = plain_counts(s, FREE, EVERY_NODE, ONE_GPU)
    room.brief_gpus = s.views.last.brief
    room.count = counts_under_rules(s, part, scope, source, False)
    room.brief_count = s.views.last.brief if room.count == s.views.last.count else NULL
    room.score = scores_for(s, fit_of(s, part))
    return room
