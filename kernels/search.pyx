"""The exact search behind the greedy one: node by node in tree order, how many pods of each leaf go there.

In tree order every level rule is a statement about the counts placed so far, so two paths that reach a node with
the same counts have the same future. A memo of those turns the search into a dynamic programme.
"""

from libc.stdint cimport uint64_t
from libc.stdlib cimport qsort

from .counting cimport pods_on_node
from .deadline cimport should_stop
from .leaf cimport Scope, enter
from .ledger cimport remove_pod, take, undo
from .parts cimport is_needed, is_satisfied
from .pod_order cimport HAS_ORDER, ORDER_UNKNOWN, restore_in_order
from .quota cimport affordable
from .records cimport AVOID, LIMIT, BOUND, GPU, MAX_LEVELS, MAX_NESTING, MEMORY, ORDER_MATTERS, Fit, Request, Rule
from .repacking cimport take_by_repacking
from .rules cimport counts_under_rules, reaches_far
from .state cimport ascending, fit_of, is_leaf, lacking, level_of, mix, required_level, value_at
from .tallies cimport Survey, permits, survey
from .tree cimport Range, below, common_domain, depth_of, leaf_of, node_of, split_cost
from .turn_state cimport MEMO_SLOTS, NO_LEVELS, NO_RULES, SEARCH_CELLS, SEARCH_PARTS, SearchMemo
from .view_state cimport FREE

cdef enum:
    # A step is one choice of pods for a node. Going through this many pods takes about as long.
    PODS_PER_STEP = 16

cdef struct Search:
    int32_t size  # nodes
    int32_t width  # leaves
    int32_t leaves[SEARCH_PARTS]
    int32_t most[SEARCH_PARTS]  # per leaf: the pods that it may come to have
    int32_t last[SEARCH_PARTS]  # per part: the last node that it used, or -1
    int32_t had[SEARCH_PARTS]  # per part: its members before the search
    int32_t* domains  # per node
    int32_t* stops  # per node and level: the first node outside its domain
    int32_t* room  # per node and leaf: the pods that fit from that node on
    double* free  # per node and resource: the same for GPUs, CPU and memory
    int32_t* best  # the leaf and node of each pod in the best layout
    int32_t best_size
    double best_cost
    bint any_will_do
    bint repacks  # it matters which cards its pods get
    int32_t mark
    int64_t steps


cdef inline bint spend(State* s, Search* search, int64_t steps) noexcept nogil:
    """Count some work. False once the search has none left to do."""
    search.steps -= steps
    if should_stop(s, steps * search.width):
        search.steps = -1
    return search.steps >= 0


cdef inline int32_t stop_of(Search* search, int32_t at, int32_t level) noexcept nogil:
    return search.stops[at * MAX_LEVELS + level]


cdef inline int32_t room_from(Search* search, int32_t at, int32_t column) noexcept nogil:
    return search.room[at * search.width + column]


cdef inline int32_t named_level(State* s, int32_t part) noexcept nogil:
    return max(required_level(s, part), level_of(s, fit_of(s, part).preferred))


cdef inline int32_t shared_level(State* s, Search* search, int32_t part, int32_t at) noexcept nogil:
    """The deepest level, down to the one that the part names, at which it would stay in its last domain."""
    cdef int32_t level = named_level(s, part), last = search.last[part - s.turn.root]
    while level and last >= 0 and stop_of(search, last, level) <= at:
        level -= 1
    return level


cdef int32_t window_end(State* s, Search* search, int32_t part) noexcept nogil:
    """The first node that required levels put out of the part's reach."""
    cdef int32_t end = search.size
    while part >= 0:
        if search.last[part - s.turn.root] >= 0:
            end = min(end, stop_of(search, search.last[part - s.turn.root], required_level(s, part)))
        part = s.parts[part].parent
    return end


cdef bint slices_whole(State* s, Search* search, int32_t leaf, int32_t at) noexcept nogil:
    cdef Fit* fit = fit_of(s, leaf)
    cdef int32_t i, last = search.last[leaf - s.turn.root]
    if last >= 0 and not s.turn.relaxed & NO_LEVELS:
        for i in range(fit.slices):
            if stop_of(search, last, level_of(s, fit.slice_level[i])) <= at:
                if (s.parts[leaf].have - search.had[leaf - s.turn.root]) % fit.slice_size[i]:
                    return False
    return True


