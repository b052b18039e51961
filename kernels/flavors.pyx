"""Tries a gang under each choice of flavors, with quota and placement in one step."""

from .diagnose cimport diagnose, lacks_floor
from .elastic cimport fits_in_full, start
from .ledger cimport commit, note_events, restate
from .parts cimport pods_needed
from .preempt cimport preempt
from .promises cimport room_is_ready
from .quota cimport pledge, short_quota, within_deserved
from .records cimport ASSUMED, INDEPENDENT, MORE_OPTIONS, NOMINATED, QUOTA_TAKEN, SEARCH_LIMIT, UNANNOUNCED, Outcome
from .rules cimport next_avoided_weight
from .screen cimport has_too_few_nodes
from .state cimport select_option
from .survey cimport touch_gang


cdef Range options_of(State* s, Gang* gang) noexcept nogil:
    """A gang keeps the flavors that a cycle gave it. The engine has already ruled out others for running pods.

    Independent pods may take other flavors in a later cycle.
    """
    if gang.traits & INDEPENDENT and not gang.promised and gang.touched_in != s.header.cycle:
        return Range(0, gang.options)
    if gang.touched_in and s.parts[gang.root].have:
        return Range(gang.option, gang.option + 1)
    return Range(0, gang.options)


cdef bint settle(State* s, Gang* gang, int32_t option) noexcept nogil:
    """Make the moves in the undo log final."""
    gang.option = option
    touch_gang(s, gang)
    commit(s)
    note_events(s, s.header.pending_events & QUOTA_TAKEN)
    return True


cdef inline bint must_borrow(State* s, Gang* gang) noexcept nogil:
    cdef bint within
    pledge(s, 1)
    within = within_deserved(s, gang.queue)
    pledge(s, -1)
    return not within


cdef bint is_admissible(State* s) noexcept nogil:
    cdef Outcome ignored
    return short_quota(s) < 0 and not lacks_floor(s, &ignored)


cdef void keep_promise(State* s, Gang* gang) noexcept nogil:
    cdef int32_t pod
    for pod in range(s.parts[gang.root].first_pod, s.parts[gang.root].end_pod):
        if s.pods[pod].state == NOMINATED:
            s.pods[pod].flags |= UNANNOUNCED
    restate(s, s.turn.gang, NOMINATED, ASSUMED)
    gang.promised = 0
    settle(s, gang, gang.option)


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
    cdef bint started = False, gave_up = s.turn.gave_up
    s.turn.avoid_from_weight = next_avoided_weight(s)
    while s.turn.avoid_from_weight and not started:
        started = start(s)
        s.turn.avoid_from_weight = 0 if started else next_avoided_weight(s)
    s.turn.gave_up = gave_up
    return started or start(s)


cdef bint try_options(State* s, int32_t index, bint in_full, bint borrowing) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef Range options = options_of(s, gang)
    cdef int32_t option
    for option in range(options.first, options.end):
        select_option(s, index, option)
        if gang.options > 1 and has_too_few_nodes(s):
            continue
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


cdef inline bint got_further(Outcome* outcome, Outcome* other) noexcept nogil:
    if outcome.never != other.never:
        return other.never
    return outcome.reason > other.reason


cdef bint explain_options(State* s, int32_t index, bint all_of_them) noexcept nogil:
    """Unless `all_of_them`, skip those whose nodes are plainly too few. False if the gang could start under none."""
    cdef Outcome* outcome = &s.outcomes[index]
    cdef Range options = options_of(s, &s.gangs[index])
    cdef Outcome other = outcome[0]
    cdef bint found = False
    cdef int32_t option
    for option in range(options.first, options.end):
        select_option(s, index, option)
        if all_of_them or not has_too_few_nodes(s) or short_quota(s) >= 0:
            diagnose(s, &other)
            other.option = option
            if not found or got_further(&other, outcome):
                outcome[0] = other
            found = True
    return found and not outcome.never


cdef void explain(State* s, int32_t index) noexcept nogil:
    """Record why the gang waits under the choice of flavors that got furthest."""
    cdef Gang* gang = &s.gangs[index]
    cdef Outcome* outcome = &s.outcomes[index]
    if gang.options == 1 or not explain_options(s, index, False):
        explain_options(s, index, True)
    if gang.traits & MORE_OPTIONS:
        outcome.reason = SEARCH_LIMIT
        outcome.never = False
        outcome.subject = options_of(s, gang).end
    select_option(s, index, outcome.option)
