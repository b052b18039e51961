from libc.stdint cimport int32_t

from .records cimport AVOID_OTHER_GANGS, PREFER_OTHER_GANGS, SPREAD, Pod, Rule
from .state cimport State

# A rule with the pods that it counts, by value of its key. Right until a pod moves.
cdef struct Survey:
    Rule* rule
    int32_t* counts
    int32_t* exempt  # those of `counts` that do not count after all, or NULL
    int32_t total
    int32_t least  # for a spread

cdef Survey survey(State* s, Rule* rule) noexcept nogil
cdef void tally_pod(State* s, Pod* pod, int32_t sign) noexcept nogil


cdef inline int32_t carrier_count(State* s, Rule* rule) noexcept nogil:
    return s.tags[rule.tag].size - (s.tags[rule.exempt].size if rule.exempt >= 0 else 0)


cdef inline int32_t pods_at(Survey* found, int32_t value) noexcept nogil:
    return found.counts[value] - (found.exempt[value] if found.exempt else 0)


cdef inline bint permits(Survey* found, int32_t value) noexcept nogil:
    """Whether one more pod may go to the nodes with this value."""
    cdef Rule* rule = found.rule
    if rule.kind <= AVOID_OTHER_GANGS or rule.kind == PREFER_OTHER_GANGS:
        return value < 0 or pods_at(found, value) == 0
    if value < 0:
        return False
    if rule.kind == SPREAD:
        return found.counts[value] + rule.own - found.least <= rule.amount
    return found.counts[value] > 0 or (found.total == 0 and rule.own)


cdef inline int32_t weighted(Rule* rule, int32_t pods) noexcept nogil:
    """What a soft rule adds to the score of a node that is together with so many of its pods."""
    return rule.amount * min(pods, 1000)
