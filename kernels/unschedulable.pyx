"""The cache of unschedulable gangs. Each refusal notes what could change it, and stands until that happens.

A gang that can evict nobody needs room or quota to be freed, as less never helps. One that reclaims can also be helped
by quota that is taken, as another queue may then be borrowing. A bounded search proves nothing, so any change counts.
"""

from libc.stdint cimport UINT8_MAX, uint8_t

from .eligibility cimport might_evict_priority
from .ledger cimport events_of, note_change
from .order_state cimport EQUIVALENCE_SLOTS, Equivalent
from .pod_index cimport first_leaver
from .preemption_state cimport NEVER_FITS, NO_CANDIDATES, SEARCHED, TOO_FEW_GPUS, TOO_LITTLE_QUOTA
from .quota cimport short_quota
from .records cimport (
    CAPACITY, GPU, HAS_HARD_LIMITS, HAS_RULES, LOWER_OR_NEWER, NEVER, ORDER_MATTERS, QUOTA_TAKEN, SEARCH_LIMIT,
    VICTIMS_CHANGED, Gang, Option, Outcome,
)
from .reserve cimport leaves_in_time, would_reserve
from .screen cimport has_too_few_nodes
from .state cimport fit_of, is_leaf, mix

cdef enum:
    MOST_RESERVERS = 40


cdef inline int32_t slot_for(State* s, Gang* gang, int64_t standing) noexcept nogil:
    return (mix(mix(gang.first_option, standing), s.parts[gang.root].minimum) >> 20) % EQUIVALENCE_SLOTS


cdef inline bint is_comparable(State* s, Gang* gang) noexcept nogil:
    """Whether its records and its standing say all about it."""
    if s.parts[gang.root].have or not is_leaf(s, gang.root) or s.preemption.reserver_count > MOST_RESERVERS:
        return False
    if gang.held or gang.evicted_by >= 0:
        return False
    return gang.queue < 0 or s.queues[gang.queue].preempt_within != LOWER_OR_NEWER


cdef inline int64_t standing_of(State* s, int32_t index) noexcept nogil:
    """What its age and run time decide: a bit for insisting on preferred levels, and one per open reservation."""
    cdef int64_t standing = s.header.now - s.gangs[index].waiting_since < s.header.hold_preferred
    cdef int32_t i
    for i in range(s.preemption.reserver_count):
        standing = 2 * standing + leaves_in_time(s, index, s.preemption.reservers[i])
    return standing


cdef bint refuse_as_equivalent(State* s, int32_t index) noexcept nogil:
    """Refuse a gang as an equal one was refused, if nothing has changed since."""
    cdef Gang* gang = &s.gangs[index]
    if not is_comparable(s, gang):
        return False
    cdef int64_t standing = standing_of(s, index)
    cdef Equivalent* equivalent = &s.order.equivalence_cache[slot_for(s, gang, standing)]
    cdef Gang* other = &s.gangs[equivalent.gang]
    if equivalent.clock != s.header.clock or equivalent.standing != standing:
        return False
    if (
        gang.first_option != other.first_option or gang.queue != other.queue or gang.priority != other.priority
        or gang.own_priority != other.own_priority or gang.traits != other.traits or gang.floor != other.floor
        or s.parts[gang.root].minimum != s.parts[other.root].minimum
        or s.parts[gang.root].waiting != s.parts[other.root].waiting
        or s.parts[gang.root].step != s.parts[other.root].step
    ):
        return False
    if would_reserve(s, index, &s.outcomes[equivalent.gang]):
        return False
    s.outcomes[index], s.unschedulable[index] = s.outcomes[equivalent.gang], s.unschedulable[equivalent.gang]
    return True


cdef uint32_t quota_events(State* s) noexcept nogil:
    cdef uint32_t events = events_of(s, s.gangs[s.turn.gang].floor_charge)
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part):
            events |= events_of(s, fit_of(s, part).charge)
    return events


cdef inline void wait_for_room(Hint* hint, int32_t option, bint needs_gpus) noexcept nogil:
    hint.options |= 1ULL << min(option, 63)
    hint.needs_gpus &= needs_gpus


cdef void wait_for_victims(State* s, Hint* hint, int32_t option, int32_t progress) noexcept nogil:
    cdef int32_t queue = s.gangs[s.turn.gang].queue
    # Quota that is taken can make another queue borrow, or give a gang a surplus.
    cdef bint gains = queue >= 0 and (s.queues[queue].reclaim != NEVER or s.queues[queue].preempt_spares_minimum)
    hint.events |= VICTIMS_CHANGED | quota_events(s) & (QUOTA_FREED | QUOTA_TAKEN if gains else QUOTA_FREED)
    if progress != TOO_LITTLE_QUOTA:
        wait_for_room(hint, option, progress == TOO_FEW_GPUS)
    hint.any_change |= progress == SEARCHED
    # The screen counts the pods that this cycle has placed, but neither the survey nor `lowest_priority` does.
    if s.preemption.survey.gang == s.turn.gang or s.preemption.lowest_touched < s.header.lowest_priority:
        hint.next_cycle |= might_evict_priority(s, s.preemption.lowest_touched)


