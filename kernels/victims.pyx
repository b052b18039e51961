"""The cheapest set of victims that lets a gang start: domain by domain, by branch and bound.

All possible victims are removed, then put back one at a time, most costly first, for as long as the gang still fits.
That first descent leaves no needless victim. Backtracking then looks for cheaper sets while steps remain.
"""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .attempt cimport would_fit
from .deadline cimport should_stop
from .eligibility cimport may_take_now
from .greedy cimport list_candidates
from .leaf cimport Scope, enter
from .leavers cimport EVERY_LEAVER, remove_leavers, remove_leavers_on
from .parts cimport is_needed, pods_needed
from .preemption_state cimport FEW_GROUPS, TOO_LITTLE_ROOM, Cost, Survey, VictimGroup
from .quota cimport short_quota
from .records cimport EVERY_NODE, NOMINATED, ONE_GPU, Fit, Pod
from .room_count cimport count_group, start_counting
from .rules cimport reaches_far
from .screen cimport screen_domain
from .state cimport fit_of, is_leaf, lacking, required_level
from .tree cimport Range, below, node_of
from .turn_state cimport NO_QUOTA, Choice
from .vector cimport largest
from .victim_groups cimport (
    charge_group, collect_groups, in_group, is_cheaper, no_cost, pay_for, pods_around, real_state, remove_group,
    restore_group, sort_groups,
)
from .view_state cimport FREE, POTENTIAL
from .views cimport plain_counts

cdef enum:
    WORTH_COUNTING = 7  # backtracking over fewer groups is over too soon to pay for a RoomCount
    STEPS_PER_DOMAIN = 40000
    STEPS_PER_GANG = 400000  # after which the best set so far stands
    SEVERAL_SHAPES_STEP = 16  # what a try counts for when it is more than a look at counts
    STEPS_PER_TRY = 64  # what it counts for towards the next look at the clock

cdef int64_t ANY_PRIORITY = 1LL << 40

cdef struct VictimSearch:
    Cost best
    Cost bound  # for the current domain
    int64_t below_priority  # only such victims could make a cheaper set. It never rises
    int64_t gpus_needed
    bint found
    bint everywhere  # victims outside the domain can help too, through quota or rules
    bint counting  # groups come and go only in `s.preemption.room` and in quota, and stay removed meanwhile
    int32_t domain
    int64_t steps


