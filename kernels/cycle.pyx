"""One scheduling cycle: line the waiting gangs up, give each its turn, and report."""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport INT64_MAX
from libc.string cimport memset

from .deadline cimport poll
from .leaf cimport order_ranks
from .eligibility cimport lower_priority
from .leavers cimport waits_for_own_leavers
from .ledger cimport commit, invalidate_all, note_events, restate, set_pod
from .order cimport build_order, clear_cursors, cursor_of, enlist, enqueue, has_turns, next_turn
from .order_state cimport MANY_QUEUES, NO_QUEUE
from .parts cimport aim_at_minimum, is_repair_overdue, is_satisfied, is_short
from .preempt cimport evict_pod
from .records cimport (
    ASSUMED, BOUND, NOMINATED, OUT_OF_TIME, PLACEHOLDER, RELEASED, RESERVED, UNANNOUNCED, WAITING, Gang,
    Outcome, Part, Pod,
)
from .repack cimport repack
from .reserve cimport add_reserver
from .state cimport is_leaf, select_option
from .survey cimport touch_gang
from .turn cimport would_keep_waiting
from .unschedulable cimport is_still_unschedulable, wakes_within_cycle, was_unschedulable

cdef enum:
    MOST_REPACKS = 3


cdef inline int32_t widen(int32_t only, int32_t cursor) noexcept nogil:
    return cursor if only == NO_QUEUE or only == cursor else MANY_QUEUES


cdef inline void list_gang(Report* report, int32_t gang) noexcept nogil:
    report.gangs[report.gang_count] = gang
    report.gang_count += 1


cdef inline bint needs_turn(State* s, Report* report, int32_t index) noexcept nogil:
    """For a gang without a cached refusal. One that cannot be tried may still need its row in the plan."""
    cdef Gang* gang = &s.gangs[index]
    cdef Outcome* outcome = &s.outcomes[index]
    outcome.listed = gang.blocked > 0 or s.parts[gang.root].waiting + gang.promised + gang.unannounced > 0
    if outcome.listed or is_short(s, gang):
        enlist(s, index)
    if outcome.listed and gang.blocked:
        list_gang(report, index)
    return outcome.listed and not gang.blocked


cdef bint skip_nominated(State* s) noexcept nogil:
    """For a cycle with only nominated gangs to try. If all would go on waiting, they need no order and no turns."""
    cdef int32_t i, index
    for i in range(s.order.tried_count):
        index = s.order.tried[i]
        if s.outcomes[index].listed and not s.gangs[index].blocked and not would_keep_waiting(s, index):
            return False
    for i in range(s.order.tried_count):
        index = s.order.tried[i]
        if s.outcomes[index].listed and not s.gangs[index].blocked:
            touch_gang(s, &s.gangs[index])
    return True


cdef int32_t line_up(State* s, Report* report) noexcept nogil:
    """Put each gang in its queue. Returns the only queue in which anything can happen, NO_QUEUE or MANY_QUEUES."""
    cdef int32_t turn, index, cursor, to_try = NO_QUEUE, could_wake = NO_QUEUE
    cdef bint promises = False, only_nominations = True
    cdef Gang* gang
    clear_cursors(s)
    for turn in range(s.order.waiting_count):
        index = s.order.waiting[turn]
        if was_unschedulable(s, index):
            cursor = cursor_of(s, s.unschedulable[index].queue)
            if not is_still_unschedulable(s, index):
                to_try = widen(to_try, cursor)
                only_nominations = False
            elif wakes_within_cycle(&s.unschedulable[index]):
                could_wake = widen(could_wake, cursor)
        elif needs_turn(s, report, index):
            gang = &s.gangs[index]
            cursor = cursor_of(s, gang.queue)
            to_try = widen(to_try, cursor)
            promises |= gang.promised + gang.unannounced != 0
            only_nominations &= gang.promised == NOMINATED
            if gang.promised == RESERVED:
                add_reserver(s, index)
        else:
            continue
        enqueue(s, cursor, turn)
        list_gang(report, index)
    if only_nominations and skip_nominated(s):
        return NO_QUEUE
    # A promise that is dropped frees room, which can help gangs in any queue.
    if promises and s.order.active_queues > 1:
        return MANY_QUEUES
    return to_try if to_try == NO_QUEUE or could_wake == NO_QUEUE else widen(to_try, could_wake)


cdef void release_if_stuck(State* s, int32_t index) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t pod
    aim_at_minimum(s)
    # A pod may be terminating for ever, so waiting for its room does not stop the clock.
    if not gang.blocked and gang.promised != RESERVED and is_satisfied(s, s.turn.root) and not waits_for_own_leavers(s):
        gang.short_since = INFINITY
    elif isnan(gang.short_since):
        gang.short_since = s.header.now
    elif is_repair_overdue(s, gang) and (gang.blocked or gang.promised != NOMINATED):
        restate(s, index, RESERVED, WAITING)
        commit(s)
        gang.promised = 0
        gang.short_since = INFINITY
        for pod in range(s.parts[s.turn.root].first_pod, s.parts[s.turn.root].end_pod):
            if BOUND <= s.pods[pod].state <= ASSUMED:
                s.pods[pod].flags &= ~UNANNOUNCED
                evict_pod(s, pod, -1, RELEASED)


