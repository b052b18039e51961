"""A gang's first turn in a cycle: it starts, preempts, keeps a promise, reserves or waits."""

from libc.math cimport INFINITY, isnan

from .adopted cimport adopted_pods_have_room, release_placeholders
from .attempt cimport attempt_well
from .diagnose cimport no_domain_is_large_enough
from .elastic cimport start
from .eligibility cimport survey_prospects
from .flavors cimport explain, is_admissible, keep_promise, options_of, settle, try_preempting, try_starting
from .ledger cimport invalidate_all, note_change, restate, undo
from .parts cimport aim_at_minimum, has_torn_slices, is_satisfied, is_short
from .preempt cimport on_allowed_nodes, promise_stands, room_is_ready
from .records cimport ADMITTED, BLOCKED, INDEPENDENT, NOMINATED, OUT_OF_TIME, QUEUED, RESERVED, WAITING, Outcome, Part
from .reserve cimport (
    close_reservations, may_reserve, open_all, open_reclaimable, open_reservations, reserve, reserver_in_the_way,
)
from .state cimport select_option
from .tree cimport Range
from .unschedulable cimport mark_unschedulable, refuse_as_equivalent


cdef bint revisit_nomination(State* s, int32_t index) noexcept nogil:
    """Bind if the room is there, here or elsewhere; wait if it is coming. False drops the nomination."""
    cdef Gang* gang = &s.gangs[index]
    cdef Part* root = &s.parts[gang.root]
    cdef int32_t option = gang.option, size = root.have
    cdef bint ready, stands, started = False
    # No reservation voids a nomination: an older one let it pass, and a newer one has allowed for it.
    open_all(s)
    ready = room_is_ready(s)
    stands = ready or promise_stands(s)
    close_reservations(s)
    if ready:
        keep_promise(s, gang)
        return True
    restate(s, index, NOMINATED, WAITING)
    if stands and gang.traits & INDEPENDENT:
        root.target = size
        started = is_admissible(s) and attempt_well(s)
    elif stands:
        started = is_admissible(s) and start(s)
    if stands and not started:
        undo(s, 0)
        gang.touched_in = s.header.cycle
        return True
    gang.promised, s.turn.undo_size = 0, 0
    invalidate_all(s)
    return started and settle(s, gang, option)


cdef void hold_room(State* s, int32_t index, bint had_reserved) noexcept nogil:
    """Reserve afresh. With no date to gain, stay on the nodes that are draining already."""
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t i, option = s.outcomes[index].option
    select_option(s, index, option)
    if not reserve(s):
        return
    if had_reserved and gang.expected_start == INFINITY:
        undo(s, 0)
        option = gang.option
    gang.promised, gang.option, s.turn.undo_size = RESERVED, option, 0
    s.outcomes[index].expected_start = gang.expected_start
    note_change(s)
    for i in range(s.preemption.reserver_count):
        if s.preemption.reservers[i] == index:
            return
    s.preemption.reservers[s.preemption.reserver_count] = index
    s.preemption.reserver_count += 1


cdef bint admit(State* s, int32_t index) noexcept nogil:
    cdef Range options = options_of(s, &s.gangs[index])
    cdef Outcome* outcome = &s.outcomes[index]
    cdef bint fragile = False
    cdef int32_t option, holder
    if try_starting(s, index):
        return True
    explain(s, index)
    for option in range(options.first, options.first if outcome.never else options.end):
        select_option(s, index, option)
        if survey_prospects(s):
            fragile = True
            if try_preempting(s, index, option):
                return True
    select_option(s, index, outcome.option)
    holder = reserver_in_the_way(s) if s.preemption.reserver_count and not outcome.never else -1
    if holder >= 0:
        outcome.reason, outcome.subject, outcome.have = QUEUED, holder, 1
    if s.turn.preferred_is_required:
        outcome.never = False
    mark_unschedulable(s, index, fragile or s.turn.gave_up)
    return False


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


cdef bint is_let_in(State* s, Gang* gang) noexcept nogil:
    """Whether it has had its admission, from another controller or before it lost members."""
    return gang.traits & ADMITTED or is_short(s, gang)


cdef inline void queue_behind(Outcome* outcome, int32_t blocker) noexcept nogil:
    outcome.reason, outcome.subject, outcome.have = QUEUED, blocker, 0


cdef int32_t first_turn(State* s, int32_t index, int32_t blocker) noexcept nogil:
    """Bring a gang to its minimum. `blocker` is the gang that a strict queue keeps it behind, or -1."""
    cdef Gang* gang = &s.gangs[index]
    cdef bint admitted, had_reserved = False
    if isnan(gang.waiting_since):
        gang.waiting_since = s.header.now
    if blocker >= 0 and is_let_in(s, gang):
        blocker = -1
    if blocker < 0 and refuse_as_equivalent(s, index):
        return REFUSED
    if s.order.out_of_time:
        s.outcomes[index].reason = OUT_OF_TIME
        return REFUSED
    select_option(s, index, gang.option)
    aim_at_minimum(s)
    if has_torn_slices(s):
        if gang.promised:
            restate(s, index, gang.promised, WAITING)
            invalidate_all(s)
        s.outcomes[index].reason, s.turn.undo_size, gang.promised = BLOCKED, 0, 0
        return REFUSED
    s.turn.gave_up, s.order.worked = False, True
    if gang.unannounced and not adopted_pods_have_room(s):
        release_placeholders(s)
    s.turn.preferred_is_required = should_require_preferred(s, gang)
    if gang.promised == RESERVED:
        had_reserved = on_allowed_nodes(s, RESERVED)
        restate(s, index, RESERVED, WAITING)
        gang.promised = 0
        note_change(s)
    admitted = revisit_nomination(s, index) if gang.promised == NOMINATED else is_satisfied(s, s.turn.root)
    if not admitted and blocker >= 0:
        queue_behind(&s.outcomes[index], blocker)
    elif not admitted:
        open_reservations(s, index)
        open_reclaimable(s)
        admitted = admit(s, index)
        close_reservations(s)
        if not admitted and s.header.reservations and not s.outcomes[index].never and may_reserve(s, index):
            hold_room(s, index, had_reserved)
    s.turn.undo_size = s.turn.preferred_is_required = 0
    if not admitted:
        return REFUSED
    s.outcomes[index].reason = s.outcomes[index].never = 0
    if not s.parts[gang.root].waiting or (gang.promised and not gang.traits & INDEPENDENT):
        return SETTLED
    if blocker < 0:
        return GROWS
    queue_behind(&s.outcomes[index], blocker)
    return SETTLED