cdef inline bint fits(State* s, VictimSearch* search) noexcept nogil:
    search.steps += 1 if is_leaf(s, s.turn.root) else SEVERAL_SHAPES_STEP
    if search.counting:
        return s.preemption.room.spare >= 0 and not (search.everywhere and short_quota(s) >= 0)
    if should_stop(s, STEPS_PER_TRY):
        return False
    return short_quota(s) < 0 and would_fit(s, search.domain, s.header.search_limit // 512)


cdef bint may_take_group(State* s, VictimGroup* group) noexcept nogil:
    """Any of its pods may be the one that borrows: a leader without GPUs must not shield its workers."""
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod, tried = -2
    for pod in range(pods.first, pods.end):
        if s.pods[pod].charge != tried and in_group(s, group, pod):
            if may_take_now(s, pod):
                return True
            tried = s.pods[pod].charge
    return False


cdef int32_t remove_enough(State* s, VictimSearch* search, int32_t size) noexcept nogil:
    """Remove groups class by class until the gang fits, and return how many. 0, with none removed, if it never does."""
    cdef int32_t i, removed = 0, threshold = 0
    cdef VictimGroup group
    for i in range(size):
        group = s.preemption.groups[i]
        if may_take_group(s, &group):
            remove_group(s, &group)
            s.preemption.groups[removed] = group
            removed += 1
        if (
            i + 1 < size and s.preemption.groups[i + 1].priority == group.priority
            and s.preemption.groups[i + 1].breaks_budget == group.breaks_budget
        ):
            continue
        if not threshold and removed and fits(s, search):
            threshold = removed
            if size > FEW_GROUPS:
                break
    search.steps += size
    should_stop(s, size * STEPS_PER_TRY)
    if not threshold:
        for i in range(removed):
            restore_group(s, &s.preemption.groups[i])
        return 0
    # Once the highest priority is settled, lower ones cost the same.
    i = 0
    while i < threshold and not s.preemption.groups[i].breaks_budget:
        i += 1
    if i and s.preemption.groups[0].priority != s.preemption.groups[i - 1].priority:
        sort_groups(s.preemption.groups, i, False)
    return removed


cdef int32_t spare_most_costly(State* s, VictimSearch* search, int32_t size) noexcept nogil:
    """Put back the longest tail of groups that the gang can do without, found by bisection."""
    cdef int32_t low = 0, high = size, removed = size, wanted
    while True:
        wanted = (low + high) // 2 if low < high else high
        while removed > wanted:
            removed -= 1
            restore_group(s, &s.preemption.groups[removed])
        while removed < wanted:
            remove_group(s, &s.preemption.groups[removed])
            removed += 1
        if low >= high:
            return removed
        if fits(s, search):
            high = wanted
        else:
            low = wanted + 1


cdef bint asks_for_cards(State* s) noexcept nogil:
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if s.requests[fit_of(s, part).request].ask >= 0:
            return True
    return False


cdef inline bint are_interchangeable(State* s, VictimGroup* a, VictimGroup* b) noexcept nogil:
    cdef Pod* left = &s.pods[a.pod]
    cdef Pod* right = &s.pods[b.pod]
    return (
        not (a.extent or b.extent) and left.node == right.node and left.request == right.request
        and left.part == right.part and left.priority == right.priority and left.budgets == right.budgets
        and left.marks + right.marks == 0
        and (left.cards == right.cards or (s.requests[left.request].gpus and not asks_for_cards(s)))
    )


cdef inline void evict(State* s, Cost* cost, VictimGroup* group) noexcept nogil:
    group.evicted = True
    group.priority_before = cost.priority
    pay_for(s, cost, group, 1)
    if real_state(s, group.pod) != NOMINATED:
        cost.priority = max(cost.priority, group.priority)


cdef inline void reprieve(State* s, Cost* cost, VictimGroup* group) noexcept nogil:
    group.evicted = False
    pay_for(s, cost, group, -1)
    cost.priority = group.priority_before


cdef inline bint is_promising(VictimSearch* search, Cost* cost) noexcept nogil:
    cdef Cost least = Cost(
        budgets=cost.budgets, priority=max(cost.priority, search.bound.priority),
        gpus=max(cost.gpus, search.bound.gpus), pods=max(cost.pods, search.bound.pods),
        essential=max(cost.essential, search.bound.essential),
    )
    return not search.found or is_cheaper(&least, &search.best)


cdef void keep_best(State* s, VictimSearch* search, Cost* cost, int32_t size) noexcept nogil:
    cdef int32_t i
    search.best = cost[0]
    search.found = True
    s.preemption.victim_count = 0
    for i in range(size):
        if s.preemption.groups[i].evicted:
            s.preemption.victims[s.preemption.victim_count] = s.preemption.groups[i]
            s.preemption.victim_count += 1


cdef inline void count_as_gone(State* s, VictimSearch* search, int32_t at, int32_t sign) noexcept nogil:
    count_group(&s.preemption.room, at, sign)
    if search.everywhere:
        charge_group(s, &s.preemption.groups[at], -sign)


cdef inline void take_out(State* s, VictimSearch* search, int32_t at) noexcept nogil:
    if search.counting:
        count_as_gone(s, search, at, 1)
    else:
        remove_group(s, &s.preemption.groups[at])


cdef inline bint try_to_spare(State* s, VictimSearch* search, int32_t at) noexcept nogil:
    """Put a group back if the gang then still fits."""
    if search.counting:
        count_as_gone(s, search, at, -1)
    else:
        restore_group(s, &s.preemption.groups[at])
    if fits(s, search):
        return True
    take_out(s, search, at)
    return False


cdef void branch(State* s, VictimSearch* search, int32_t size, int64_t steps) noexcept nogil:
    """Decide on each removed group from the last down. Leaves every group put back."""
    cdef VictimGroup* groups = s.preemption.groups
    cdef Cost cost = no_cost()
    cdef int64_t deadline = search.steps + steps
    cdef int32_t at = size  # the groups from here on are decided
    cdef int32_t i
    cdef bint follows_its_equal, is_back
    search.counting = WORTH_COUNTING <= size <= FEW_GROUPS and start_counting(s, search.domain, size)
    while True:
        while at and is_promising(search, &cost):
            at -= 1
            # Sparing it in place of an equal one has been tried already.
            follows_its_equal = (
                at + 1 < size and groups[at + 1].evicted and are_interchangeable(s, &groups[at], &groups[at + 1])
            )
            if follows_its_equal or not try_to_spare(s, search, at):
                evict(s, &cost, &groups[at])
        if at == 0 and is_promising(search, &cost):
            keep_best(s, search, &cost, size)
        if search.steps >= deadline or should_stop(s, 1):
            break
        while at < size and groups[at].evicted:
            reprieve(s, &cost, &groups[at])
            at += 1
        if at == size:
            break
        take_out(s, search, at)
        evict(s, &cost, &groups[at])
    for i in range(size):
        is_back = i >= at and not groups[i].evicted
        if is_back and search.counting:
            count_as_gone(s, search, i, 1)  # as it still is in the ledger
        if search.counting or not is_back:
            restore_group(s, &groups[i])
        if groups[i].evicted:
            reprieve(s, &cost, &groups[i])
    search.counting = False


cdef int64_t priority_to_beat(VictimSearch* search) noexcept nogil:
    """Only victims under this priority could make a cheaper set in the current domain."""
    cdef Cost same_priority = Cost(budgets=0, priority=search.best.priority, gpus=0, pods=0, essential=0)
    if search.found and search.best.budgets == 0:
        return search.best.priority + is_promising(search, &same_priority)
    return ANY_PRIORITY


cdef void search_in_domain(State* s, VictimSearch* search) noexcept nogil:
    cdef int32_t size = collect_groups(s, search.domain, search.everywhere, search.below_priority)
    size = remove_enough(s, search, size)
    if size > FEW_GROUPS:
        size = spare_most_costly(s, search, size)
    if size:
        branch(s, search, size, STEPS_PER_DOMAIN if size <= FEW_GROUPS else 0)


cdef bint reaches_beyond_nodes(State* s) noexcept nogil:
    cdef int32_t part, i
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        for i in range(fit_of(s, part).rules):
            if reaches_far(s, &s.rules[fit_of(s, part).first_rule + i]):
                return True
    return False


cdef int64_t gpus_needed(State* s) noexcept nogil:
    cdef double total = 0
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part) and is_needed(s, part):
            total += <double>lacking(s, part) * s.requests[fit_of(s, part).request].gpus
    return <int64_t>min(total, 1e15)


