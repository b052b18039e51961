"""Possible victims, grouped as they have to be evicted, and what evicting them costs."""

from libc.stdlib cimport qsort

from .counting cimport pods_on_node
from .eligibility cimport queue_of, victim_priority
from .held_quota cimport holds_quota, pause_held
from .leavers cimport CANDIDATES, remove_leavers_on
from .ledger cimport remove_pod, restore_pod
from .parts cimport main_leaf
from .quota cimport use_quota
from .reclaim cimport order_of
from .records cimport EVICTED_WHOLE, INDEPENDENT, LEAVING, MOVABLE, PLACEHOLDER, TIED, Budget, Fit, Gang, Pod
from .state cimport NONE_FITS, fit_of, lacking
from .survey cimport is_surveyed_candidate
from .tree cimport below, node_of
from .wanted cimport is_wanted

cdef double USELESS = 1e30

cdef enum:
    RUN_IS_LISTED = 64  # a flag on the first pod of a step or leaf, only while groups are merged

cdef enum:
    # Flags in `Gang.lost`, likewise.
    RUNNING_ARE_LISTED = 1
    NOMINATED_ARE_LISTED = 2


cdef inline int64_t gpus_of(State* s, int32_t pod) noexcept nogil:
    return s.requests[s.pods[pod].request].thousandths


cdef int32_t fewest_members(State* s, int32_t index) noexcept nogil:
    """What the part cannot run without. Leaves `forced` clear on the children that it has a choice among."""
    cdef Part* part = &s.parts[index]
    cdef int32_t child = index + 1, children = 0, total = 0, smallest = NONE_FITS, fewest
    while child < part.end:
        fewest = fewest_members(s, child)
        children += 1
        total += fewest
        smallest = min(smallest, fewest)
        child = s.parts[child].end
    child = index + 1
    while child < part.end:
        s.parts[child].forced = part.min_parts >= children
        child = s.parts[child].end
    return max(part.minimum, total if part.min_parts >= children else part.min_parts * smallest)


cdef inline bint is_spare_leaf(State* s, Part* root, Part* leaf) noexcept nogil:
    return leaf != root and not leaf.forced and leaf.have <= min(leaf.minimum, root.spare)


cdef void appraise(State* s, Gang* gang) noexcept nogil:
    """Note what the gang runs on, and how many members each of its parts can spare."""
    cdef Part* root = &s.parts[gang.root]
    cdef int32_t pod, part
    gang.worth = gang.lost = 0
    for pod in range(root.first_pod, root.end_pod):
        if BOUND <= s.pods[pod].state < NOMINATED:
            gang.worth += gpus_of(s, pod)
    root.spare = root.have - fewest_members(s, gang.root)
    # A gang that is under its minimum already has no more to lose than the pods themselves.
    if gang.traits & INDEPENDENT or root.spare < 0:
        for part in range(gang.root, root.end):
            s.parts[part].spare = s.parts[part].have
            s.parts[part].forced = True
        return
    for part in range(gang.root + 1, root.end):
        s.parts[part].spare = s.parts[part].have
        if not is_spare_leaf(s, root, &s.parts[part]):
            s.parts[part].spare -= s.parts[part].minimum


cdef inline int32_t restart_of(Pod* pod) noexcept nogil:
    if pod.flags & TIED:
        return WAITS_FOR_ITS_NODE
    return RESTARTS_ELSEWHERE if pod.flags & (MOVABLE | PLACEHOLDER) else IS_NOT_RECREATED


cdef inline bint all_are_candidates(State* s, VictimGroup* group) noexcept nogil:
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod
    for pod in range(pods.first, pods.end):
        if pod != group.pod and in_group(s, group, pod) and not is_surveyed_candidate(s, pod):
            return False
    return True


cdef inline VictimGroup group_of(State* s, int32_t index, int32_t position) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef int32_t queue = queue_of(s, index)
    return VictimGroup(
        order=order_of(s, queue), ratio=0, cost=gpus_of(s, index), cpu=s.requests[pod.request].cpu, started=pod.started,
        order_before=0, priority_before=0, pod=index, position=position, priority=victim_priority(s, pod), plain_pods=0,
        queue=queue, next_of_queue=-1, taken_as=0, extent=NOTHING_ELSE, breaks_budget=False, gone=False, judged=False,
        evicted=False, surplus=False, restart=restart_of(pod),
    )


