"""A gang's first turn in a cycle: it starts, preempts, keeps a promise, reserves or waits."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport uint64_t

from .adopted cimport adopted_pods_have_room, release_placeholders
from .attempt cimport attempt_well
from .diagnose cimport no_domain_is_large_enough
from .elastic cimport start
from .flavors cimport (
    await_own_room, explain, is_admissible, keep_promise, options_of, record_out_of_time, settle, try_preempting,
    try_starting,
)
from .leavers cimport has_own_leavers, waits_for_own_leavers
from .ledger cimport commit, invalidate_all, note_change, restate, undo
from .parts cimport aim_at_minimum, has_torn_slices, is_repair_overdue, is_satisfied, is_short
from .pinned cimport start_by_moving_others
from .preemption_state cimport NO_CANDIDATES
from .promises cimport on_allowed_nodes, promise_stands, room_is_ready
from .records cimport (
    ADMITTED, BLOCKED, INDEPENDENT, NOMINATED, NO_REASON, QUEUED, RESERVED, RESOURCE_QUOTA, WAITING, Outcome, Part,
)
from .reserve cimport (
    add_reserver, close_reservations, is_due_for_review, open_all, open_reclaimable, open_reservations, reserve,
    reserved_nodes, reserver_in_the_way, would_reserve,
)
from .state cimport select_option
from .survey cimport touch_gang
from .tree cimport Range
from .unschedulable cimport Hint, add_to_hint, mark_unschedulable, refuse_as_equivalent

cdef enum:
    # An outcome's `have`, when the gang is queued behind another.
    BEHIND_HEAD = 0
    BEHIND_RESERVATION = 1


cdef inline void queue_behind(Outcome* outcome, int32_t gang, int32_t how) noexcept nogil:
    outcome.reason = QUEUED
    outcome.subject = gang
    outcome.have = how


cdef bint is_let_in(State* s, Gang* gang) noexcept nogil:
    """Whether it has had its admission, from another controller or before it lost members."""
    return gang.traits & ADMITTED or is_short(s, gang)


cdef void drop_promise(State* s, Gang* gang) noexcept nogil:
    """The room that it was promised is free for all."""
    restate(s, s.turn.gang, gang.promised, WAITING)
    gang.promised = 0
    commit(s)
    invalidate_all(s)


cdef bint start_elsewhere(State* s, Gang* gang) noexcept nogil:
    """Move a nominated gang to room that is free now, leaving the moves in the undo log, or change nothing."""
    cdef Part* root = &s.parts[gang.root]
    cdef int32_t size = root.have
    cdef bint started
    restate(s, s.turn.gang, NOMINATED, WAITING)
    if gang.traits & INDEPENDENT:
        root.target = size
        started = is_admissible(s) and attempt_well(s)
    else:
        started = is_admissible(s) and start(s)
    if not started:
        undo(s, 0)
    return started


cdef inline bint has_waited_too_long(State* s, Gang* gang) noexcept nogil:
    return is_repair_overdue(s, gang) and waits_for_own_leavers(s)


cdef bint revisit_nomination(State* s, Gang* gang) noexcept nogil:
    """Bind if the room is there, here or elsewhere; wait if it is coming. False drops the nomination."""
    cdef bint ready, stands
    # No reservation voids a nomination: an older one let it pass, and a newer one has allowed for it.
    open_all(s)
    ready = room_is_ready(s)
    stands = ready or (promise_stands(s) and not has_waited_too_long(s, gang))
    close_reservations(s)
    if ready:
        keep_promise(s, gang)
    elif not stands:
        drop_promise(s, gang)
    elif start_elsewhere(s, gang):
        drop_promise(s, gang)
        settle(s, gang, gang.option)
    else:
        touch_gang(s, gang)
    return stands


cdef bint would_keep_waiting(State* s, int32_t index) noexcept nogil:
    """Whether the gang is nominated, and its turn would change nothing if it came now."""
    cdef Gang* gang = &s.gangs[index]
    if gang.promised != NOMINATED or gang.unannounced or s.preemption.reserver_count:
        return False
    select_option(s, index, gang.option)
    aim_at_minimum(s)
    if (gang.traits & INDEPENDENT and s.parts[gang.root].waiting) or has_torn_slices(s):
        return False
    if room_is_ready(s) or not promise_stands(s) or has_waited_too_long(s, gang):
        return False
    if start_elsewhere(s, gang):
        undo(s, 0)
        return False
    return True


cdef bint preempt_under_any_option(State* s, int32_t index, Hint* hint) noexcept nogil:
    """After a failure, the hint says what could help under any of them."""
    cdef Range options = options_of(s, &s.gangs[index])
    cdef int32_t option
    if s.outcomes[index].never:
        for option in range(options.first, options.end):
            select_option(s, index, option)
            add_to_hint(s, hint, option, NO_CANDIDATES)
    elif try_preempting(s, index, hint):
        return True
    select_option(s, index, s.outcomes[index].option)
    return False


cdef bint start_or_preempt(State* s, int32_t index) noexcept nogil:
    """If it can do neither, record why, and cache the refusal."""
    cdef Outcome* outcome = &s.outcomes[index]
    cdef Hint hint = Hint(events=0, options=0, needs_gpus=True, any_change=False, next_cycle=False)
    cdef int32_t holder
    if try_starting(s, index) or start_by_moving_others(s) or await_own_room(s, index, &hint):
        return True
    explain(s, index)
    if outcome.reason == RESOURCE_QUOTA:
        return False
    if is_repair_overdue(s, &s.gangs[index]) and has_own_leavers(s):
        hint.any_change = True  # it is about to be released, and would only be nominated to their room again
    elif preempt_under_any_option(s, index, &hint):
        return True
    holder = -1 if outcome.never else reserver_in_the_way(s)
    if holder >= 0:
        queue_behind(outcome, holder, BEHIND_RESERVATION)
    if s.turn.preferred_is_required:
        outcome.never = False
    if s.order.out_of_time:
        record_out_of_time(outcome)
    else:
        mark_unschedulable(s, index, &hint)
    return False


cdef void hold_room(State* s, int32_t index, bint may_stay) noexcept nogil:
    """Reserve afresh. With no date to gain, stay on the nodes that are draining already."""
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t option = s.outcomes[index].option
    cdef bint stays = may_stay and not is_due_for_review(s, index)
    select_option(s, index, option)
    if not (stays or reserve(s)):
        return
    if stays or (may_stay and gang.expected_start == INFINITY):
        undo(s, 0)
    else:
        gang.option = option
    gang.promised = RESERVED
    s.outcomes[index].expected_start = max(gang.expected_start, s.header.now)
    s.unschedulable[index].clock = 0
    add_reserver(s, index)
    note_change(s)


cdef bint admit(State* s, int32_t index, int32_t blocker, bint may_stay) noexcept nogil:
    """Whether the gang has its minimum, or is nominated for it, when its turn ends."""
    cdef Gang* gang = &s.gangs[index]
    cdef bint admitted
    if revisit_nomination(s, gang) if gang.promised == NOMINATED else is_satisfied(s, s.turn.root):
        return True
    if blocker >= 0:
        queue_behind(&s.outcomes[index], blocker, BEHIND_HEAD)
        return False
    open_reservations(s, index)
    open_reclaimable(s)
    admitted = start_or_preempt(s, index)
    close_reservations(s)
    if not admitted and not s.order.out_of_time and would_reserve(s, index, &s.outcomes[index]):
        hold_room(s, index, may_stay)
    return admitted


cdef bint admit_holder(State* s, int32_t index, int32_t blocker) noexcept nogil:
    """The same for a gang with a reservation. If that ends, moves or leaves more time, others may gain by it."""
    cdef Gang* gang = &s.gangs[index]
    cdef bint may_stay = on_allowed_nodes(s, RESERVED), admitted
    cdef double due = gang.expected_start
    cdef uint64_t nodes = reserved_nodes(s)
    restate(s, index, RESERVED, WAITING)
    gang.promised = 0
    note_change(s)
    admitted = admit(s, index, blocker, may_stay)
    if s.order.out_of_time and not (admitted or gang.promised):
        undo(s, 0)  # a turn that was cut short must not cost it its reservation
        gang.promised = RESERVED
    select_option(s, index, gang.option if admitted or gang.promised else s.outcomes[index].option)
    if reserved_nodes(s) != nodes or (
        s.header.now < gang.expected_start < INFINITY and (gang.expected_start > due or due == INFINITY)
    ):
        invalidate_all(s)
    return admitted


cdef bint should_require_preferred(State* s, Gang* gang) noexcept nogil:
    """A new gang holds out for its preferred levels for a while, unless no domain there could ever hold it."""
    cdef int32_t part
    if s.parts[gang.root].have or not s.header.now - gang.waiting_since < s.header.hold_preferred:
        return False
    s.turn.preferred_is_required = True
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if no_domain_is_large_enough(s, part):
            return False
    return s.header.hold_preferred > 0


cdef bint begin_turn(State* s, int32_t index) noexcept nogil:
    """Make the gang the current one. False, with its outcome written, if it cannot be tried."""
    cdef Gang* gang = &s.gangs[index]
    if s.order.out_of_time:
        record_out_of_time(&s.outcomes[index])
        return False
    select_option(s, index, gang.option)
    aim_at_minimum(s)
    if has_torn_slices(s):
        if gang.promised:
            drop_promise(s, gang)
        s.outcomes[index].reason = BLOCKED
        return False
    s.turn.gave_up = False
    s.order.worked = True
    if gang.unannounced and not adopted_pods_have_room(s):
        release_placeholders(s)
    s.turn.preferred_is_required = should_require_preferred(s, gang)
    return True


cdef inline void end_turn(State* s) noexcept nogil:
    commit(s)
    s.turn.preferred_is_required = False
    s.header.pending_events = 0  # what lasts has been noted


cdef int32_t what_follows(State* s, int32_t index, int32_t blocker) noexcept nogil:
    """For a gang that has its minimum: SETTLED or GROWS."""
    cdef Gang* gang = &s.gangs[index]
    cdef Outcome* outcome = &s.outcomes[index]
    outcome.reason = NO_REASON
    outcome.never = False
    if not s.parts[gang.root].waiting or (gang.promised and not gang.traits & INDEPENDENT):
        return SETTLED
    if blocker < 0:
        return GROWS
    queue_behind(outcome, blocker, BEHIND_HEAD)
    return SETTLED


cdef int32_t first_turn(State* s, int32_t index, int32_t blocker) noexcept nogil:
    """Bring a gang to its minimum. `blocker` is the gang that a strict queue keeps it behind, or -1."""
    cdef Gang* gang = &s.gangs[index]
    cdef bint admitted
    if isnan(gang.waiting_since):
        gang.waiting_since = s.header.now
    if blocker >= 0 and is_let_in(s, gang):
        blocker = -1
    if blocker < 0 and refuse_as_equivalent(s, index):
        return REFUSED
    if not begin_turn(s, index):
        return REFUSED
    admitted = admit_holder(s, index, blocker) if gang.promised == RESERVED else admit(s, index, blocker, False)
    end_turn(s)
    return what_follows(s, index, blocker) if admitted else REFUSED
