"""One scheduling cycle: line the waiting gangs up, give each its turn, and report. It can pause between turns."""

from libc.math cimport INFINITY, NAN, isnan
from libc.string cimport memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from .leaf cimport order_ranks
from .ledger cimport note_change, note_upheaval, restate, set_pod
from .order cimport build_order, clear_lanes, enlist, has_turns, join_lane, lane_of, next_turn
from .parts cimport aim_at_minimum, is_satisfied, is_short
from .preempt cimport evict_pod
from .records cimport (
    ANY_CHANGE, ASSUMED, BOUND, NOMINATED, OUT_OF_TIME, PLACEHOLDER, RELEASED, RESERVED, UNANNOUNCED, WAITING, Gang,
    Outcome, Part, Pod,
)
from .refusals cimport is_still_refused, was_refused
from .state cimport MANY_LANES, NO_LANE, is_leaf, select_option


cdef inline int32_t widen(int32_t only, int32_t lane) noexcept nogil:
    return lane if only == NO_LANE or only == lane else MANY_LANES


cdef int32_t line_up(State* s, Report* report) noexcept nogil:
    """Put each gang in its lane. Returns the only lane with a gang to try, NO_LANE or MANY_LANES."""
    cdef int32_t turn, index, lane, only = NO_LANE
    cdef bint promises = False
    cdef Gang* gang
    cdef Outcome* outcome
    clear_lanes(s)
    for turn in range(s.waiting_count):
        index = s.waiting[turn]
        if was_refused(s, index):
            lane = lane_of(s, s.refusals[index].queue)
            if s.refusals[index].mask == ANY_CHANGE or not is_still_refused(s, index):
                only = widen(only, lane)
        else:
            gang, outcome = &s.gangs[index], &s.outcomes[index]
            outcome.listed = gang.blocked > 0 or s.parts[gang.root].waiting + gang.promised + gang.unannounced > 0
            if not outcome.listed and not is_short(s, gang):
                continue
            enlist(s, index)
            if gang.blocked or not outcome.listed:
                report.gangs[report.gang_count] = index
                report.gang_count += outcome.listed
                continue
            if gang.promised == RESERVED:
                s.reservers[s.reserver_count] = index
                s.reserver_count += 1
            lane, promises = lane_of(s, gang.queue), promises or gang.promised + gang.unannounced != 0
            only = widen(only, lane)
        join_lane(s, lane, turn)
        report.gangs[report.gang_count] = index
        report.gang_count += 1
    # A promise that is dropped frees room, which can help gangs in any lane.
    return MANY_LANES if promises and s.live_lanes > 1 else only


cdef void release_if_stuck(State* s, int32_t index) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t pod
    aim_at_minimum(s)
    if not gang.blocked and gang.promised != RESERVED and is_satisfied(s, s.root):
        gang.short_since = INFINITY
    elif isnan(gang.short_since):
        gang.short_since = s.header.now
    elif s.header.now - gang.short_since >= s.header.repair_timeout:
        restate(s, index, RESERVED, WAITING)
        gang.promised, gang.short_since, s.trail_size = 0, INFINITY, 0
        for pod in range(s.parts[s.root].first_pod, s.parts[s.root].end_pod):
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
    gang.unannounced, outcome.nominated = 0, gang.promised == NOMINATED
    select_option(s, index, gang.option)
    if is_short(s, gang) and outcome.reason != OUT_OF_TIME:
        release_if_stuck(s, index)
    for part in range(gang.root, root.end if gang.touched_in == s.header.cycle else 0):
        if is_leaf(s, part):
            order_ranks(s, part)
    for at in range(root.first_pod, root.end_pod):
        pod = &s.pods[at]
        if not BOUND <= pod.state <= NOMINATED:
            continue
        position = s.tree.position[pod.node]
        outcome.lowest, outcome.highest = min(outcome.lowest, position), max(outcome.highest, position)
        s.header.lowest_priority = min(s.header.lowest_priority, pod.priority)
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
    for i in range(s.eviction_count):
        pod = s.evictions[i].pod
        if s.pods[pod].flags & PLACEHOLDER:
            set_pod(s, pod, -1, WAITING)
            s.pods[pod].preemptor, s.pods[pod].started = -1, NAN
            note_upheaval(s)


cdef double seconds() noexcept nogil:
    """The clock that a time budget runs on. No decision but when to pause reads it."""
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec * 1e-9


cdef void begin_cycle(State* s, Report* report) noexcept nogil:
    s.header.cycle += 1
    memset(s.precedents, 0, sizeof(s.precedents))
    s.placing, s.prospects.gang, s.out_of_time = ASSUMED, -1, False
    s.relaxed = s.trail_size = s.choices_used = s.totals_kept = s.totals_made = 0
    s.tried_count = s.eviction_count = s.reserver_count = s.leaving_count = 0
    s.only_lane = line_up(s, report)
    if s.only_lane == MANY_LANES:
        build_order(s)


cdef bint continue_cycle(State* s, double until) noexcept nogil:
    """Take turns until a time, but at least one that does real work. False once none is left."""
    while has_turns(s):
        s.worked = False
        next_turn(s)
        if s.worked and seconds() >= until:
            break
    return has_turns(s)


cdef void end_cycle(State* s, Report* report) noexcept nogil:
    cdef int32_t i
    s.out_of_time = True
    while has_turns(s):
        next_turn(s)
    s.totals_kept = 0
    for i in range(s.tried_count):
        if not s.refusals[s.tried[i]].clock:
            report_gang(s, report, s.tried[i])
    free_evicted_placeholders(s)
    if report.binding_count or report.nomination_count:
        note_change(s)  # pods placed now can be evicted from the next cycle on