cdef int32_t list_pods(State* s, Range leaves, int32_t size, Ceiling ceiling) noexcept nogil:
    """Add a group for each candidate under the ceiling on some nodes, and return the new number of groups."""
    cdef int32_t leaf, node, pod, left, queue, priority
    cdef Pod* record
    for leaf in range(leaves.first, leaves.end):
        node = node_of(s.turn.tree, leaf)
        if s.preemption.survey.lowest_on_node[node] >= min(priority_ceiling(ceiling), NONE_FITS):
            continue
        if s.preemption.index.leaving_gpus[node]:
            remove_leavers_on(s, node, CANDIDATES)
        pod = s.first_pod[node]
        left = s.preemption.survey.candidates_on_node[node]
        while pod >= 0 and left:
            record = &s.pods[pod]
            if is_surveyed_candidate(s, pod) and record.state != LEAVING:
                left -= 1
                queue, priority = queue_of(s, pod), victim_priority(s, record)
                if is_under_ceiling(order_of(s, queue), priority, ceiling) and not (record.marks and is_wanted(s, pod)):
                    s.preemption.groups[size] = group_of(s, pod, leaf)
                    size += 1
            pod = record.next
    return size


cdef void price_pods(State* s, int32_t size) noexcept nogil:
    """Spread what a gang loses when it breaks over those of its pods that are listed."""
    cdef VictimGroup* group
    cdef Gang* gang
    cdef Part* leaf
    cdef int32_t i
    for i in range(size):
        s.preemption.node_costs[s.pods[s.preemption.groups[i].pod].node] = 0
        if s.pods[s.preemption.groups[i].pod].gang >= 0:
            gang = &s.gangs[s.pods[s.preemption.groups[i].pod].gang]
            if gang.breaks == 0:
                appraise(s, gang)
            gang.breaks += 1
    for i in range(size):
        group = &s.preemption.groups[i]
        if s.pods[group.pod].gang >= 0:
            gang = &s.gangs[s.pods[group.pod].gang]
            if gang.traits & EVICTED_WHOLE or s.pods[group.pod].state == NOMINATED:
                group.extent = ITS_GANG
            if s.pods[group.pod].state == NOMINATED:
                group.cost = 0
            elif group.extent or min(s.parts[gang.root].spare, s.parts[s.pods[group.pod].part].spare) <= 0:
                group.cost = <double>gang.worth / gang.breaks
            else:
                group.surplus = not gang.traits & INDEPENDENT
                leaf = &s.parts[s.pods[group.pod].part]
                if is_spare_leaf(s, &s.parts[gang.root], leaf):
                    group.extent = ITS_LEAF
                elif leaf.step > 1:
                    group.extent = ITS_STEP
        s.preemption.node_costs[s.pods[group.pod].node] += group.cost + (0.9 if group.surplus else 1)


cdef void rate_pods(State* s, int32_t size, Range inside) noexcept nogil:
    cdef int32_t leaf = main_leaf(s, s.turn.root), need = max(1, lacking(s, leaf)), i, node = -1
    cdef Fit* fit = fit_of(s, leaf)
    cdef double ratio = 0, after
    for i in range(size):
        if s.pods[s.preemption.groups[i].pod].node != node:
            node, ratio = s.pods[s.preemption.groups[i].pod].node, USELESS
            if inside.first <= s.preemption.groups[i].position < inside.end and s.masks[fit.mask * s.stride + node]:
                after = pods_on_node(s, s.preemption.potential, fit.request, node, need)
                if after:
                    ratio = s.preemption.node_costs[node] / max(
                        0.5, after - pods_on_node(s, s.free, fit.request, node, need)
                    )
        s.preemption.groups[i].ratio = ratio


cdef inline bint claim_gang(State* s, VictimGroup* group) noexcept nogil:
    """False if another group already stands for the gang."""
    cdef Gang* gang = &s.gangs[s.pods[group.pod].gang]
    cdef int32_t seen = NOMINATED_ARE_LISTED if s.pods[group.pod].state == NOMINATED else RUNNING_ARE_LISTED
    if gang.lost & seen:
        return False
    gang.lost |= seen
    group.cost = gang.worth if seen == RUNNING_ARE_LISTED else 0
    return True


cdef inline bint claim_run(State* s, VictimGroup* group) noexcept nogil:
    """False if another group already stands for the step or leaf."""
    cdef Range pods = pods_around(s, group)
    if s.pods[pods.first].flags & RUN_IS_LISTED:
        return False
    s.pods[pods.first].flags |= RUN_IS_LISTED
    group.cost *= pods.end - pods.first
    return True


