"""Affinity and spread are checked pod by pod, so a layout needs an order in which each pod passes. This finds one."""

from libc.stdint cimport uint64_t

from .deadline cimport should_stop
from .ledger cimport remove_pod, restore_pod
from .records cimport ASSUMED, REMOVED, Fit, Pod, Rule
from .rules cimport applies, rule_count
from .state cimport fit_of, mix, value_at
from .tallies cimport Survey, depends_on_order, is_met, permits, survey
from .turn_state cimport MEMO_SLOTS, SearchMemo

cdef enum:
    MOST_BACKTRACKED = 256  # pods; they are the depth of a recursion
    PODS_PER_STEP = 16

cdef struct Layout:
    int32_t first  # the range of records that has its pods
    int32_t end
    int32_t pods[MOST_BACKTRACKED]  # the first of them
    int32_t size
    uint64_t digest
    bint at_binding  # so that other gangs' promises do not count
    int64_t steps


cdef inline bint is_left(Pod* pod) noexcept nogil:
    return pod.state == REMOVED and pod.state_before >= ASSUMED


cdef inline bint spend(State* s, Layout* layout, int64_t steps) noexcept nogil:
    layout.steps -= steps
    if should_stop(s, steps):
        layout.steps = -1
    return layout.steps >= 0


cdef inline uint64_t digest_of(Pod* pod) noexcept nogil:
    return mix(mix(pod.part, pod.node), 0)


cdef int32_t ordering_rules(State* s, Fit* fit) noexcept nogil:
    cdef int32_t i, count = 0
    for i in range(fit.first_rule, fit.first_rule + rule_count(s, fit)):
        count += depends_on_order(&s.rules[i]) and applies(s, &s.rules[i])
    return count


cdef bint passes(State* s, Layout* layout, Pod* pod) noexcept nogil:
    cdef Fit* fit = fit_of(s, pod.part)
    cdef Rule* rule = &s.rules[fit.first_rule]
    cdef Survey found
    cdef int32_t i, value
    for i in range(rule_count(s, fit)):
        if depends_on_order(&rule[i]) and applies(s, &rule[i]):
            found, value = survey(s, &rule[i]), value_at(s, rule[i].key, pod.node)
            if value < 0 or not (is_met(&rule[i], &found.pods, value) if layout.at_binding else permits(&found, value)):
                return False
    return True


cdef int32_t stride_for(int32_t size) noexcept nogil:
    """A step that reaches each of so many pods, and that leaves a domain at once: neighbours mostly share theirs."""
    cdef int32_t stride = <int32_t>(size * 0.618), a = 0, b
    while a != 1:
        stride += 1
        a, b = size, stride
        while b:
            a, b = b, a % b
    return stride


cdef int32_t restore_passing(State* s, Layout* layout, int32_t left, bint with_rules_only) noexcept nogil:
    """Restore pods that pass until there is none, and return how many are left."""
    cdef int32_t size = layout.end - layout.first, stride = stride_for(size), before = left + 1, at = 0, _each
    cdef Pod* pod
    while 0 < left < before and spend(s, layout, size // PODS_PER_STEP):
        before = left
        for _each in range(size):
            pod = &s.pods[layout.first + at]
            if is_left(pod) and (not with_rules_only or ordering_rules(s, fit_of(s, pod.part))):
                if spend(s, layout, 1) and passes(s, layout, pod):
                    restore_pod(s, layout.first + at)
                    left -= 1
            at = (at + stride) % size
    return left


cdef bint backtrack(State* s, Layout* layout, int32_t left, uint64_t restored) noexcept nogil:
    """Try each pod as the next. Whether the rest can follow depends only on which are there, so failures are kept."""
    cdef uint64_t key = mix(s.scratch.memo_salt + layout.digest, restored)
    cdef int32_t i
    cdef Pod* pod
    if not left:
        return True
    if s.scratch.memo[key % MEMO_SLOTS].key == key:
        return False
    for i in range(layout.size):
        pod = &s.pods[layout.pods[i]]
        if pod.state == REMOVED and spend(s, layout, 1) and passes(s, layout, pod):
            restore_pod(s, layout.pods[i])
            if backtrack(s, layout, left - 1, restored + digest_of(pod)):
                return True
            remove_pod(s, layout.pods[i])
    if layout.steps >= 0:
        s.scratch.memo[key % MEMO_SLOTS] = SearchMemo(key, 0)
    return False


cdef bint list_pods(State* s, Layout* layout) noexcept nogil:
    """Returns whether all have the same one rule. No pod that passes can then spoil another's chance."""
    cdef Fit* first = NULL
    cdef Fit* fit
    cdef bint alike = True
    cdef int32_t pod
    layout.size = layout.digest = 0
    for pod in range(layout.first, layout.end):
        if is_left(&s.pods[pod]):
            fit = fit_of(s, s.pods[pod].part)
            first = first if first else fit
            alike &= fit.first_rule == first.first_rule and fit.rules == first.rules
            if layout.size < MOST_BACKTRACKED:
                layout.pods[layout.size] = pod
            layout.size += 1
            layout.digest += digest_of(&s.pods[pod])
    return first == NULL or (alike and ordering_rules(s, first) <= 1)


cdef int32_t search_order(State* s, Layout* layout) noexcept nogil:
    cdef bint greedy_is_exact = list_pods(s, layout)
    cdef int32_t i
    # A pod without such rules passes at any time, while its presence can cost others their turn.
    if not restore_passing(s, layout, restore_passing(s, layout, layout.size, True), False):
        return HAS_ORDER
    if not greedy_is_exact and layout.size > MOST_BACKTRACKED:
        return ORDER_UNKNOWN
    if not greedy_is_exact:
        for i in range(layout.size):
            if s.pods[layout.pods[i]].state != REMOVED:
                remove_pod(s, layout.pods[i])
        if backtrack(s, layout, layout.size, 0):
            return HAS_ORDER
    return NO_ORDER if layout.steps >= 0 else ORDER_UNKNOWN


cdef int32_t restore_in_order(State* s, int64_t* steps, bint at_binding) noexcept nogil:
    """Restore the current gang's unbound pods that the caller has removed, and say whether they have such an order.

    `s.scratch.memo_salt` has to be new since another pod last moved.
    """
    cdef Layout layout
    cdef int32_t pod, found
    layout.first, layout.end = s.parts[s.turn.root].first_pod, s.parts[s.turn.root].end_pod
    layout.at_binding, layout.steps = at_binding, steps[0]
    found = search_order(s, &layout)
    steps[0] = layout.steps
    for pod in range(layout.first, layout.end):
        if is_left(&s.pods[pod]):
            restore_pod(s, pod)
    return found
