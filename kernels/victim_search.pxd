# One gang's search for victims, and its test of whether those that are gone are enough.

from libc.stdint cimport int32_t, int64_t

from .attempt cimport would_fit
from .deadline cimport should_stop
from .entitlement cimport is_entitled, stays_within_nominal
from .preemption_state cimport Ceiling, Cost
from .quota cimport short_quota
from .state cimport State, is_leaf

cdef enum:
    STEPS_PER_DOMAIN = 40000
    STEPS_PER_GANG = 400000  # after which the best set so far stands
    SEVERAL_SHAPES_STEP = 16  # what a try counts for when it is more than a look at counts
    STEPS_PER_TRY = 64  # what it counts for towards the next look at the clock

cdef enum:
    # When the gang's claim to a set of victims is checked. One that was taken in order needs no check.
    NO_CHECK = 0
    EVERY_TRY = 1  # it may rest on victims on the gang's own side
    FULL_SETS = 2  # more were removed than may go together

cdef struct VictimSearch:
    Cost best
    Cost bound  # for the current domain
    Ceiling ceiling  # it never rises
    int64_t gpus_needed
    bint found
    bint everywhere  # victims outside the domain can help too, through quota or rules
    bint counting  # groups come and go only in `s.preemption.room` and in quota, and stay removed meanwhile
    bint skipped  # a group could not be taken after those before it
    bint keeps_order  # the first set in the domain stands, as the policy ranks its victims
    int32_t check
    int32_t size  # the groups in play
    int32_t domain
    int64_t steps


cdef inline bint has_room_and_quota(State* s, VictimSearch* search) noexcept nogil:
    search.steps += 1 if is_leaf(s, s.turn.root) else SEVERAL_SHAPES_STEP
    if search.counting:
        return s.preemption.room.spare >= 0 and not (search.everywhere and short_quota(s) >= 0)
    if should_stop(s, STEPS_PER_TRY):
        return False
    return short_quota(s) < 0 and would_fit(s, search.domain, s.header.search_limit // 512)


cdef inline bint has_claim(State* s, VictimSearch* search) noexcept nogil:
    search.steps += 4 * search.size
    return is_entitled(s, search.size)


cdef inline bint fits(State* s, VictimSearch* search) noexcept nogil:
    if s.preemption.entitlement.avoids_borrowing and not stays_within_nominal(s):
        search.steps += 1
        return False
    return has_room_and_quota(s, search) and (search.check != EVERY_TRY or has_claim(s, search))
