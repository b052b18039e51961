"""Which of the pods that a preemptor has affinity to must stay: one in each domain, the least use as a victim."""

from .counting cimport pods_on_node
from .eligibility cimport victim_priority
from .parts cimport main_leaf
from .records cimport ASSUMED, BOUND, NEED, Fit, Pod, Request, Rule
from .state cimport by_node, carries, fit_of, value_at
from .survey cimport is_surveyed_candidate
from .tallies cimport survey

cdef enum:
    MOST_CARRIERS = 1024  # that are looked at for one pod


cdef inline bint runs(Pod* pod) noexcept nogil:
    return BOUND <= pod.state <= ASSUMED


cdef bint is_on_useful_node(State* s, Pod* pod) noexcept nogil:
    cdef Fit* fit = fit_of(s, main_leaf(s, s.turn.root))
    if not s.masks[fit.mask * s.stride + pod.node]:
        return False
    return pods_on_node(s, s.preemption.potential, fit.request, pod.node, 1) > 0


cdef bint can_stand_in(State* s, int32_t other, int32_t index) noexcept nogil:
    """Whether another carrier in the domain is the better one to keep."""
    cdef Pod* a = &s.pods[other]
    cdef Pod* b = &s.pods[index]
    cdef Request* left = &s.requests[a.request]
    cdef Request* right = &s.requests[b.request]
    if not runs(a) or not is_surveyed_candidate(s, other):
        return runs(a)
    if is_on_useful_node(s, a) != is_on_useful_node(s, b):
        return is_on_useful_node(s, b)
    if left.thousandths != right.thousandths:
        return left.thousandths < right.thousandths
    if left.cpu != right.cpu:
        return left.cpu < right.cpu
    if victim_priority(s, a) != victim_priority(s, b):
        return victim_priority(s, a) > victim_priority(s, b)
    return other < index


cdef bint has_stand_in(State* s, Rule* rule, int32_t index, int32_t value) noexcept nogil:
    cdef int32_t mark = s.tags[rule.tag].head, pod = s.first_pod[s.pods[index].node], left = MOST_CARRIERS
    while pod >= 0:
        if carries(s, pod, rule.tag) and can_stand_in(s, pod, index):
            return True
        pod = s.pods[pod].next
    if by_node(s, rule.key) or survey(s, rule).pods.counts[value] < 2:
        return False
    while mark >= 0 and left:
        if value_at(s, rule.key, s.marks[mark].node) == value and can_stand_in(s, s.marks[mark].pod, index):
            return True
        mark, left = s.marks[mark].next, left - 1
    return False


cdef bint could_be_first(State* s, Rule* rule) noexcept nogil:
    """Whether evictions could leave no carrier at all, so that a pod which is one itself may go anywhere."""
    cdef int32_t mark = s.tags[rule.tag].head, left = MOST_CARRIERS
    while rule.own and mark >= 0 and left:
        if runs(&s.pods[s.marks[mark].pod]) and not is_surveyed_candidate(s, s.marks[mark].pod):
            return False
        mark, left = s.marks[mark].next, left - 1
    return rule.own


cdef bint is_wanted(State* s, int32_t pod) noexcept nogil:
    """Whether the current gang's affinity needs this candidate. The survey has to be that gang's."""
    cdef int32_t part, i, value
    cdef Rule* rule
    if not s.pods[pod].marks or not runs(&s.pods[pod]):
        return False
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        for i in range(fit_of(s, part).rules):
            rule = &s.rules[fit_of(s, part).first_rule + i]
            if rule.kind == NEED and carries(s, pod, rule.tag):
                value = value_at(s, rule.key, s.pods[pod].node)
                if value >= 0 and not could_be_first(s, rule) and not has_stand_in(s, rule, pod, value):
                    return True
    return False
