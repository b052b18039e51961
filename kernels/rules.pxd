from libc.stdint cimport int32_t

from .records cimport AVOID_OTHER_GANGS, NEED, PREFER, PREFER_OTHER_GANGS, Fit, Rule
from .state cimport State, by_node
from .turn_state cimport NO_LEVELS, NO_RULES, Room
from .view_state cimport ViewKey

cdef ViewKey view_key(State* s, Fit* fit, int32_t source) noexcept nogil
cdef int32_t* counts_under_rules(State* s, int32_t part, int32_t scope, int32_t source, bint lasting) noexcept nogil
cdef Room room_for(State* s, int32_t part, int32_t scope, int32_t source) noexcept nogil
cdef void spare_whole_nodes(State* s, int32_t leaf, int32_t preferred, Room* room) noexcept nogil
cdef int32_t* scores_for(State* s, Fit* fit) noexcept nogil
cdef bint is_stepwise(State* s, int32_t leaf) noexcept nogil
cdef int32_t next_avoided_weight(State* s) noexcept nogil
cdef bint one_per_node(State* s, Fit* fit) noexcept nogil
cdef int32_t room_together(State* s, int32_t leaf, int32_t scope) noexcept nogil
cdef bint has_only_own_affinity(State* s) noexcept nogil
cdef bint avoidance_permits(State* s, Fit* fit, int32_t node) noexcept nogil


cdef inline int32_t rule_count(State* s, Fit* fit) noexcept nogil:
    return 0 if s.turn.relaxed & NO_RULES and s.turn.relaxed & NO_LEVELS else fit.rules


cdef inline bint applies(State* s, Rule* rule) noexcept nogil:
    """Anti-affinity between gangs is relaxed along with levels, as both are matters of topology."""
    if rule.kind >= PREFER:
        return rule.kind == PREFER_OTHER_GANGS and 0 < s.turn.avoid_from_weight <= -rule.amount
    return not s.turn.relaxed & (NO_LEVELS if rule.kind == AVOID_OTHER_GANGS else NO_RULES)


cdef inline bint reaches_far(State* s, Rule* rule) noexcept nogil:
    """Whether a hard rule lets a pod on one node decide about another node."""
    return rule.kind < PREFER and (rule.kind >= NEED or not by_node(s, rule.key))
