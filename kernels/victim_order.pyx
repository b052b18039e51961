"""Removes possible victims, as far as the policy allows, until the gang fits.

Each `remove_` function moves the groups that it has removed to the front, the first to go first, and returns how many
they are. If the gang does not fit, that is 0.
"""

from libc.stdlib cimport qsort

from .deadline cimport should_stop
from .eligibility cimport must_keep_minimum
from .entitlement cimport depends_on_victims, may_remove
from .fair_order cimport line_up_queues, note_shares, take_by_share
from .preemption_state cimport FEW_GROUPS, VictimGroup
from .reclaim cimport begin_judging, end_judging
from .records cimport BY_FAIR_SHARE, FINAL_SHARE, INITIAL_SHARE
from .victim_groups cimport remove_group, restore_group, sort_groups
from .victim_search cimport EVERY_TRY, FULL_SETS, NO_CHECK, STEPS_PER_GANG, STEPS_PER_TRY, fits


cdef inline void remove_next(State* s, VictimSearch* search, VictimGroup* group) noexcept nogil:
    remove_group(s, group)
    group.taken_as = search.size
    search.size += 1


cdef inline void remove_to_front(State* s, VictimSearch* search, int32_t at) noexcept nogil:
    cdef VictimGroup* groups = s.preemption.groups
    groups[at], groups[search.size] = groups[search.size], groups[at]
    remove_next(s, search, &groups[search.size])


cdef void restore_all(State* s, VictimSearch* search) noexcept nogil:
    while search.size:
        search.size -= 1
        restore_group(s, &s.preemption.groups[search.size])


cdef inline bint is_enough(State* s, VictimSearch* search) noexcept nogil:
    """Call it while judging."""
    end_judging(s)
    cdef bint enough = search.size > 0 and fits(s, search)
    begin_judging(s)
    return enough


cdef inline bint is_worth_a_look(int32_t removed) noexcept nogil:
    return removed <= FEW_GROUPS or removed & (removed - 1) == 0


cdef inline bint are_of_a_class(VictimGroup* a, VictimGroup* b) noexcept nogil:
    return a.priority == b.priority and a.order == b.order and a.breaks_budget == b.breaks_budget


cdef void level_priorities(State* s, int32_t needed) noexcept nogil:
    """Once the highest priority among the victims of the last order is settled, lower ones cost the same."""
    cdef VictimGroup* groups = s.preemption.groups
    cdef int32_t first, end = 0
    while end < needed and not groups[end].breaks_budget:
        end += 1
    first = end
    while first and groups[first - 1].order == groups[end - 1].order:
        first -= 1
    if end and groups[first].priority != groups[end - 1].priority:
        sort_groups(&groups[first], end - first, False)


cdef bint remove_by_class(State* s, VictimSearch* search, int32_t size) noexcept nogil:
    """Of few groups, all that may go are removed, so that backtracking has a choice."""
    cdef VictimGroup* groups = s.preemption.groups
    cdef int32_t i, needed = 0
    cdef bint ends_class, in_first_class = True
    for i in range(size):
        ends_class = i + 1 == size or not are_of_a_class(&groups[i], &groups[i + 1])
        if may_remove(s, &groups[i], 0):
            remove_to_front(s, search, i)
            # The rest of a later class may be cheaper than what was taken of the earlier ones.
            ends_class |= in_first_class and search.size > FEW_GROUPS and is_worth_a_look(search.size)
        else:
            search.skipped = True
        in_first_class = i + 1 < size and (not search.size or are_of_a_class(&groups[0], &groups[i + 1]))
        if ends_class and not needed and is_enough(s, search):
            needed = search.size
            if size > FEW_GROUPS:
                break
    level_priorities(s, needed)
    return needed > 0


cdef bint remove_under(State* s, VictimSearch* search, int32_t size, int32_t strategy, bint breaks) noexcept nogil:
    """Go on under one strategy of fair sharing, with or without the groups that break a budget."""
    cdef int32_t queues = line_up_queues(s, size, breaks)
    cdef VictimGroup* group = take_by_share(s, &queues, strategy)
    while group:
        remove_next(s, search, group)
        if strategy == INITIAL_SHARE and s.queues[s.gangs[s.turn.gang].queue].strategies & FINAL_SHARE:
            group.order += 1
        note_shares(s, group.queue)
        if is_worth_a_look(search.size) and is_enough(s, search):
            return True
        group = take_by_share(s, &queues, strategy)
    return search.size > FEW_GROUPS and is_enough(s, search)


