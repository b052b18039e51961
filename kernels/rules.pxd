from libc.stdint cimport int32_t

from .records cimport NEED, PREFER, Fit, Rule
from .state cimport State, by_node
from .turn_state cimport Room

cdef int32_t* counts_under_rules(State* s, int32_t part, int32_t scope, int32_t source, bint lasting) noexcept nogil
cdef Room room_for(State* s, int32_t part, int32_t scope, int32_t source) noexcept nogil
cdef int32_t* scores_for(State* s, Fit* fit) noexcept nogil
cdef bint is_stepwise(State* s, int32_t leaf) noexcept nogil
cdef int32_t next_avoided_weight(State* s) noexcept nogil
cdef bint one_per_node(State* s, Fit* fit) noexcept nogil
cdef bint rules_permit(State* s, Fit* fit, int32_t node, bint avoidance_only) noexcept nogil


cdef inline bint reaches_far(State* s, Rule* rule) noexcept nogil:
    """Whether a hard rule lets a pod on one node decide about another node."""
    return rule.kind < PREFER and (rule.kind >= NEED or not by_node(s, rule.key))
