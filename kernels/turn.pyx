"""One gang's turn: quota and placement in one step for each choice of flavors, then preemption, then reservation."""

from libc.math cimport INFINITY, isnan

from .attempt cimport attempt_well
from .diagnose cimport diagnose, lacks_floor, no_domain_is_large_enough
from .elastic cimport aim_at_next_step, aim_leaf_at, fits_in_full, grow, start
from .eligibility cimport survey_prospects
from .heirs cimport disinherit, heirs_have_room
from .ledger cimport note_change, note_upheaval, restate, undo
from .parts cimport aim_at_minimum, is_satisfied, pods_needed
from .preempt cimport on_allowed_nodes, preempt, promise_stands, room_is_ready
from .quota cimport pledge, short_cell, within_deserved
from .records cimport (
    ADMITTED, ASSUMED, BLOCKED, INDEPENDENT, LEAVING, MORE_OPTIONS, NOMINATED, OUT_OF_TIME, QUEUED, RESERVED,
    SEARCH_LIMIT, UNANNOUNCED, WAITING, Outcome, Part,
)
from .refusals cimport follows_precedent, remember_refusal
from .reserve cimport (
    close_reservations, may_reserve, open_all, open_reclaimable, open_reservations, reserve, reserver_in_the_way,
)
from .rules cimport next_shunning
from .state cimport Range, fit_of, is_leaf, select_option


cdef inline Range options_of(State* s, Gang* gang) noexcept nogil:
    """A gang keeps the flavors that a cycle gave it. The engine has already ruled out others for running pods.

    Independent pods may take other flavors in a later cycle.
    """
    if gang.traits & INDEPENDENT and not gang.promised and gang.touched_in != s.header.cycle:
        return Range(0, gang.options)
    if gang.touched_in and s.parts[gang.root].have:
        return Range(gang.option, gang.option + 1)
    return Range(0, gang.options)


cdef inline bint settle(State* s, Gang* gang, int32_t option) noexcept nogil:
    """Make the moves on the trail final."""
    gang.option, gang.touched_in = option, s.header.cycle
    s.trail_size = 0
    note_change(s)
    return True


cdef inline bint must_borrow(State* s, Gang* gang) noexcept nogil:
    cdef bint within
    pledge(s, 1)
    within = within_deserved(s, gang.queue)
    pledge(s, -1)
    return not within


cdef inline bint is_admissible(State* s) noexcept nogil:
    cdef Outcome ignored
    return short_cell(s) < 0 and not lacks_floor(s, &ignored)


cdef bint try_preempting(State* s, int32_t index, int32_t option) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    select_option(s, index, option)
    if not preempt(s):
        return False
    gang.promised = NOMINATED
    settle(s, gang, option)
    if room_is_ready(s):
        keep_promise(s, gang)
    return True


cdef bint start_apart(State* s) noexcept nogil:
    """Start away from the gangs that it would rather avoid, giving up the lightest of those wishes first."""
    cdef bint started = False, gave_up = s.gave_up
    s.shunning = next_shunning(s)
    while s.shunning and not started:
        started = start(s)
        s.shunning = 0 if started else next_shunning(s)
    s.gave_up = gave_up
    return started or start(s)


cdef bint try_options(State* s, int32_t index, bint in_full, bint borrowing) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef Range options = options_of(s, gang)
    cdef int32_t option
    for option in range(options.first, options.end):
        select_option(s, index, option)
        if is_admissible(s) and (borrowing or not must_borrow(s, gang)) and (not in_full or fits_in_full(s)):
            if start_apart(s):
                return settle(s, gang, option)
        if borrowing and not in_full and option + 1 < options.end and not s.queues[gang.queue].avoid_preemption:
            if try_preempting(s, index, option):
                return True
    return False


cdef bint try_starting(State* s, int32_t index) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    if gang.options > 1 and s.parts[gang.root].have == 0:
        if s.parts[gang.root].waiting > pods_needed(s, gang.root):
            if s.queues[gang.queue].avoid_borrowing and try_options(s, index, True, False):
                return True
            if try_options(s, index, True, True):
                return True
        if s.queues[gang.queue].avoid_borrowing and try_options(s, index, False, False):
            return True
    return try_options(s, index, False, True)


cdef void explain(State* s, int32_t index) noexcept nogil:
    """Record why the gang waits under the choice of flavors that got furthest."""
    cdef Outcome* outcome = &s.outcomes[index]
    cdef Range options = options_of(s, &s.gangs[index])
    cdef Outcome other = outcome[0]
    cdef bint never = True
    cdef int32_t option
    for option in range(options.first, options.end):
        select_option(s, index, option)
        diagnose(s, &other)
        other.option, never = option, never and other.never
        if option == options.first or (outcome.never and not other.never) or (
            other.reason > outcome.reason and other.never <= outcome.never
        ):
            outcome[0] = other
    outcome.never = never
    if s.gangs[index].traits & MORE_OPTIONS:
        outcome.reason, outcome.never, outcome.subject = SEARCH_LIMIT, False, options.end
    select_option(s, index, outcome.option)


