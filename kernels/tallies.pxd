from libc.stdint cimport int32_t, uint8_t

from .records cimport (
    AVOID_OTHER_GANGS, LEAVING, LIMIT, NEED, NOMINATED, PLACEHOLDER, PREFER_OTHER_GANGS, SHARE, SPREAD, Pod, Rule,
)
from .state cimport State

# How some pods lie over the values of a key.
cdef struct Census:
    int32_t* counts
    int32_t total
    int32_t least  # for a spread

# A rule with the pods that it counts, by value of its key. Right until a pod moves.
cdef struct Survey:
    Rule* rule
    Census pods  # for affinity and spread, only those that run or that a plan binds
    Census with_promised  # nominated and reserved ones too. Its `counts` are NULL unless that makes a difference
    int32_t* exempt  # those of `pods` that do not count after all, or NULL
    uint8_t* closed  # the nodes of a limit that has been reached, or NULL

cdef Survey survey(State* s, Rule* rule) noexcept nogil
cdef void tally_pod(State* s, Pod* pod, int32_t sign) noexcept nogil


cdef inline int32_t carrier_count(State* s, Rule* rule) noexcept nogil:
    return s.tags[rule.tag].size - (s.tags[rule.exempt].size if rule.exempt >= 0 else 0)


cdef inline int32_t pods_at(Survey* found, int32_t value) noexcept nogil:
    return found.pods.counts[value] - (found.exempt[value] if found.exempt else 0)


cdef inline bint is_met(Rule* rule, Census* pods, int32_t value) noexcept nogil:
    """For affinity and spread."""
    if rule.kind == SPREAD:
        return pods.counts[value] + rule.own - pods.least <= rule.amount
    return pods.counts[value] > 0 or (pods.total == 0 and rule.own)


cdef inline bint permits(Survey* found, int32_t value) noexcept nogil:
    """Whether one more pod may go to the nodes with this value.

    As in kube-scheduler, a rule has to hold both with and without the pods that are only promised their nodes.
    """
    cdef Rule* rule = found.rule
    cdef int32_t promised
    if rule.kind <= AVOID_OTHER_GANGS or rule.kind == PREFER_OTHER_GANGS:
        return value < 0 or pods_at(found, value) == 0
    if rule.kind == LIMIT:
        return found.closed == NULL or not found.closed[value]
    if rule.kind == SHARE:
        return value < 0 or 1000.0 * found.pods.counts[value] <= <double>rule.amount * found.pods.total
    if value < 0 or not is_met(rule, &found.pods, value):
        return False
    if found.with_promised.counts == NULL:
        return True
    if rule.kind == NEED and rule.amount:  # the pods that are in its domain now may be making way for a nominee
        promised = found.with_promised.total - found.pods.total
        return promised == found.with_promised.counts[value] - found.pods.counts[value]
    return is_met(rule, &found.with_promised, value)


cdef inline bint is_unbound(Pod* pod) noexcept nogil:
    """Whether it holds room although it does not run, and no plan binds it."""
    return pod.state >= NOMINATED or (pod.state == LEAVING and pod.flags & PLACEHOLDER)


cdef inline bint depends_on_order(Rule* rule) noexcept nogil:
    """Whether another pod's arrival can make the rule hold."""
    return rule.kind == NEED or rule.kind == SPREAD


cdef inline bint may_matter(State* s, Rule* rule) noexcept nogil:
    return depends_on_order(rule) or rule.kind == LIMIT or carrier_count(s, rule) > 0


cdef inline int32_t weighted(Rule* rule, int32_t pods) noexcept nogil:
    """What a soft rule adds to the score of a node that is together with so many of its pods."""
    return rule.amount * min(pods, 1000)
