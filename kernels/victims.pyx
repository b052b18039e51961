"""The cheapest set of victims that lets a gang start: domain by domain, by branch and bound.

All possible victims are lifted, then put back one at a time, dearest first, for as long as the gang still fits.
That first descent leaves no needless victim. Backtracking then looks for cheaper sets while steps remain.
"""

from libc.stdint cimport INT32_MIN, int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .attempt cimport would_fit
from .eligibility cimport may_take_now
from .greedy cimport list_candidates
from .leaf cimport Scope, enter
from .ledger cimport lift
from .parts cimport is_needed, pods_needed
from .quota cimport short_cell
from .records cimport EVERY_NODE, LEAVING, NOMINATED, ONE_GPU, Pod
from .rules cimport reaches_far
from .screen cimport screen_domains
from .state cimport (
    FREE, NONE_FITS, NO_QUOTA, POTENTIAL, Choice, Cost, Range, Unit, fit_of, is_leaf, lacking, required_level,
)
from .units cimport (
    collect_units, in_unit, is_cheaper, lift_unit, pay_for, pods_around, put_back_unit, real_state, sort_units,
)
from .views cimport plain_counts

cdef enum:
    FEW_UNITS = 64  # up to this many are searched by backtracking
    STEPS_PER_DOMAIN = 40000
    STEPS_PER_GANG = 400000  # after which the best set so far stands
    SEVERAL_SHAPES_STEP = 16  # what a try counts for when it is more than a look at counts

cdef int64_t NO_PRIORITY = -(1LL << 40)
cdef int64_t ANY_PRIORITY = 1LL << 40

cdef struct Hunt:
    Cost best
    Cost bound  # for the current domain
    bint found
    int32_t domain
    int64_t steps