cdef bint can_finish(State* s, Search* search, int32_t at) noexcept nogil:
    cdef double gpus = 0, cpu = 0, memory = 0
    cdef int32_t column, leaf, need, end, reach = at, possible = 0, room
    cdef Request* request
    for column in range(search.width):
        leaf = search.leaves[column]
        end = max(at, window_end(s, search, leaf))
        room = room_from(search, at, column) - room_from(search, end, column)
        need = lacking(s, leaf) if is_needed(s, leaf) or search.last[leaf - s.turn.root] >= 0 else 0
        if need > room or not slices_whole(s, search, leaf, at):
            return False
        possible += min(room, search.most[column] - s.parts[leaf].have)
        if need:
            request, reach = &s.requests[fit_of(s, leaf).request], max(reach, end)
            gpus += <double>need * request.gpus
            cpu += <double>need * request.cpu
            memory += <double>need * request.memory
    return (
        lacking(s, s.turn.root) <= possible
        and gpus <= search.free[3 * at] - search.free[3 * reach]
        and cpu <= search.free[3 * at + 1] - search.free[3 * reach + 1]
        and memory <= search.free[3 * at + 2] - search.free[3 * reach + 2] + 1e-12 * search.free[2]
    )


cdef bint seen_before(State* s, Search* search, int32_t at, double cost, uint64_t traces) noexcept nogil:
    cdef uint64_t key = mix(s.scratch.memo_salt + traces, at)
    cdef int32_t part
    cdef SearchMemo* slot
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        key = mix(key, s.parts[part].have * 32 + shared_level(s, search, part, at))
    slot = &s.scratch.memo[key % MEMO_SLOTS]
    if slot.key == key and slot.cost <= cost:
        return True
    slot[0] = SearchMemo(key, cost)
    return False


cdef uint64_t trace_of(State* s, int32_t leaf, int32_t node) noexcept nogil:
    """What the future can tell about a pod placed here: its values under far-reaching keys, and who counts it."""
    cdef uint64_t trace = 0
    cdef int32_t part, i
    cdef Rule* rule
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        for i in range(fit_of(s, part).rules):
            rule = &s.rules[fit_of(s, part).first_rule + i]
            if reaches_far(s, rule):
                trace = mix(trace + leaf + 1, value_at(s, rule.key, node) + 2)
                if rule.mask >= 0:
                    trace += s.masks[rule.mask * s.stride + node]
    return trace


cdef bint clashes(State* s, Fit* fit, int32_t node) noexcept nogil:
    """Whether a member that this search placed keeps the pod off the node. The room allows for all other pods."""
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef Survey found
    cdef int32_t i, newest
    if s.turn.relaxed & NO_RULES:
        return False
    for i in range(fit.rules):
        newest = s.tags[rule[i].tag].head
        if rule[i].kind in (AVOID, LIMIT) and newest >= 0 and s.pods[s.marks[newest].pod].gang == s.turn.gang:
            found = survey(s, &rule[i])
            if not permits(&found, value_at(s, rule[i].key, node)):
                return True
    return False


cdef bint has_valid_order(State* s, Search* search) noexcept nogil:
    cdef int32_t i, found
    for i in range(search.mark, s.turn.undo_size):
        remove_pod(s, s.turn.undo_log[i].pod)
    found = restore_in_order(s, &search.steps, False)
    s.turn.gave_up |= found == ORDER_UNKNOWN
    return found == HAS_ORDER


cdef bint is_complete(State* s, Search* search) noexcept nogil:
    cdef int32_t part
    if not is_satisfied(s, s.turn.root):
        return False
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if search.last[part - s.turn.root] >= 0:
            if not is_satisfied(s, part) or s.parts[part].have % s.parts[part].step:
                return False
            if not slices_whole(s, search, part, search.size):
                return False
    return not s.gangs[s.turn.gang].traits & ORDER_MATTERS or has_valid_order(s, search)


cdef bint at_node(State* s, Search* search, int32_t at, double cost, uint64_t traces) noexcept nogil:
    """Explore from a node on. True ends the search."""
    cdef int32_t i
    if is_complete(s, search):
        search.best_cost, search.best_size = cost, s.turn.undo_size - search.mark
        for i in range(search.best_size):
            search.best[2 * i] = s.pods[s.turn.undo_log[search.mark + i].pod].part
            search.best[2 * i + 1] = s.pods[s.turn.undo_log[search.mark + i].pod].node
        return search.any_will_do or cost == 0
    if at == search.size or not can_finish(s, search, at) or seen_before(s, search, at, cost, traces):
        return False
    return at_leaf(s, search, at, 0, cost, traces)


