"""A gang's later turns, in which it grows above its minimum."""

from .elastic cimport aim_at_next_step, aim_leaf_at, grow
from .flavors cimport explain, options_of, record_out_of_time, settle_in_free_room, try_preempting
from .parts cimport aim_at_minimum, has_torn_slices, is_satisfied
from .records cimport BLOCKED, INDEPENDENT, Gang
from .reserve cimport close_reservations, open_reservations
from .state cimport is_leaf, select_option
from .tree cimport Range


cdef bint grow_into_free_room(State* s, int32_t index, bint one_step) noexcept nogil:
    cdef Gang* gang = &s.gangs[index]
    cdef Range options = options_of(s, gang) if gang.traits & INDEPENDENT else Range(gang.option, gang.option + 1)
    cdef int32_t option
    for option in range(options.first, options.end):
        select_option(s, index, option)
        if grow(s, one_step):
            return settle_in_free_room(s, gang, option)
    return False


cdef bint grow_by_preempting(State* s, int32_t index) noexcept nogil:
    cdef int32_t leaf, step
    for leaf in range(s.turn.root, s.parts[s.turn.root].end):
        step = s.parts[leaf].step
        if is_leaf(s, leaf) and aim_leaf_at(s, leaf, (s.parts[leaf].have // step + 1) * step):
            if try_preempting(s, index, NULL):
                return True
    return False


cdef bint growth_turn(State* s, int32_t index, bint one_step) noexcept nogil:
    """Add pods above the minimum. True if the gang should have another turn."""
    cdef Gang* gang = &s.gangs[index]
    cdef bint again
    select_option(s, index, gang.option)
    aim_at_minimum(s)
    if not is_satisfied(s, s.turn.root) or has_torn_slices(s):
        s.outcomes[index].reason = BLOCKED  # it was evicted since its first turn
        return False
    if s.order.out_of_time:
        record_out_of_time(&s.outcomes[index])
        return False
    s.turn.gave_up = False
    s.order.worked = True
    open_reservations(s, index)
    if gang.traits & INDEPENDENT:
        # Each independent pod may preempt, as a lone one would. A gang's surplus may not.
        again = grow_into_free_room(s, index, one_step) or grow_by_preempting(s, index)
    else:
        again = grow_into_free_room(s, index, one_step) and one_step
    if not again and s.parts[gang.root].waiting and aim_at_next_step(s):
        explain(s, index)
        if s.order.out_of_time:
            record_out_of_time(&s.outcomes[index])
    close_reservations(s)
    return again and s.parts[gang.root].waiting > 0