cdef inline bint fits(State* s, Hunt* hunt) noexcept nogil:
    hunt.steps += 1 if is_leaf(s, s.root) else SEVERAL_SHAPES_STEP
    return short_cell(s) < 0 and would_fit(s, hunt.domain, s.header.search_limit // 512)


cdef bint may_take_unit(State* s, Unit* unit) noexcept nogil:
    """Any of its pods may be the one that borrows: a leader without GPUs must not shield its workers."""
    cdef Range pods = pods_around(s, unit)
    cdef int32_t pod, tried = -2
    for pod in range(pods.first, pods.end):
        if s.pods[pod].charge != tried and in_unit(s, unit, pod):
            if may_take_now(s, pod):
                return True
            tried = s.pods[pod].charge
    return False


cdef int32_t lift_enough(State* s, Hunt* hunt, int32_t size) noexcept nogil:
    """Lift units class by class until the gang fits, and return how many. 0, with none lifted, if it never does."""
    cdef int32_t i, lifted = 0, threshold = 0
    cdef Unit unit
    for i in range(size):
        unit = s.units[i]
        if may_take_unit(s, &unit):
            lift_unit(s, &unit)
            s.units[lifted] = unit
            lifted += 1
        if i + 1 < size and s.units[i + 1].priority == unit.priority and s.units[i + 1].guarded == unit.guarded:
            continue
        if not threshold and lifted and fits(s, hunt):
            threshold = lifted
            if size > FEW_UNITS:
                break
    hunt.steps += size
    if not threshold:
        for i in range(lifted):
            put_back_unit(s, &s.units[i])
        return 0
    # Once the highest priority is settled, lower ones cost the same.
    i = 0
    while i < threshold and not s.units[i].guarded:
        i += 1
    if i and s.units[0].priority != s.units[i - 1].priority:
        sort_units(s.units, i, False)
    return lifted


cdef int32_t spare_the_dearest(State* s, Hunt* hunt, int32_t size) noexcept nogil:
    """Put back the longest tail of units that the gang can do without, found by bisection."""
    cdef int32_t low = 0, high = size, lifted = size, wanted
    while True:
        wanted = (low + high) // 2 if low < high else high
        while lifted > wanted:
            lifted -= 1
            put_back_unit(s, &s.units[lifted])
        while lifted < wanted:
            lift_unit(s, &s.units[lifted])
            lifted += 1
        if low >= high:
            return lifted
        if fits(s, hunt):
            high = wanted
        else:
            low = wanted + 1


cdef bint asks_for_cards(State* s) noexcept nogil:
    cdef int32_t part
    for part in range(s.root, s.parts[s.root].end):
        if s.requests[fit_of(s, part).request].ask >= 0:
            return True
    return False


cdef inline bint are_twins(State* s, Unit* a, Unit* b) noexcept nogil:
    cdef Pod* left = &s.pods[a.pod]
    cdef Pod* right = &s.pods[b.pod]
    return (
        not (a.whole or b.whole) and left.node == right.node and left.request == right.request
        and left.part == right.part and left.priority == right.priority and left.budgets == right.budgets
        and left.marks + right.marks == 0
        and (left.cards == right.cards or (s.requests[left.request].gpus and not asks_for_cards(s)))
    )


cdef inline void evict(State* s, Cost* cost, Unit* unit) noexcept nogil:
    unit.evicted = True
    unit.started = cost.priority  # its age has served for sorting; backtracking needs the priority before it
    pay_for(s, cost, unit, 1)
    if real_state(s, unit.pod) != NOMINATED:
        cost.priority = max(cost.priority, unit.priority)


cdef inline void pardon(State* s, Cost* cost, Unit* unit) noexcept nogil:
    unit.evicted = False
    pay_for(s, cost, unit, -1)
    cost.priority = <int64_t>unit.started


cdef inline bint is_promising(Hunt* hunt, Cost* cost) noexcept nogil:
    cdef Cost least = Cost(
        cost.budgets, max(cost.priority, hunt.bound.priority), max(cost.gpus, hunt.bound.gpus),
        max(cost.pods, hunt.bound.pods), max(cost.essential, hunt.bound.essential),
    )
    return not hunt.found or is_cheaper(&least, &hunt.best)


cdef void keep_best(State* s, Hunt* hunt, Cost* cost, int32_t size) noexcept nogil:
    cdef int32_t i
    hunt.best, hunt.found, s.victim_count = cost[0], True, 0
    for i in range(size):
        if s.units[i].evicted:
            s.victims[s.victim_count] = s.units[i]
            s.victim_count += 1


cdef void branch(State* s, Hunt* hunt, int32_t size, int64_t steps) noexcept nogil:
    """Decide on each lifted unit from the last down. Leaves every unit put back."""
    cdef Cost cost = Cost(0, NO_PRIORITY, 0, 0, 0)
    cdef int64_t deadline = hunt.steps + steps
    cdef int32_t at = size  # the units from here on are decided
    cdef int32_t i
    cdef Unit* unit
    while True:
        while at and is_promising(hunt, &cost):
            at -= 1
            unit = &s.units[at]
            if at + 1 == size or not (s.units[at + 1].evicted and are_twins(s, unit, &s.units[at + 1])):
                put_back_unit(s, unit)
                if fits(s, hunt):
                    continue
                lift_unit(s, unit)
            evict(s, &cost, unit)
        if at == 0 and is_promising(hunt, &cost):
            keep_best(s, hunt, &cost, size)
        if hunt.steps >= deadline:
            break
        while at < size and s.units[at].evicted:
            pardon(s, &cost, &s.units[at])
            at += 1
        if at == size:
            break
        lift_unit(s, &s.units[at])
        evict(s, &cost, &s.units[at])
    for i in range(size):
        if i < at or s.units[i].evicted:
            put_back_unit(s, &s.units[i])
        if s.units[i].evicted:
            pardon(s, &cost, &s.units[i])


cdef int64_t priority_to_beat(Hunt* hunt) noexcept nogil:
    """Only victims under this priority could make a cheaper set in the current domain."""
    cdef Cost same_priority = Cost(0, hunt.best.priority, 0, 0, 0)
    if hunt.found and hunt.best.budgets == 0:
        return hunt.best.priority + is_promising(hunt, &same_priority)
    return ANY_PRIORITY


cdef void hunt_in_domain(State* s, Hunt* hunt, bint everywhere, int64_t below_priority) noexcept nogil:
    cdef int32_t size = lift_enough(s, hunt, collect_units(s, hunt.domain, everywhere, below_priority))
    if size > FEW_UNITS:
        size = spare_the_dearest(s, hunt, size)
    if size:
        branch(s, hunt, size, STEPS_PER_DOMAIN if size <= FEW_UNITS else 0)


cdef bint reaches_beyond_nodes(State* s) noexcept nogil:
    cdef int32_t part, i
    for part in range(s.root, s.parts[s.root].end):
        for i in range(fit_of(s, part).rules):
            if reaches_far(s, &s.rules[fit_of(s, part).first_rule + i]):
                return True
    return False


cdef int64_t gpus_needed(State* s) noexcept nogil:
    cdef double total = 0
    cdef int32_t part
    for part in range(s.root, s.parts[s.root].end):
        if is_leaf(s, part) and is_needed(s, part):
            total += <double>lacking(s, part) * s.requests[fit_of(s, part).request].gpus
    return <int64_t>min(total, 1e15)


cdef int most_gpus_first(const void* left, const void* right) noexcept nogil:
    cdef const Choice* a = <const Choice*>left
    cdef const Choice* b = <const Choice*>right
    return b.gpus - a.gpus if a.gpus != b.gpus else a.domain - b.domain


cdef int32_t list_domains(State* s, bint everywhere) noexcept nogil:
    """The domains that evictions could open, those with most free GPUs first."""
    cdef Choice* found = &s.choices[s.choices_used]
    cdef int32_t scope = enter(s, s.root, Scope(0, -1, -1)).domain, size, i
    cdef int32_t level = required_level(s, s.root)
    cdef int32_t* gpus
    if scope < 0:
        return 0
    if is_leaf(s, s.root) and pods_needed(s, s.root) == 1 and (not everywhere or s.nodes <= FEW_UNITS):
        level = s.tree.depth
    size = list_candidates(s, s.root, scope, level, POTENTIAL)
    if size > 1 and everywhere:
        s.choices_used += size
        s.relaxed = NO_QUOTA
        if would_fit(s, scope, s.header.search_limit // 512):
            found[0].domain, i = scope, 1  # only quota is short, so where does not matter
        else:
            i = size
        s.relaxed = 0
        s.choices_used -= size
        size = i
    gpus = plain_counts(s, FREE, EVERY_NODE, ONE_GPU)
    for i in range(size):
        found[i].gpus, found[i].score = gpus[found[i].domain], INT32_MIN
    qsort(found, size, sizeof(Choice), most_gpus_first)
    return size


cdef void lift_other_leavers(State* s) noexcept nogil:
    """Pods that the gang could not have evicted may be ending anyway. Their room is worth waiting for."""
    cdef int32_t pod
    for pod in range(s.pod_count):
        if s.holdings[pod].priority == INT32_MIN and s.pods[pod].state == LEAVING:
            lift(s, pod)
            s.leaving[s.leaving_count] = pod
            s.leaving_count, s.prospects.gang = s.leaving_count + 1, -1


cdef void drop_needless(State* s, Hunt* hunt) noexcept nogil:
    """One more descent over the whole cluster, as a victim may be needless once other domains count too."""
    cdef int32_t i, size = s.victim_count
    lift_other_leavers(s)
    memcpy(s.units, s.victims, size * sizeof(Unit))
    for i in range(size):
        lift_unit(s, &s.units[i])
    hunt.domain, s.victim_count = 0, 0
    for i in range(size - 1, -1, -1):
        put_back_unit(s, &s.units[i])
        if not fits(s, hunt):
            lift_unit(s, &s.units[i])
            s.victims[s.victim_count] = s.units[i]
            s.victim_count += 1


cdef bint find_victims(State* s) noexcept nogil:
    """Find the victims for the current attempt, list them in `s.victims` and leave them lifted."""
    cdef Choice* domains = &s.choices[s.choices_used]
    cdef bint everywhere = short_cell(s) >= 0 or reaches_beyond_nodes(s)
    cdef int64_t wanted = gpus_needed(s), deficit, pods, limit, screened = NONE_FITS
    cdef int32_t size = list_domains(s, everywhere), i
    cdef Hunt hunt = Hunt(Cost(0, 0, 0, 0, 0), Cost(0, NO_PRIORITY, 0, 0, 0), False, 0, 0)
    s.choices_used += size
    for i in range(size):
        if hunt.found and hunt.steps > STEPS_PER_GANG:
            break
        deficit = 1000 * max(0, wanted - domains[i].gpus)
        pods = max(1, (deficit + s.prospects.most_thousandths - 1) // max(1, s.prospects.most_thousandths))
        if not s.prospects.unbounded:
            hunt.bound = Cost(0, s.prospects.lowest_priority, deficit, pods, 0 if s.prospects.any_surplus else pods)
        hunt.domain = domains[i].domain
        limit = priority_to_beat(&hunt)
        if limit <= s.prospects.lowest_priority:
            continue
        if limit < screened:
            screened = limit
            screen_domains(s, &domains[i], size - i, limit)
        if limit > domains[i].score:
            hunt_in_domain(s, &hunt, everywhere, limit)
    s.choices_used -= size
    if hunt.found:
        drop_needless(s, &hunt)
    return hunt.found