cdef int32_t count_plain_pods(State* s, VictimGroup* group) noexcept nogil:
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod, count = 0
    if group.extent != ITS_GANG:
        return 0
    for pod in range(pods.first, pods.end):
        if in_group(s, group, pod):
            if s.pods[pod].budgets >= 0 or s.pods[pod].flags & TIED:
                return 0
            count += 1
    return count


cdef int32_t merge_groups(State* s, int32_t size) noexcept nogil:
    """Keep one group for each gang, leaf or step that goes as a whole."""
    cdef int32_t i, kept = 0
    cdef VictimGroup* group
    for i in range(size):
        if s.pods[s.preemption.groups[i].pod].gang >= 0:
            s.gangs[s.pods[s.preemption.groups[i].pod].gang].breaks = 0
    for i in range(size):
        group = &s.preemption.groups[i]
        if group.extent:
            if not (claim_gang(s, group) if group.extent == ITS_GANG else claim_run(s, group)):
                continue
            group.evicted = not all_are_candidates(s, group)  # to be dropped below, once its claim is released
            group.plain_pods = count_plain_pods(s, group)
        s.preemption.groups[kept] = group[0]
        kept += 1
    size, kept = kept, 0
    for i in range(size):
        if s.preemption.groups[i].extent == ITS_GANG:
            s.gangs[s.pods[s.preemption.groups[i].pod].gang].lost = 0
        elif s.preemption.groups[i].extent:
            s.pods[pods_around(s, &s.preemption.groups[i]).first].flags &= ~RUN_IS_LISTED
        s.preemption.groups[kept] = s.preemption.groups[i]
        kept += not s.preemption.groups[i].evicted
    return kept


cdef int by_ratio(const void* left, const void* right) noexcept nogil:
    cdef const VictimGroup* a = <const VictimGroup*>left
    cdef const VictimGroup* b = <const VictimGroup*>right
    if a.ratio != b.ratio:
        return -1 if a.ratio < b.ratio else 1
    if a.position != b.position:
        return a.position - b.position
    if (a.restart == WAITS_FOR_ITS_NODE) != (b.restart == WAITS_FOR_ITS_NODE):
        return a.restart - b.restart
    if a.cost != b.cost:
        return -1 if a.cost < b.cost else 1
    if a.surplus != b.surplus:
        return b.surplus - a.surplus
    if a.restart != b.restart:
        return a.restart - b.restart
    if a.cpu != b.cpu:
        return -1 if a.cpu < b.cpu else 1
    if a.started != b.started:
        return -1 if a.started > b.started else 1
    return b.pod - a.pod


cdef int by_class(const void* left, const void* right) noexcept nogil:
    cdef const VictimGroup* a = <const VictimGroup*>left
    cdef const VictimGroup* b = <const VictimGroup*>right
    if a.breaks_budget != b.breaks_budget:
        return a.breaks_budget - b.breaks_budget
    if a.order != b.order:
        return -1 if a.order < b.order else 1
    if a.priority != b.priority:
        return -1 if a.priority < b.priority else 1
    return by_ratio(left, right)


cdef void sort_groups(VictimGroup* groups, int32_t size, bint by_priority) noexcept nogil:
    """The first is the first to go."""
    if by_priority:
        qsort(groups, size, sizeof(VictimGroup), by_class)
    else:
        qsort(groups, size, sizeof(VictimGroup), by_ratio)


cdef bint mark_budget_breakers(State* s, int32_t size) noexcept nogil:
    """Budgets are spent on the cheapest groups; the groups after those would break one."""
    cdef Cost cost = no_cost()
    cdef bint found = False
    cdef int32_t i
    for i in range(size):
        s.preemption.groups[i].breaks_budget = spend_budgets(s, &cost, &s.preemption.groups[i], 1)
        found |= s.preemption.groups[i].breaks_budget
    for i in range(size):
        spend_budgets(s, &cost, &s.preemption.groups[i], -1)
    return found


cdef int32_t collect_groups(State* s, int32_t domain, bint everywhere, Ceiling ceiling) noexcept nogil:
    """List in `s.preemption.groups` what could be evicted for the sake of a domain, cheapest first."""
    cdef Range inside = below(s.turn.tree, domain, s.turn.tree.depth), leaves = below(s.turn.tree, 0, s.turn.tree.depth)
    cdef int32_t size = list_pods(s, inside, 0, ceiling)
    if everywhere:
        size = list_pods(s, Range(leaves.first, inside.first), size, ceiling)
        size = list_pods(s, Range(inside.end, leaves.end), size, ceiling)
    price_pods(s, size)
    rate_pods(s, size, inside)
    size = merge_groups(s, size)
    sort_groups(s.preemption.groups, size, True)
    if mark_budget_breakers(s, size):
        sort_groups(s.preemption.groups, size, True)
    return size


