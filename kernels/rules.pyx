"""Rules between pods (ports, affinity, anti-affinity, spread) and slices, applied on top of a shape's counts."""

from libc.stdint cimport INT32_MAX, int64_t
from libc.string cimport memcpy, memset

from .counting cimport holds_tag
from .records cimport AVOID, EVERY_NODE, LIMIT, ONE_GPU, SHARE, SPREAD
from .state cimport carries, fit_of, is_leaf, lacking, level_of, value_at
from .tallies cimport Survey, carrier_count, depends_on_order, may_matter, permits, pods_at, survey, weighted
from .tree cimport Range, Tree, below, depth_of, leaf_of, node_of
from .vector cimport largest, sum_children
from .view_state cimport FREE, VIEW_TAGS, WHOLE
from .views cimport counts_for, plain_counts

cdef enum:
    # A tag with more pods than this, plus one for every few nodes, is worth a view. Fewer are taken out one by one.
    COMMON_TAG = 48
    NODES_PER_CARRIER = 8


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
            if rule.kind == PREFER_OTHER_GANGS and -rule.amount > s.turn.avoid_from_weight and carrier_count(s, rule):
                lightest = min(lightest, -rule.amount) if lightest else -rule.amount
    return lightest


cdef bint avoidance_permits(State* s, Fit* fit, int32_t node) noexcept nogil:
    """Whether ports, anti-affinity and limits let one more pod go to the node, as things stand."""
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef Survey found
    cdef int32_t i
    for i in range(rule_count(s, fit)):
        if (rule[i].kind <= AVOID_OTHER_GANGS or rule[i].kind == LIMIT) and applies(s, &rule[i]):
            found = survey(s, &rule[i])
            if not permits(&found, value_at(s, rule[i].key, node)):
                return False
    return True


cdef inline bint brings(State* s, int32_t part, int32_t tag) noexcept nogil:
    return is_leaf(s, part) and s.parts[part].waiting and carries(s, s.parts[part].end_pod - 1, tag)


cdef inline bint carried_by_gang(State* s, int32_t tag) noexcept nogil:
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if brings(s, part, tag):
            return True
    return False


cdef inline void exclude(State* s, int32_t domain, int32_t scope) noexcept nogil:
    cdef int32_t pods = s.scratch.narrowed[domain]
    while pods and domain >= scope:
        s.scratch.narrowed[domain] -= pods
        domain = s.turn.tree.parent[domain]


cdef void exclude_carriers(State* s, int32_t tag, int32_t scope, Range leaves) noexcept nogil:
    """Count the scope's nodes that hold the tag as full, going by its pods or by those nodes, whichever are fewer."""
    cdef int32_t mark = s.tags[tag].head, leaf
    if leaves.end - leaves.first < s.tags[tag].size // 2:
        for leaf in range(leaves.first, leaves.end):
            if s.scratch.narrowed[leaf] and holds_tag(s, node_of(s.turn.tree, leaf), tag):
                exclude(s, leaf, scope)
        return
    while mark >= 0:
        leaf = leaf_of(s.turn.tree, s.marks[mark].node)
        if leaves.first <= leaf < leaves.end:
            exclude(s, leaf, scope)
        mark = s.marks[mark].next


cdef Range copy_scope(State* s, int32_t* counts, int32_t scope) noexcept nogil:
    """Start narrowing the counts of a domain and all under it. Returns its nodes."""
    cdef Range span = Range(scope, scope + 1)
    while True:
        memcpy(&s.scratch.narrowed[span.first], &counts[span.first], (span.end - span.first) * sizeof(int32_t))
        if span.first >= s.turn.tree.start[s.turn.tree.depth]:
            return span
        span = Range(s.turn.tree.first_child[span.first], s.turn.tree.first_child[span.end])


cdef void exclude_refused(State* s, Rule* rule, Range leaves) noexcept nogil:
    cdef Survey found = survey(s, rule)
    cdef int32_t leaf
    for leaf in range(leaves.first, leaves.end):
        if s.scratch.narrowed[leaf] and not permits(&found, value_at(s, rule.key, node_of(s.turn.tree, leaf))):
            s.scratch.narrowed[leaf] = 0


cdef void sum_by_domain(State* s, Rule* rule, int32_t* counts, Range leaves) noexcept nogil:
    """Add up the nodes' counts for each value of the rule's key, in `s.scratch.tallies`."""
    cdef int32_t leaf, value
    memset(s.scratch.tallies, 0, s.nodes * sizeof(int32_t))
    for leaf in range(leaves.first, leaves.end):
        if counts[leaf]:
            value = value_at(s, rule.key, node_of(s.turn.tree, leaf))
            if value >= 0:
                s.scratch.tallies[value] += counts[leaf]


cdef void exclude_small_domains(State* s, Rule* rule, Range leaves, int32_t pods) noexcept nogil:
    """The first pod with affinity to its own kind decides the domain for the rest, so it must pick one with room."""
    cdef int32_t leaf
    sum_by_domain(s, rule, s.scratch.narrowed, leaves)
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


cdef inline bint keeps_off_nodes(State* s, Rule* rule) noexcept nogil:
    """Whether the rule just says that nodes which hold its tag are full."""
    return rule.kind == AVOID and rule.exempt < 0 and by_node(s, rule.key)


cdef inline bint restricts(State* s, Rule* rule) noexcept nogil:
    return applies(s, rule) and may_matter(s, rule)


