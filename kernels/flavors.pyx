"""Tries a gang under each choice of flavors, with quota and placement in one step."""

from .attempt cimport would_fit
from .diagnose cimport diagnose, lacks_floor
from .elastic cimport fits_in_full, start
from .fungibility cimport FITS, Prospect, ends_search, is_better, may_prefer_evictions, no_prospect, prospect_of
from .leavers cimport has_own_leavers, remove_own_leavers, restore_leavers
from .ledger cimport commit, note_events, restate
from .parts cimport is_repair_overdue, pods_needed
from .preempt cimport clear_the_way, nominate, put_back
from .promises cimport room_is_ready
from .quota cimport short_quota
from .records cimport ASSUMED, INDEPENDENT, MORE_OPTIONS, NOMINATED, QUOTA_TAKEN, SEARCH_LIMIT, UNANNOUNCED, Outcome
from .rules cimport next_avoided_weight
from .screen cimport has_too_few_nodes
from .state cimport select_option
from .survey cimport touch_gang
from .unschedulable cimport add_to_hint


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


cdef bint settle_in_free_room(State* s, Gang* gang, int32_t option) noexcept nogil:
    """A victim that is whole again without evicting anybody is in no circle of evictions."""
    if not s.parts[gang.root].waiting:
        gang.evicted_by = -1
    return settle(s, gang, option)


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


cdef bint preempt_under(State* s, int32_t option) noexcept nogil:
    """The option is selected, and its way has been cleared."""
    cdef Gang* gang = &s.gangs[s.turn.gang]
    if not nominate(s):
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


cdef bint start_under(State* s, int32_t option) noexcept nogil:
    return start_apart(s) and settle_in_free_room(s, &s.gangs[s.turn.gang], option)


cdef bint take_prospect(State* s, Prospect* best) noexcept nogil:
    if best.option < 0:
        return False
    select_option(s, s.turn.gang, best.option)
    if best.mode == FITS:
        return start_under(s, best.option)
    return clear_the_way(s) and preempt_under(s, best.option)


cdef bint try_free_room(State* s, Prospect* best, int32_t option, bint in_full) noexcept nogil:
    """Start under the selected option if the search ends with it. Otherwise keep it if it is the best so far."""
    cdef Prospect found
    if not is_admissible(s):
        return False
    found = prospect_of(s, option, False)
    if not (ends_search(s, &found) or is_better(s, &found, best)) or (in_full and not fits_in_full(s)):
        return False
    if ends_search(s, &found):
        return start_under(s, option)
    if in_full or would_fit(s, 0, s.header.search_limit):
        best[0] = found
    return False


cdef bint try_evictions(State* s, Prospect* best, int32_t option, bint is_last) noexcept nogil:
    """The same with evictions. After a failure, `s.preemption.progress` says how far it got."""
    cdef Prospect found
    if not clear_the_way(s):
        return False
    found = prospect_of(s, option, True)
    if ends_search(s, &found) or (is_last and is_better(s, &found, best)):
        return preempt_under(s, option)
    put_back(s)
    if is_better(s, &found, best):
        best[0] = found
    return False


cdef bint try_options(State* s, int32_t index, bint in_full) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef Range options = options_of(s, gang)
    cdef Prospect best = no_prospect()
    cdef int32_t option
    for option in range(options.first, options.end):
        select_option(s, index, option)
        if has_too_few_nodes(s):
            continue
        if try_free_room(s, &best, option, in_full):
            return True
        if not in_full and best.option != option and may_prefer_evictions(s):
            if try_evictions(s, &best, option, option + 1 == options.end):
                return True
    return take_prospect(s, &best)


cdef bint try_starting(State* s, int32_t index) noexcept nogil:
    """It evicts only where its queue prefers that to a flavor with room."""
    cdef Gang* gang = &s.gangs[index]
    cdef Range options = options_of(s, gang)
    if options.end - options.first == 1:
        select_option(s, index, options.first)
        return is_admissible(s) and start_under(s, options.first)
    if s.parts[gang.root].have == 0 and s.parts[gang.root].waiting > pods_needed(s, gang.root):
        if try_options(s, index, True):
            return True
    return try_options(s, index, False)


cdef bint await_own_room(State* s, int32_t index, Hint* hint) noexcept nogil:
    """Nominate replacements to the room of the members that they replace, or others would take it node by node."""
    cdef Gang* gang = &s.gangs[index]
    cdef Range options = options_of(s, gang)
    cdef int32_t option
    if gang.traits & INDEPENDENT or not s.parts[gang.root].have or is_repair_overdue(s, gang):
        return False
    if not has_own_leavers(s):
        return False
    hint.any_change = True
    s.preemption.victim_count = 0
    for option in range(options.first, options.end):
        select_option(s, index, option)
        remove_own_leavers(s)
        if not is_admissible(s):
            restore_leavers(s)
        elif preempt_under(s, option):
            return True
    return False


cdef bint try_preempting(State* s, int32_t index, Hint* hint) noexcept nogil:
    """Under the best of its options. After a failure, the hint, if there is one, says what could help under any."""
    cdef Range options = options_of(s, &s.gangs[index])
    cdef Prospect best = no_prospect()
    cdef int32_t option, last = options.end - 1
    while last > options.first:
        select_option(s, index, last)
        if not has_too_few_nodes(s):
            break
        last -= 1
    for option in range(options.first, options.end):
        select_option(s, index, option)
        if try_evictions(s, &best, option, option >= last):
            return True
        if hint:
            add_to_hint(s, hint, option, s.preemption.progress)
    return take_prospect(s, &best)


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
