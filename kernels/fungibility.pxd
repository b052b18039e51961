# Which of the flavors that would work a queue prefers, as Kueue's `flavorFungibility` has it.

from libc.stdint cimport int32_t

from .quota cimport distance_to_lender
from .records cimport Queue
from .state cimport State

cdef enum:
    # What it takes to start under an option, from the least harm on.
    FITS = 0
    WAITS = 1  # for pods that are leaving anyway
    EVICTS_FILLERS = 2
    RECLAIMS = 3
    PREEMPTS = 4

cdef struct Prospect:
    int32_t option  # -1 for none
    int32_t mode
    int32_t distance  # to the lender


cdef inline Prospect no_prospect() noexcept nogil:
    return Prospect(option=-1, mode=PREEMPTS, distance=0)


cdef inline Prospect prospect_of(State* s, int32_t option, bint is_cleared) noexcept nogil:
    """For the selected option, whose victims have been removed if `is_cleared`."""
    cdef int32_t i, queue, own = s.gangs[s.turn.gang].queue, mode = WAITS if is_cleared else FITS
    for i in range(s.preemption.victim_count if is_cleared else 0):
        queue = s.preemption.victims[i].queue
        mode = max(mode, PREEMPTS if queue == own else EVICTS_FILLERS if queue < 0 else RECLAIMS)
    return Prospect(option=option, mode=mode, distance=distance_to_lender(s) if own >= 0 else 0)


cdef inline Queue* policy_of(State* s) noexcept nogil:
    """Only gangs in a queue have a choice of flavors."""
    return &s.queues[s.gangs[s.turn.gang].queue]


cdef inline bint ends_search(State* s, Prospect* found) noexcept nogil:
    if s.gangs[s.turn.gang].options == 1:
        return True
    if found.mode != FITS and policy_of(s).avoid_preemption:
        return False
    return not (found.distance and policy_of(s).avoid_borrowing)


cdef inline bint is_better(State* s, Prospect* found, Prospect* best) noexcept nogil:
    if best.option < 0:
        return True
    if found.mode == best.mode or (policy_of(s).prefer_preemption and found.distance != best.distance):
        return found.distance < best.distance
    return found.mode < best.mode


cdef inline bint may_prefer_evictions(State* s) noexcept nogil:
    """Whether evictions under one option can be chosen although another has room."""
    return not policy_of(s).avoid_preemption or policy_of(s).prefer_preemption