cdef void remove_group(State* s, VictimGroup* group) noexcept nogil:
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod
    group.gone = True
    for pod in range(pods.first, pods.end):
        if in_group(s, group, pod):
            remove_pod(s, pod)


cdef void restore_group(State* s, VictimGroup* group) noexcept nogil:
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod
    group.gone = False
    for pod in range(pods.first, pods.end):
        if in_group(s, group, pod):
            restore_pod(s, pod)


cdef void charge_group(State* s, VictimGroup* group, int32_t sign) noexcept nogil:
    """Charge (1) or refund (-1) the quota of a group's pods, wherever they are."""
    cdef Range pods = pods_around(s, group)
    cdef int32_t pod, run = 0
    for pod in range(pods.first, pods.end):
        run += in_group(s, group, pod)
        if pod + 1 == pods.end or s.pods[pod + 1].charge != s.pods[pod].charge:
            if run and s.pods[pod].charge >= 0:
                use_quota(s, s.pods[pod].charge, sign * run)
            if run and holds_quota(s, s.pods[pod].gang):
                pause_held(s, s.pods[pod].gang, -sign * run)
            run = 0


cdef bint spend_budgets(State* s, Cost* cost, VictimGroup* group, int32_t sign) noexcept nogil:
    """Count the group's pods against their budgets, or take that back. True if one of those is then broken."""
    cdef Range pods = pods_around(s, group)
    cdef bint broken = False
    cdef int32_t pod, i
    cdef int32_t* listed
    cdef Budget* budget
    if group.plain_pods:
        return False
    for pod in range(pods.first, pods.end):
        if s.pods[pod].budgets < 0 or not in_group(s, group, pod) or real_state(s, pod) == NOMINATED:
            continue
        listed = &s.lists[s.pods[pod].budgets]
        for i in range(1, listed[0] + 1):
            budget = &s.budgets[listed[i]]
            cost.budgets -= budget.spent > max(0, budget.allowed)
            budget.spent += sign
            cost.budgets += budget.spent > max(0, budget.allowed)
            broken |= budget.spent > max(0, budget.allowed)
    return broken


cdef inline void lose_member(State* s, Cost* cost, int32_t pod, int32_t sign) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.pods[pod].gang]
    cdef Part* root = &s.parts[gang.root]
    cdef Part* leaf = &s.parts[s.pods[pod].part]
    cdef bint beyond
    cost.gpus -= gang.worth if gang.breaks else gang.lost
    gang.lost += sign * gpus_of(s, pod)
    if sign < 0:
        root.spare += 1
        leaf.spare += leaf != root
    beyond = root.spare <= 0 or leaf.spare <= 0
    if sign > 0:
        root.spare -= 1
        leaf.spare -= leaf != root
    gang.breaks += sign * beyond
    cost.essential += sign * (beyond or gang.traits & (INDEPENDENT | EVICTED_WHOLE) != 0)
    cost.gpus += gang.worth if gang.breaks else gang.lost


cdef void pay_for(State* s, Cost* cost, VictimGroup* group, int32_t sign) noexcept nogil:
    """Add a group to the cost, or take the last one off. The caller looks after its order and priority."""
    cdef Range pods = pods_around(s, group)
    cdef int32_t i, pod
    if real_state(s, group.pod) == NOMINATED:
        cost.essential += sign
        return
    if group.plain_pods:
        cost.gpus += sign * s.gangs[s.pods[group.pod].gang].worth
        cost.pods += sign * group.plain_pods
        cost.essential += sign * group.plain_pods
        return
    spend_budgets(s, cost, group, sign)
    for i in range(pods.end - pods.first):
        pod = pods.first + i if sign > 0 else pods.end - 1 - i
        if not in_group(s, group, pod):
            continue
        cost.pods += sign
        cost.tied += sign * (s.pods[pod].flags & TIED != 0)
        if s.pods[pod].gang >= 0:
            lose_member(s, cost, pod, sign)
        else:
            cost.gpus += sign * gpus_of(s, pod)
            cost.essential += sign