cdef int as_taken(const void* left, const void* right) noexcept nogil:
    cdef const VictimGroup* a = <const VictimGroup*>left
    cdef const VictimGroup* b = <const VictimGroup*>right
    return b.gone - a.gone if a.gone != b.gone else a.taken_as - b.taken_as


cdef void widen_choice(State* s, VictimSearch* search, int32_t size, int32_t strategy) noexcept nogil:
    """Victims that are all of one queue may be swapped for cheaper ones of it. Others stand as they were taken."""
    cdef VictimGroup* groups = s.preemption.groups
    cdef int32_t i, queue = groups[0].queue
    cdef double order = groups[search.size - 1].order
    for i in range(search.size):
        search.keeps_order |= groups[i].queue != queue
    if not search.keeps_order and size <= FEW_GROUPS:
        for i in range(search.size, size):
            if groups[i].queue == queue and may_remove(s, &groups[i], strategy):
                groups[i].order = order
                remove_to_front(s, search, i)


cdef bint remove_by_share(State* s, VictimSearch* search, int32_t size) noexcept nogil:
    cdef int32_t i, strategy = 0, strategies = s.queues[s.gangs[s.turn.gang].queue].strategies
    cdef bint enough = False
    for i in range(size):
        s.preemption.groups[i].taken_as = i
        if s.preemption.groups[i].queue < 0:
            remove_next(s, search, &s.preemption.groups[i])
    enough = is_enough(s, search)
    for i in range(4):
        if not enough and strategies & (INITIAL_SHARE if i % 2 else FINAL_SHARE):
            strategy = INITIAL_SHARE if i % 2 else FINAL_SHARE
            enough = remove_under(s, search, size, strategy, i // 2)
    qsort(s.preemption.groups, size, sizeof(VictimGroup), as_taken)
    search.skipped = search.size < size
    if enough:
        widen_choice(s, search, size, strategy)
    return enough


cdef int32_t finish(State* s, VictimSearch* search, int32_t size, bint enough) noexcept nogil:
    search.steps += size
    should_stop(s, size * STEPS_PER_TRY)
    if not enough:
        restore_all(s, search)
    elif search.check == NO_CHECK and depends_on_victims(s, search.size):
        search.check = EVERY_TRY
    return search.size


cdef inline void begin(VictimSearch* search) noexcept nogil:
    search.size = 0
    search.check = NO_CHECK
    search.skipped = search.keeps_order = False


cdef int32_t remove_in_order(State* s, VictimSearch* search, int32_t size) noexcept nogil:
    """In the order of the policy. The groups are sorted by class."""
    cdef bint enough
    begin(search)
    begin_judging(s)
    if s.preemption.entitlement.borrowers and s.queues[s.gangs[s.turn.gang].queue].ordering == BY_FAIR_SHARE:
        enough = remove_by_share(s, search, size)
    else:
        enough = remove_by_class(s, search, size)
    end_judging(s)
    return finish(s, search, size, enough)


cdef int32_t keep_possible(State* s, VictimSearch* search, int32_t size, bint spares_own) noexcept nogil:
    """Keep the groups that could go if no other did. Those that the gang's own queue gives freely are removed."""
    cdef VictimGroup* groups = s.preemption.groups
    cdef int32_t i, kept, own = s.gangs[s.turn.gang].queue
    for i in range(size):
        if groups[i].queue == own and not spares_own and not must_keep_minimum(s, groups[i].pod):
            remove_to_front(s, search, i)
    kept = search.size
    for i in range(search.size, size):
        if not (groups[i].queue == own and spares_own) and may_remove(s, &groups[i], s.queues[own].strategies):
            groups[kept] = groups[i]
            kept += 1
    sort_groups(&groups[search.size], kept - search.size, False)
    return kept


cdef int32_t remove_out_of_order(State* s, VictimSearch* search, int32_t size, bint spares_own) noexcept nogil:
    """A queue gives victims only while it borrows, and the order may have spent that on some that do not help."""
    cdef VictimGroup* groups = s.preemption.groups
    cdef int32_t i
    cdef bint enough
    begin(search)
    begin_judging(s)
    size = keep_possible(s, search, size, spares_own)
    for i in range(search.size, size):
        if may_remove(s, &groups[i], s.queues[s.gangs[s.turn.gang].queue].strategies):
            remove_to_front(s, search, i)
    enough = is_enough(s, search)
    if not enough and search.size < size <= FEW_GROUPS and search.steps < STEPS_PER_GANG // 8:
        for i in range(search.size, size):
            remove_to_front(s, search, i)
        search.check = FULL_SETS
        enough = is_enough(s, search)
    end_judging(s)
    if enough:
        sort_groups(groups, search.size, True)
    return finish(s, search, size, enough)