cdef int most_gpus_first(const void* left, const void* right) noexcept nogil:
    cdef const Choice* a = <const Choice*>left
    cdef const Choice* b = <const Choice*>right
    return b.gpus - a.gpus if a.gpus != b.gpus else a.domain - b.domain


cdef bint lacks_only_quota(State* s, int32_t scope, int32_t listed_domains) noexcept nogil:
    cdef bint has_room
    s.scratch.choices_used += listed_domains
    s.turn.relaxed = NO_QUOTA
    has_room = would_fit(s, scope, s.header.search_limit // 512)
    s.turn.relaxed = 0
    s.scratch.choices_used -= listed_domains
    return has_room


cdef inline bint needs_one_pod(State* s) noexcept nogil:
    return is_leaf(s, s.turn.root) and pods_needed(s, s.turn.root) == 1


cdef int32_t list_domains(State* s, int32_t scope, bint everywhere) noexcept nogil:
    """The domains that evictions could open, those with most free GPUs first."""
    cdef Choice* found = &s.scratch.choices[s.scratch.choices_used]
    cdef int32_t size, i, level = required_level(s, s.turn.root)
    cdef int32_t* gpus
    cdef bint is_sorted = True
    if needs_one_pod(s) and s.nodes <= FEW_GROUPS:
        level = s.turn.tree.depth
    size = list_candidates(s, s.turn.root, scope, level, POTENTIAL)
    if size > 1 and everywhere and lacks_only_quota(s, scope, size):
        found[0].domain = scope  # where does not matter
        size = 1
    gpus = plain_counts(s, FREE, EVERY_NODE, ONE_GPU)
    for i in range(size):
        found[i].gpus = gpus[found[i].domain]
        is_sorted &= i == 0 or found[i].gpus <= found[i - 1].gpus
    if not is_sorted:
        qsort(found, size, sizeof(Choice), most_gpus_first)
    return size


cdef void remove_other_leavers(State* s) noexcept nogil:
    """Pods that the gang could not have evicted may be ending anyway. Their room is worth waiting for."""
    cdef int32_t i, pod
    cdef VictimGroup* group
    cdef Range pods
    if not s.preemption.survey.takes_all_leavers:
        remove_leavers(s, EVERY_LEAVER)
    for i in range(s.preemption.victim_count):
        group = &s.preemption.victims[i]
        pods = pods_around(s, group)
        for pod in range(pods.first, pods.end):
            if in_group(s, group, pod):
                remove_leavers_on(s, s.pods[pod].node, EVERY_LEAVER)


cdef void drop_needless(State* s, VictimSearch* search) noexcept nogil:
    """One more descent over the whole cluster, as a victim may be needless once other domains count too."""
    cdef int32_t i, size = s.preemption.victim_count
    remove_other_leavers(s)
    memcpy(s.preemption.groups, s.preemption.victims, size * sizeof(VictimGroup))
    for i in range(size):
        remove_group(s, &s.preemption.groups[i])
    search.domain = 0
    s.preemption.victim_count = 0
    for i in range(size - 1, -1, -1):
        restore_group(s, &s.preemption.groups[i])
        if not fits(s, search):
            remove_group(s, &s.preemption.groups[i])
            s.preemption.victims[s.preemption.victim_count] = s.preemption.groups[i]
            s.preemption.victim_count += 1


cdef Cost least_cost(Survey* survey, int64_t missing_gpus) noexcept nogil:
    """No set of victims that frees this many GPUs costs less."""
    cdef int64_t thousandths = 1000 * max(0, missing_gpus)
    cdef int64_t pods = max(1, (thousandths + survey.most_thousandths - 1) // max(1, survey.most_thousandths))
    if survey.unbounded:
        return no_cost()
    return Cost(
        budgets=0, priority=survey.lowest_priority, gpus=thousandths, pods=pods,
        essential=0 if survey.any_surplus else pods,
    )


cdef bint try_domain(State* s, VictimSearch* search, int32_t domain, int32_t free_gpus) noexcept nogil:
    """Look for a cheaper set in the next domain. False if the search is over."""
    cdef Survey* survey = &s.preemption.survey
    if (search.found and search.steps > STEPS_PER_GANG) or should_stop(s, 1):
        return False
    search.domain = domain
    search.bound = least_cost(survey, search.gpus_needed - free_gpus)
    search.below_priority = priority_to_beat(search)
    if search.below_priority <= survey.lowest_priority:
        return False  # later domains have no more free GPUs, so their bounds are no lower
    if search.below_priority == ANY_PRIORITY or screen_domain(s, domain, search.below_priority):
        search_in_domain(s, search)
    return True


cdef bint search_domains(State* s, VictimSearch* search, int32_t scope) noexcept nogil:
    """False if evictions could open none."""
    cdef Choice* domains = &s.scratch.choices[s.scratch.choices_used]
    cdef int32_t i, size = list_domains(s, scope, search.everywhere)
    s.scratch.choices_used += size
    for i in range(size):
        if not try_domain(s, search, domains[i].domain, domains[i].gpus):
            break
    s.scratch.choices_used -= size
    return size > 0


cdef bint search_nodes(State* s, VictimSearch* search, int32_t scope) noexcept nogil:
    """The same for a single pod, in the same order. It mostly ends after a few nodes, so they are not listed first."""
    cdef Fit* fit = fit_of(s, s.turn.root)
    cdef Range leaves = below(s.turn.tree, scope, s.turn.tree.depth)
    cdef int32_t* lowest = s.preemption.survey.lowest_on_node
    cdef int32_t* room = plain_counts(s, POTENTIAL, fit.mask, fit.request)
    cdef int32_t* gpus = plain_counts(s, FREE, EVERY_NODE, ONE_GPU)
    cdef int32_t leaf, next_most, most = largest(&gpus[leaves.first], leaves.end - leaves.first)
    if not room[scope]:
        return False
    while most >= 0:
        next_most = -1
        for leaf in range(leaves.first, leaves.end):
            if not room[leaf] or gpus[leaf] > most or lowest[node_of(s.turn.tree, leaf)] >= search.below_priority:
                continue
            if gpus[leaf] < most:
                next_most = max(next_most, gpus[leaf])
                continue
            if not try_domain(s, search, leaf, most):
                return True
            room = plain_counts(s, POTENTIAL, fit.mask, fit.request)
            gpus = plain_counts(s, FREE, EVERY_NODE, ONE_GPU)
        most = next_most
    return True


cdef bint find_victims(State* s) noexcept nogil:
    """Find the victims for the current attempt, list them in `s.preemption.victims` and leave them removed."""
    cdef int32_t scope = enter(s, s.turn.root, Scope(domain=0, preferred=-1, near=-1)).domain
    cdef VictimSearch search = VictimSearch(
        best=no_cost(), bound=no_cost(), below_priority=ANY_PRIORITY, gpus_needed=gpus_needed(s), found=False,
        everywhere=short_quota(s) >= 0 or reaches_beyond_nodes(s), counting=False, domain=0, steps=0,
    )
    cdef bint could_fit = False
    if scope >= 0 and needs_one_pod(s) and not search.everywhere:
        could_fit = search_nodes(s, &search, scope)
    elif scope >= 0:
        could_fit = search_domains(s, &search, scope)
    if not could_fit:
        s.preemption.progress = TOO_LITTLE_ROOM
    if search.found:
        drop_needless(s, &search)
    return search.found and not s.order.out_of_time
