"""Chooses among possible victims that have all been removed, by branch and bound.

They are put back one at a time, most costly first, for as long as the gang still fits. That first descent leaves no
needless victim. Backtracking then looks for cheaper sets while steps remain.
"""

from libc.stdint cimport int32_t, int64_t

from .cards cimport has_claims
from .deadline cimport should_stop
from .entitlement cimport all_keep_minimum, spares_minimums
from .preemption_state cimport FEW_GROUPS, VictimGroup
from .records cimport NOMINATED, Pod
from .room_count cimport count_group, start_counting
from .state cimport fit_of
from .victim_groups cimport charge_group, no_cost, pay_for, real_state, remove_group, restore_group
from .victim_search cimport FULL_SETS, STEPS_PER_DOMAIN, fits, has_claim

cdef enum:
    WORTH_COUNTING = 7  # backtracking over fewer groups is over too soon to pay for a RoomCount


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
        and left.part == right.part and a.priority == b.priority and left.budgets == right.budgets
        and left.marks + right.marks == 0 and a.restart == b.restart and not has_claims(s, &s.requests[left.request])
        and (left.cards == right.cards or (s.requests[left.request].gpus and not asks_for_cards(s)))
    )


cdef inline void evict(State* s, Cost* cost, VictimGroup* group) noexcept nogil:
    group.evicted = True
    group.order_before, group.priority_before = cost.order, cost.priority
    pay_for(s, cost, group, 1)
    if real_state(s, group.pod) != NOMINATED and group.order >= cost.order:
        cost.priority = group.priority if group.order > cost.order else max(cost.priority, group.priority)
        cost.order = group.order


cdef inline void reprieve(State* s, Cost* cost, VictimGroup* group) noexcept nogil:
    group.evicted = False
    pay_for(s, cost, group, -1)
    cost.order, cost.priority = group.order_before, group.priority_before


cdef void keep_best(State* s, VictimSearch* search, Cost* cost, int32_t size) noexcept nogil:
    cdef int32_t i
    if search.check == FULL_SETS and not (has_claim(s, search) and all_keep_minimum(s, size)):
        return
    search.best = cost[0]
    search.found = True
    s.preemption.victim_count = 0
    for i in range(size):
        if s.preemption.groups[i].evicted:
            s.preemption.victims[s.preemption.victim_count] = s.preemption.groups[i]
            s.preemption.victim_count += 1
            search.keeps_order |= s.preemption.groups[i].order != cost.order and search.check != FULL_SETS


cdef inline void count_as_gone(State* s, VictimSearch* search, int32_t at, int32_t sign) noexcept nogil:
    count_group(&s.preemption.room, at, sign)
    s.preemption.groups[at].gone = sign > 0
    if search.everywhere or s.preemption.entitlement.borrowers:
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
    cdef bint may_count = not (search.check == FULL_SETS and spares_minimums(s))  # minimums are read from the ledger
    search.counting = may_count and WORTH_COUNTING <= size <= FEW_GROUPS and start_counting(s, search.domain, size)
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
        if search.keeps_order or search.steps >= deadline or should_stop(s, 1):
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


cdef void spare_all_that_can_be(State* s, VictimSearch* search) noexcept nogil:
    """Keep the cheapest set among the removed groups, if it beats the best so far, and put them all back."""
    if search.size > FEW_GROUPS:
        search.size = spare_most_costly(s, search, search.size)
    if search.size:
        branch(s, search, search.size, STEPS_PER_DOMAIN if search.size <= FEW_GROUPS else 0)