cdef void add_to_hint(State* s, Hint* hint, int32_t option, int32_t progress) noexcept nogil:
    """Add what could let the current gang start under the selected option. `progress` is that of its preemption."""
    cdef Outcome* outcome = &s.outcomes[s.turn.gang]
    cdef bint lacks_gpus = outcome.option == option and outcome.reason == CAPACITY and outcome.subject == GPU
    if progress > NO_CANDIDATES:
        wait_for_victims(s, hint, option, progress)
    elif progress == NEVER_FITS or (s.gangs[s.turn.gang].options > 1 and has_too_few_nodes(s)):
        wait_for_room(hint, option, True)
    else:
        hint.events |= quota_events(s) & QUOTA_FREED
        if short_quota(s) < 0:
            wait_for_room(hint, option, lacks_gpus)


cdef int32_t mask_that_helps(State* s, int32_t index, Hint* hint) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    if hint.any_change or s.turn.gave_up or s.outcomes[index].reason == SEARCH_LIMIT:
        return ANY_CHANGE
    if not hint.options:
        return NO_NODE
    if gang.traits & ORDER_MATTERS:
        return ANY_CHANGE
    if hint.options > UINT8_MAX or gang.floor >= 0 or gang.traits & HAS_RULES:
        return ANY_FREED
    return OPTION_MASKS if gang.options > 1 else fit_of(s, gang.root).base_mask


cdef int64_t options_freed_at(State* s, int32_t index) noexcept nogil:
    """When room was last freed under one of the options that the gang's refusal names."""
    cdef Option* options = &s.options[s.gangs[index].first_option]
    cdef uint32_t left = s.unschedulable[index].options
    cdef int64_t latest = 0
    while left:
        latest = max(latest, s.mask_freed_at[s.fits[options[lowest_event(left)].first_fit].base_mask])
        left &= left - 1
    return latest


cdef void mark_unschedulable(State* s, int32_t index, Hint* hint) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef int32_t slot = 0
    cdef int64_t standing, equivalence_class = 0
    if not s.header.cache or gang.traits & HAS_HARD_LIMITS:
        return
    # Pods that are leaving for an equal gang are its candidates, but need not have been this one's.
    if is_comparable(s, gang) and not (hint.events & VICTIMS_CHANGED and first_leaver(s) >= 0):
        standing = standing_of(s, index)
        slot = slot_for(s, gang, standing)
        equivalence_class = s.unschedulable[index].equivalence_class or (<int64_t>s.header.cycle << 32) + index
        s.order.equivalence_cache[slot] = Equivalent(
            clock=s.header.clock, standing=standing, equivalence_class=equivalence_class, gang=index
        )
    # These refusals can end with time alone.
    if s.turn.preferred_is_required or s.header.minimum_run_time or hint.next_cycle:
        return
    if s.preemption.reserver_count and gang.queue >= 0 and s.queues[gang.queue].reclaim != NEVER:
        hint.events |= QUOTA_FREED | QUOTA_TAKEN  # whether it may use a reservation goes by who borrows
    if not s.parts[gang.root].have:
        s.unschedulable[index] = Unschedulable(
            clock=s.header.clock, time=s.header.now, mask=mask_that_helps(s, index, hint), queue=gang.queue,
            equivalence_class=equivalence_class, events=hint.events, slot=slot, options=<uint8_t>hint.options,
            needs_gpus=hint.needs_gpus,
        )


cdef void wake_masks_of(State* s, int32_t node) noexcept nogil:
    cdef int32_t mask
    note_change(s)
    s.header.freed_at = s.header.clock
    for mask in range(s.mask_count):
        if s.masks[mask * s.stride + node]:
            s.mask_freed_at[mask] = s.header.clock


cdef void note_freed(State* s, int32_t node) noexcept nogil:
    """A node may have more room of any kind: wake the gangs that may run there."""
    wake_masks_of(s, node)
    s.header.gpus_freed_at = s.header.clock


cdef void note_pod_gone(State* s, int32_t pod) noexcept nogil:
    """Like `note_freed`, for a pod that is still on its node. One without GPUs wakes no gang that lacks them."""
    wake_masks_of(s, s.pods[pod].node)
    if s.requests[s.pods[pod].request].thousandths or s.requests[s.pods[pod].request].ask >= 0:
        s.header.gpus_freed_at = s.header.clock