cdef void keep_promise(State* s, Gang* gang) noexcept nogil:
    cdef int32_t pod
    for pod in range(s.parts[gang.root].first_pod, s.parts[gang.root].end_pod):
        if s.pods[pod].state == NOMINATED:
            s.pods[pod].flags |= UNANNOUNCED
    restate(s, s.gang, NOMINATED, ASSUMED)
    gang.promised = 0
    settle(s, gang, gang.option)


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
    gang.promised, s.trail_size = 0, 0
    note_upheaval(s)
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
    gang.promised, gang.option, s.trail_size = RESERVED, option, 0
    s.outcomes[index].expected_start = gang.expected_start
    note_change(s)
    for i in range(s.reserver_count):
        if s.reservers[i] == index:
            return
    s.reservers[s.reserver_count] = index
    s.reserver_count += 1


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
    holder = reserver_in_the_way(s) if s.reserver_count and not outcome.never else -1
    if holder >= 0:
        outcome.reason, outcome.subject, outcome.have = QUEUED, holder, 1
    if s.insisting:
        outcome.never = False
    remember_refusal(s, index, fragile or s.gave_up)
    return False


cdef bint should_insist(State* s, Gang* gang) noexcept nogil:
    """A new gang holds out for its preferred levels for a while, unless no domain there could ever hold it."""
    cdef int32_t part
    if s.parts[gang.root].have or not s.header.now - gang.waiting_since < s.header.hold_preferred:
        return False
    s.insisting = True
    for part in range(s.root, s.parts[s.root].end):
        if no_domain_is_large_enough(s, part):
            return False
    return s.header.hold_preferred > 0


cdef bint has_torn_slices(State* s) noexcept nogil:
    """Whether it has lost pods that are counted in whole slices. Only loading it again sorts out what is left."""
    cdef int32_t leaf, pod
    for leaf in range(s.root, s.parts[s.root].end if s.parts[s.root].have else 0):
        for pod in range(s.parts[leaf].first_pod, s.parts[leaf].end_pod if fit_of(s, leaf).slices else 0):
            if s.pods[pod].state == LEAVING:
                return True
    return False


cdef bint is_let_in(State* s, Gang* gang) noexcept nogil:
    """Whether it has had its admission, from another controller or before it lost members."""
    return gang.traits & ADMITTED or (gang.short_since != INFINITY and s.parts[gang.root].have > 0)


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
    if blocker < 0 and follows_precedent(s, index):
        return REFUSED
    if s.out_of_time:
        s.outcomes[index].reason = OUT_OF_TIME
        return REFUSED
    select_option(s, index, gang.option)
    aim_at_minimum(s)
    if has_torn_slices(s):
        if gang.promised:
            restate(s, index, gang.promised, WAITING)
            note_upheaval(s)
        s.outcomes[index].reason, s.trail_size, gang.promised = BLOCKED, 0, 0
        return REFUSED
    s.gave_up, s.worked = False, True
    if gang.unannounced and not heirs_have_room(s):
        disinherit(s)
    s.insisting = should_insist(s, gang)
    if gang.promised == RESERVED:
        had_reserved = on_allowed_nodes(s, RESERVED)
        restate(s, index, RESERVED, WAITING)
        gang.promised = 0
        note_change(s)
    admitted = revisit_nomination(s, index) if gang.promised == NOMINATED else is_satisfied(s, s.root)
    if not admitted and blocker >= 0:
        queue_behind(&s.outcomes[index], blocker)
    elif not admitted:
        open_reservations(s, index)
        open_reclaimable(s)
        admitted = admit(s, index)
        close_reservations(s)
        if not admitted and s.header.reservations and not s.outcomes[index].never and may_reserve(s, index):
            hold_room(s, index, had_reserved)
    s.trail_size = s.insisting = 0
    if not admitted:
        return REFUSED
    s.outcomes[index].reason = s.outcomes[index].never = 0
    if not s.parts[gang.root].waiting or (gang.promised and not gang.traits & INDEPENDENT):
        return SETTLED
    if blocker < 0:
        return GROWS
    queue_behind(&s.outcomes[index], blocker)
    return SETTLED


cdef bint grow_somehow(State* s, int32_t index, bint one_step) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef Range options = options_of(s, gang) if gang.traits & INDEPENDENT else Range(gang.option, gang.option + 1)
    cdef int32_t option, leaf, step
    for option in range(options.first, options.end):
        select_option(s, index, option)
        if grow(s, one_step):
            return settle(s, gang, option)
    # Each independent pod may preempt, as a lone one would. A gang's surplus may not.
    for option in range(options.first, options.end if gang.traits & INDEPENDENT else 0):
        select_option(s, index, option)
        for leaf in range(s.root, s.parts[s.root].end):
            step = s.parts[leaf].step
            if not is_leaf(s, leaf) or not aim_leaf_at(s, leaf, (s.parts[leaf].have // step + 1) * step):
                continue
            if try_preempting(s, index, option):
                return True
    return False


cdef bint growth_turn(State* s, int32_t index, bint one_step) noexcept nogil:
    """Add pods above the minimum. True if the gang should have another turn."""
    cdef Gang* gang = &s.gangs[index]
    cdef bint again
    select_option(s, index, gang.option)
    aim_at_minimum(s)
    if not is_satisfied(s, s.root) or has_torn_slices(s):
        s.outcomes[index].reason = BLOCKED  # it was evicted since its first turn
        return False
    if s.out_of_time:
        s.outcomes[index].reason = OUT_OF_TIME
        return False
    s.gave_up, s.worked = False, True
    open_reservations(s, index)
    again = grow_somehow(s, index, one_step) and (one_step or gang.traits & INDEPENDENT)
    if not again and s.parts[gang.root].waiting and aim_at_next_step(s):
        explain(s, index)
    close_reservations(s)
    return again and s.parts[gang.root].waiting > 0