cdef void report_gang(State* s, Report* report, int32_t index) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef Outcome* outcome = &s.outcomes[index]
    cdef Part* root = &s.parts[gang.root]
    cdef int32_t part, at, position
    cdef Pod* pod
    if not root.have:
        return
    gang.unannounced = 0
    outcome.nominated = gang.promised == NOMINATED
    select_option(s, index, gang.option)
    if is_short(s, gang) and outcome.reason != OUT_OF_TIME:
        release_if_stuck(s, index)
    if gang.touched_in == s.header.cycle:
        for part in range(gang.root, root.end):
            if is_leaf(s, part):
                order_ranks(s, part)
    for at in range(root.first_pod, root.end_pod):
        pod = &s.pods[at]
        if not BOUND <= pod.state <= NOMINATED:
            continue
        position = s.turn.tree.position[pod.node]
        outcome.lowest, outcome.highest = min(outcome.lowest, position), max(outcome.highest, position)
        s.header.lowest_priority = min(s.header.lowest_priority, lower_priority(pod))
        if pod.state == NOMINATED:
            report.nominations[report.nomination_count] = at
            report.nomination_count += 1
        elif pod.placed_in == s.header.cycle or pod.flags & UNANNOUNCED:
            pod.flags &= ~UNANNOUNCED
            if isnan(pod.started):
                pod.started = s.header.now
            report.bindings[report.binding_count] = at
            report.binding_count += 1
            outcome.placed += 1
        else:
            outcome.running += 1
    if outcome.placed or outcome.nominated:
        outcome.option = gang.option


cdef void free_evicted_placeholders(State* s) noexcept nogil:
    """A pod that never existed will not be seen to go."""
    cdef int32_t i, pod
    for i in range(s.preemption.eviction_count):
        pod = s.preemption.evictions[i].pod
        if s.pods[pod].flags & PLACEHOLDER:
            set_pod(s, pod, -1, WAITING)
            s.pods[pod].preemptor, s.pods[pod].started = -1, NAN
            invalidate_all(s)


cdef void begin_cycle(State* s, Report* report) noexcept nogil:
    s.header.cycle += 1
    memset(s.order.equivalence_cache, 0, sizeof(s.order.equivalence_cache))
    if s.header.pending_events:
        note_events(s, s.header.pending_events)
    s.turn.placing = ASSUMED
    s.turn.relaxed = 0
    s.turn.undo_size = 0
    s.scratch.choices_used = 0
    s.views.totals_kept = s.views.totals_made = 0
    s.order.tried_count = 0
    s.preemption.eviction_count = s.preemption.reserver_count = 0
    s.preemption.survey.gang = -1
    s.preemption.lowest_touched = INT64_MAX
    s.order.only_queue = line_up(s, report)
    if s.order.only_queue == MANY_QUEUES:
        build_order(s)


cdef void take_turns(State* s) noexcept nogil:
    """Once time is out, the remaining turns only record that. At least one turn does real work before."""
    while has_turns(s):
        s.order.worked = False
        next_turn(s)
        if s.order.worked:
            poll(s, False)


cdef void line_up_again(State* s) noexcept nogil:
    """Room has been gained, so every gang that still has pods waiting gets another turn."""
    cdef int32_t turn, index, kept = 0
    invalidate_all(s)
    clear_cursors(s)
    s.preemption.survey.gang = -1
    for turn in range(s.order.tried_count):
        if not wants_room(s, s.order.tried[turn]):
            s.order.tried[kept] = s.order.tried[turn]
            kept += 1
    s.order.tried_count = kept
    for turn in range(s.order.waiting_count):
        index = s.order.waiting[turn]
        if wants_room(s, index):
            enlist(s, index)
            enqueue(s, cursor_of(s, s.gangs[index].queue), turn)
    s.order.only_queue = MANY_QUEUES
    build_order(s)


cdef inline bint wants_room(State* s, int32_t index) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    if gang.blocked or not s.outcomes[index].listed or gang.promised == NOMINATED:
        return False
    return s.parts[gang.root].waiting or gang.promised == RESERVED


cdef void end_cycle(State* s, Report* report) noexcept nogil:
    cdef int32_t i
    s.views.totals_kept = 0
    for i in range(s.order.tried_count):
        if not s.unschedulable[s.order.tried[i]].clock:
            report_gang(s, report, s.order.tried[i])
    free_evicted_placeholders(s)
    s.header.pending_events = 0  # what lasts has been noted


cdef void run_cycle(State* s, Report* report) noexcept nogil:
    cdef int32_t _round
    begin_cycle(s, report)
    take_turns(s)
    for _round in range(MOST_REPACKS if s.header.repack else 0):
        if s.order.out_of_time or not repack(s):
            break
        line_up_again(s)
        take_turns(s)
    end_cycle(s, report)