cdef int32_t take_most(State* s, Search* search, int32_t at, int32_t column) noexcept nogil:
    cdef int32_t leaf = search.leaves[column], node = node_of(s.turn.tree, search.domains[at]), taken = 0, plain
    cdef Fit* fit = fit_of(s, leaf)
    cdef int32_t limit = min(
        room_from(search, at, column) - room_from(search, at + 1, column), search.most[column] - s.parts[leaf].have
    )
    if limit <= 0 or window_end(s, search, leaf) <= at:
        return 0
    limit = min(limit, affordable(s, fit.charge))
    plain = pods_on_node(s, s.free, fit.request, node, limit)
    while taken < limit and not clashes(s, fit, node):
        if taken < plain:
            take(s, leaf, node, 1)
        elif not (search.repacks and take_by_repacking(s, leaf, node, search.mark, &search.steps)):
            break
        taken += 1
    spend(s, search, taken // PODS_PER_STEP)
    return taken


cdef bint at_leaf(State* s, Search* search, int32_t at, int32_t column, double cost, uint64_t traces) noexcept nogil:
    cdef int32_t previous[MAX_NESTING]
    cdef int32_t leaf, part, pods, nesting = 0, mark = s.turn.undo_size
    cdef double added = 0
    cdef bint finished = False
    cdef uint64_t trace
    if column == search.width:
        return at_node(s, search, at + 1, cost, traces)
    if not spend(s, search, 1):
        return True
    leaf = part = search.leaves[column]
    pods = take_most(s, search, at, column)
    if pods:
        trace = trace_of(s, leaf, node_of(s.turn.tree, search.domains[at]))
        while part >= 0:
            added += split_cost(shared_level(s, search, part, at), named_level(s, part))
            previous[nesting], search.last[part - s.turn.root] = search.last[part - s.turn.root], at
            part, nesting = s.parts[part].parent, nesting + 1
        while pods and not finished and (search.any_will_do or cost + added < search.best_cost):
            finished = at_leaf(s, search, at, column + 1, cost + added, traces + pods * trace)
            pods -= 1
            undo(s, mark + pods)
        undo(s, mark)
        part, nesting = leaf, 0
        while part >= 0:
            search.last[part - s.turn.root] = previous[nesting]
            part, nesting = s.parts[part].parent, nesting + 1
    return finished or (
        (search.any_will_do or cost < search.best_cost) and at_leaf(s, search, at, column + 1, cost, traces)
    )


cdef int32_t anchored_domain(State* s, int32_t part, int32_t domain) noexcept nogil:
    """The domain that running members tie the part to, or -1."""
    if part != s.turn.root:
        domain = anchored_domain(s, s.parts[part].parent, domain)
    return domain if domain < 0 else enter(s, part, Scope(domain, -1, -1)).domain


cdef void list_leaves(State* s, Search* search) noexcept nogil:
    cdef int32_t part, outer
    cdef bint tops_up
    search.width = 0
    search.repacks = False
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        search.last[part - s.turn.root], search.had[part - s.turn.root] = -1, s.parts[part].have
        if not is_leaf(s, part):
            continue
        tops_up, outer = False, s.parts[part].parent
        while outer >= 0:
            tops_up, outer = tops_up or lacking(s, outer) > leaves_lack(s, outer), s.parts[outer].parent
        search.leaves[search.width] = part
        search.repacks |= s.parts[part].waiting > 0 and s.requests[fit_of(s, part).request].ask >= 0
        search.most[search.width] = s.parts[part].have + (
            s.parts[part].waiting if tops_up else min(s.parts[part].waiting, lacking(s, part))
        )
        search.width += search.most[search.width] > s.parts[part].have


cdef int32_t leaves_lack(State* s, int32_t group) noexcept nogil:
    cdef int32_t part, total = 0
    for part in range(group + 1, s.parts[group].end):
        if is_leaf(s, part) and is_needed(s, part):
            total += lacking(s, part)
    return total


cdef void list_nodes(State* s, Search* search, int32_t domain) noexcept nogil:
    """Keep the nodes that some leaf can use, and what each leaf has room for there."""
    cdef Range span = below(s.turn.tree, domain, s.turn.tree.depth), reach
    cdef int32_t limit = SEARCH_CELLS // (search.width + 1) - 1, column, leaf, at, home
    cdef int32_t* counts
    search.size = 0
    for leaf in range(span.first, span.end):
        s.scratch.node_scores[leaf - span.first] = 0
    for column in range(search.width):
        counts = counts_under_rules(s, search.leaves[column], domain, FREE, True)
        for leaf in range(span.first, span.end):
            s.scratch.node_scores[leaf - span.first] |= counts[leaf]
    for leaf in range(span.first, span.end):
        if s.scratch.node_scores[leaf - span.first] and search.size == limit:
            s.turn.gave_up = True
        elif s.scratch.node_scores[leaf - span.first]:
            search.domains[search.size] = leaf
            search.size += 1
    for column in range(search.width):
        home = anchored_domain(s, search.leaves[column], domain)
        reach = below(s.turn.tree, home, s.turn.tree.depth) if home >= 0 else Range(0, 0)
        counts = counts_under_rules(s, search.leaves[column], domain, FREE, True)
        search.room[search.size * search.width + column] = 0
        for at in range(search.size - 1, -1, -1):
            leaf = search.domains[at]
            search.room[at * search.width + column] = room_from(search, at + 1, column) + (
                counts[leaf] if reach.first <= leaf < reach.end else 0
            )


cdef void measure_nodes(State* s, Search* search) noexcept nogil:
    cdef int32_t at, level, shared, resource
    for resource in range(GPU, MEMORY + 1):
        search.free[3 * search.size + resource] = 0
    for at in range(search.size - 1, -1, -1):
        shared = -1
        if at + 1 < search.size:
            shared = depth_of(s.turn.tree, common_domain(s.turn.tree, search.domains[at], search.domains[at + 1]))
        for level in range(s.turn.tree.depth + 1):
            search.stops[at * MAX_LEVELS + level] = stop_of(search, at + 1, level) if level <= shared else at + 1
        for resource in range(GPU, MEMORY + 1):
            search.free[3 * at + resource] = search.free[3 * (at + 1) + resource] + max(
                0, s.free[resource * s.stride + node_of(s.turn.tree, search.domains[at])]
            )


cdef bint take_best(State* s, Search* search) noexcept nogil:
    cdef int64_t steps = s.header.search_limit
    cdef int32_t i, leaf, node
    for i in range(search.best_size):
        leaf, node = search.best[2 * i], search.best[2 * i + 1]
        if not search.repacks or pods_on_node(s, s.free, fit_of(s, leaf).request, node, 1):
            take(s, leaf, node, 1)
        elif not take_by_repacking(s, leaf, node, search.mark, &steps):
            undo(s, search.mark)
            s.turn.gave_up = True
            return False
    return True


cdef bint search_domain(State* s, int32_t domain, double worst, int64_t* steps) noexcept nogil:
    """Bring the gang to its targets inside the domain: in any way if `worst` is negative, else for less than that.

    Sets `s.turn.gave_up` if a failure proves nothing.
    """
    cdef Search search
    if s.parts[s.turn.root].end - s.turn.root > SEARCH_PARTS:
        s.turn.gave_up = True
        return False
    search.domains, search.room = s.scratch.search_ints, &s.scratch.search_ints[SEARCH_CELLS]
    search.stops = &s.scratch.search_ints[2 * SEARCH_CELLS]
    search.free, search.best = s.scratch.search_sums, s.scratch.pod_list
    search.best_size, search.best_cost, search.any_will_do = -1, worst, worst < 0
    search.mark, search.steps = s.turn.undo_size, steps[0]
    s.scratch.memo_salt = mix(s.scratch.memo_salt + 1, 1)
    list_leaves(s, &search)
    list_nodes(s, &search, domain)
    measure_nodes(s, &search)
    at_node(s, &search, 0, 0, 0)
    steps[0] = search.steps - search.size
    s.turn.gave_up |= search.steps < 0
    if s.order.out_of_time:
        return False
    return search.best_size >= 0 and take_best(s, &search)


cdef double layout_cost(State* s) noexcept nogil:
    """What the search would pay for the gang's members as they lie."""
    cdef double cost = 0
    cdef int32_t part, pod, size, i, shared
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if named_level(s, part) <= required_level(s, part):
            continue
        size = 0
        for pod in range(s.parts[part].first_pod, s.parts[part].end_pod):
            if s.pods[pod].state >= BOUND:
                s.scratch.pod_list[size] = leaf_of(s.turn.tree, s.pods[pod].node)
                size += 1
        qsort(s.scratch.pod_list, size, sizeof(int32_t), ascending)
        for i in range(1, size):
            shared = depth_of(s.turn.tree, common_domain(s.turn.tree, s.scratch.pod_list[i - 1], s.scratch.pod_list[i]))
            cost += split_cost(shared, named_level(s, part))
    return cost
