"""The cheapest set of victims that lets a gang start, domain by domain.

In each, `victim_order.pyx` removes possible victims until the gang fits, and `victim_choice.pyx` chooses among them.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .attempt cimport would_fit
from .deadline cimport should_stop
from .entitlement cimport depends_on_victims, is_entitled, is_reclaimed
from .greedy cimport list_candidates
from .leaf cimport Scope, enter
from .leavers cimport EVERY_LEAVER, charge_leavers, remove_leavers, remove_leavers_on
from .lending cimport AS_LAST_RESORT, AT_FIRST, when_to_avoid_borrowing
from .parts cimport is_needed, pods_needed
from .preemption_state cimport FEW_GROUPS, TOO_LITTLE_ROOM, Ceiling, Cost, Survey, VictimGroup
from .quota cimport short_quota
from .reclaim cimport order_of
from .records cimport EVERY_NODE, ONE_GPU, Fit
from .rules cimport reaches_far
from .screen cimport screen_domain
from .state cimport fit_of, is_leaf, lacking, required_level
from .tree cimport Range, below, node_of
from .turn_state cimport NO_QUOTA, Choice
from .vector cimport largest
from .victim_choice cimport is_promising, spare_all_that_can_be
from .victim_groups cimport (
    collect_groups, in_group, no_cost, pods_around, priority_ceiling, remove_group, restore_group,
)
from .victim_order cimport remove_in_order, remove_out_of_order
from .victim_search cimport EVERY_TRY, NO_CHECK, STEPS_PER_GANG, VictimSearch, fits
from .view_state cimport FREE, POTENTIAL
from .views cimport plain_counts


cdef inline Ceiling no_ceiling() noexcept nogil:
    return Ceiling(order=INFINITY, priority=0)


cdef Ceiling ceiling_for(VictimSearch* search) noexcept nogil:
    """What the victims in the current domain have to stay under to beat the best set."""
    cdef Cost of_its_class = no_cost()
    if not search.found or search.best.budgets:
        return no_ceiling()
    of_its_class.order, of_its_class.priority = search.best.order, search.best.priority
    return Ceiling(order=search.best.order, priority=search.best.priority + is_promising(search, &of_its_class))


cdef inline bint evicts_own_work_for_lent_quota(State* s, VictimSearch* search) noexcept nogil:
    cdef int32_t own = s.gangs[s.turn.gang].queue
    return s.preemption.entitlement.claimant == own and 0 < order_of(s, own) == search.best.order


cdef void search_in_domain(State* s, VictimSearch* search) noexcept nogil:
    cdef int32_t size = collect_groups(s, search.domain, search.everywhere, search.ceiling)
    cdef bint enough = remove_in_order(s, search, size) > 0
    spare_all_that_can_be(s, search)
    if search.skipped and (not enough or evicts_own_work_for_lent_quota(s, search)):
        remove_out_of_order(s, search, collect_groups(s, search.domain, search.everywhere, search.ceiling), enough)
        spare_all_that_can_be(s, search)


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


cdef bint drop_needless(State* s, VictimSearch* search) noexcept nogil:
    """Spare victims that are needless once other domains count too. False if the gang has no claim to the rest.

    The victims stay removed.
    """
    cdef VictimGroup* groups = s.preemption.groups
    cdef int32_t i, size = s.preemption.victim_count
    cdef bint again = True
    remove_other_leavers(s)
    memcpy(groups, s.preemption.victims, size * sizeof(VictimGroup))
    for i in range(size):
        remove_group(s, &groups[i])
    search.domain, search.size = 0, size
    search.check = EVERY_TRY if depends_on_victims(s, size) else NO_CHECK
    while again:
        again = False
        for i in range(size - 1, -1, -1):
            if groups[i].gone:
                restore_group(s, &groups[i])
                if not fits(s, search):
                    remove_group(s, &groups[i])
                # One that was kept only for the claim to this one may now be needless too.
                again |= not groups[i].gone and search.check == EVERY_TRY
    s.preemption.victim_count = 0
    for i in range(size - 1, -1, -1):
        if groups[i].gone:
            s.preemption.victims[s.preemption.victim_count] = groups[i]
            s.preemption.victim_count += 1
    return is_entitled(s, size)


cdef Cost least_cost(Survey* survey, int64_t missing_gpus) noexcept nogil:
    """No set of victims that frees this many GPUs costs less."""
    cdef int64_t thousandths = 1000 * max(0, missing_gpus)
    cdef int64_t pods = max(1, (thousandths + survey.most_thousandths - 1) // max(1, survey.most_thousandths))
    if survey.unbounded:
        return no_cost()
    return Cost(
        budgets=0, order=0, priority=survey.lowest_priority, tied=0, gpus=thousandths, pods=pods,
        essential=0 if survey.any_surplus else pods,
    )


cdef bint try_domain(State* s, VictimSearch* search, int32_t domain, int32_t free_gpus) noexcept nogil:
    """Look for a cheaper set in the next domain. False if the search is over."""
    cdef Survey* survey = &s.preemption.survey
    if (search.found and search.steps > STEPS_PER_GANG) or should_stop(s, 1):
        return False
    search.domain = domain
    search.bound = least_cost(survey, search.gpus_needed - free_gpus)
    search.ceiling = ceiling_for(search)
    if priority_ceiling(search.ceiling) <= survey.lowest_priority:
        return False  # later domains have no more free GPUs, so their bounds are no lower
    if search.ceiling.order == INFINITY or screen_domain(s, domain, search.ceiling):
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
            if not room[leaf] or gpus[leaf] > most:
                continue
            if lowest[node_of(s.turn.tree, leaf)] >= priority_ceiling(search.ceiling):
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


cdef bint search_scope(State* s, VictimSearch* search, int32_t scope, bint avoids_borrowing) noexcept nogil:
    """False if evictions could open no domain."""
    cdef bint could_fit
    s.preemption.entitlement.avoids_borrowing = avoids_borrowing
    search.ceiling = no_ceiling()
    search.everywhere = avoids_borrowing or short_quota(s) >= 0 or reaches_beyond_nodes(s)
    if needs_one_pod(s) and not search.everywhere:
        could_fit = search_nodes(s, search, scope)
    else:
        could_fit = search_domains(s, search, scope)
    s.preemption.entitlement.avoids_borrowing = False
    return could_fit


cdef bint reclaims_any(State* s) noexcept nogil:
    cdef int32_t i
    for i in range(s.preemption.victim_count):
        if is_reclaimed(s, &s.preemption.victims[i]):
            return True
    return False


cdef bint search_within_policy(State* s, VictimSearch* search, int32_t scope) noexcept nogil:
    cdef int32_t when = when_to_avoid_borrowing(s)
    if not search_scope(s, search, scope, when == AT_FIRST):
        return False
    # If it reclaims nothing, it has no need to stay within its nominal quota.
    if (when == AT_FIRST and not reclaims_any(s)) or (when == AS_LAST_RESORT and not search.found):
        search_scope(s, search, scope, when == AS_LAST_RESORT)
    return True


cdef bint find_victims(State* s) noexcept nogil:
    """Find the victims for the current attempt, list them in `s.preemption.victims` and leave them removed."""
    cdef int32_t scope = enter(s, s.turn.root, Scope(domain=0, preferred=-1, near=-1)).domain
    cdef bint has_leavers = s.gangs[s.turn.gang].queue >= 0 and not s.preemption.survey.takes_all_leavers
    cdef VictimSearch search = VictimSearch(
        best=no_cost(), bound=no_cost(), ceiling=no_ceiling(), gpus_needed=gpus_needed(s), found=False,
        everywhere=False, counting=False, skipped=False, keeps_order=False, check=NO_CHECK, size=0, domain=0, steps=0,
    )
    if has_leavers:
        charge_leavers(s, -1)
    if scope < 0 or not search_within_policy(s, &search, scope):
        s.preemption.progress = TOO_LITTLE_ROOM
    if has_leavers:
        charge_leavers(s, 1)
    if search.best.budgets and s.gangs[s.turn.gang].queue >= 0 and s.queues[s.gangs[s.turn.gang].queue].keeps_budgets:
        return False
    return search.found and drop_needless(s, &search) and not s.order.out_of_time