cdef inline bint joins_key(State* s, Rule* rule, ViewKey* key) noexcept nogil:
    cdef int32_t i
    cdef bint common = s.tags[rule.tag].size > COMMON_TAG + s.nodes // NODES_PER_CARRIER
    if common and keeps_off_nodes(s, rule):
        for i in range(VIEW_TAGS):
            if key.tags[i] < 0 or key.tags[i] == rule.tag:
                key.tags[i] = rule.tag
                return True
    return False


cdef ViewKey view_key(State* s, Fit* fit, int32_t source) noexcept nogil:
    """The view that a part's counts start from."""
    cdef int32_t mask = fit.base_mask if s.turn.relaxed & NO_LEVELS else fit.mask, i
    cdef int32_t limit = 1 if one_per_node(s, fit) else s.node_limit
    cdef ViewKey key = ViewKey(source, s.turn.tree_index, mask, fit.request, limit, [-1, -1])
    for i in range(fit.first_rule, fit.first_rule + rule_count(s, fit)):
        if applies(s, &s.rules[i]):
            joins_key(s, &s.rules[i], &key)
    return key


cdef int32_t* counts_under_rules(State* s, int32_t part, int32_t scope, int32_t source, bint lasting) noexcept nogil:
    """How many of the part's pods fit in each domain of the scope. Right until the next call or move.

    `lasting` leaves out slices and the rules that the gang's own pods could still come to meet.
    """
    cdef Fit* fit = fit_of(s, part)
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef int32_t slices = 0 if lasting or s.turn.relaxed & NO_LEVELS else fit.slices
    cdef ViewKey key = view_key(s, fit, source)
    cdef int32_t* counts = counts_for(s, key)
    cdef bint narrows = slices > 0, stale_sums = slices > 0
    cdef int32_t i
    cdef Range leaves
    for i in range(rule_count(s, fit)):
        narrows |= restricts(s, &rule[i]) and not joins_key(s, &rule[i], &key)
    if not narrows:
        return counts
    leaves = copy_scope(s, counts, scope)
    for i in range(rule_count(s, fit)):
        if not restricts(s, &rule[i]) or joins_key(s, &rule[i], &key):
            continue
        if keeps_off_nodes(s, &rule[i]):
            exclude_carriers(s, rule[i].tag, scope, leaves)
        elif not (lasting and depends_on_order(&rule[i]) and carried_by_gang(s, rule[i].tag)):
            exclude_refused(s, &rule[i], leaves)
            stale_sums = True
    if not lasting and lacking(s, part) > 1:
        for i in range(rule_count(s, fit)):
            if rule[i].kind == NEED and applies(s, &rule[i]) and not survey(s, &rule[i]).pods.total:
                exclude_small_domains(s, &rule[i], leaves, lacking(s, part))
    if stale_sums:
        sum_up(s, fit, scope, slices)
    return s.scratch.narrowed


cdef bint keeps_together(State* s, int32_t leaf, Rule* rule) noexcept nogil:
    """Whether it is an affinity that only the leaf's waiting pods can meet, so that all of them follow the first."""
    cdef int32_t part
    if rule.kind != NEED or not rule.own or not applies(s, rule) or s.tags[rule.tag].size:
        return False
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if part != leaf and brings(s, part, rule.tag):
            return False
    return True


cdef int32_t room_together(State* s, int32_t leaf, int32_t scope) noexcept nogil:
    """At most so many of the leaf's pods fit in one domain of its affinity to itself. INT32_MAX if it has none."""
    cdef Fit* fit = fit_of(s, leaf)
    cdef Range span = below(s.turn.tree, scope, s.turn.tree.depth)
    cdef int32_t room = INT32_MAX, i
    for i in range(fit.first_rule, fit.first_rule + rule_count(s, fit)):
        if keeps_together(s, leaf, &s.rules[i]):
            sum_by_domain(s, &s.rules[i], counts_under_rules(s, leaf, scope, FREE, True), span)
            room = min(room, largest(s.scratch.tallies, s.nodes))
    return room


cdef bint has_only_own_affinity(State* s) noexcept nogil:
    """Whether any of the current gang's pods, once placed, could leave without breaking a rule of the others."""
    cdef int32_t part, i
    cdef Fit* fit
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        fit = fit_of(s, part)
        for i in range(fit.first_rule, fit.first_rule + fit.rules):
            if s.rules[i].kind in (NEED, SHARE, SPREAD) and not keeps_together(s, part, &s.rules[i]):
                return False
    return True


cdef int32_t* scores_for(State* s, Fit* fit) noexcept nogil:
    """How much the part's soft preferences like each node, or NULL if it has none."""
    cdef int32_t* scores = &s.scores[fit.score * s.stride] if fit.score >= 0 else NULL
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef Survey found
    cdef int32_t i, node, value
    for i in range(fit.rules):
        if rule[i].kind < PREFER or not carrier_count(s, &rule[i]):
            continue
        found = survey(s, &rule[i])
        for node in range(s.nodes):
            value = value_at(s, rule[i].key, node)
            s.scratch.node_scores[node] = (scores[node] if scores else 0) + (
                weighted(&rule[i], pods_at(&found, value)) if value >= 0 else 0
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
    room.whole = NULL
    return room


cdef void spare_whole_nodes(State* s, int32_t leaf, int32_t preferred, Room* room) noexcept nogil:
    """Pods that take at most half a node leave whole nodes to larger ones, unless they ask for few nodes."""
    cdef Fit* fit = fit_of(s, leaf)
    cdef int64_t gpus = s.requests[fit.request].gpus
    if 0 < 2 * gpus <= s.width and 0 <= preferred < s.turn.tree.depth and not (fit.slices or fit.balanced):
        room.whole = plain_counts(s, WHOLE, fit.mask, s.requests[fit.request].gpu_only_request)
