"""Shares a node's cards out anew among a search's pods there, when the cards that each took first leave no room."""

from libc.stdint cimport uint64_t
from libc.string cimport memcmp

from .bits cimport lowest_bit
from .cards cimport cards_that_hold, cards_wanted, has_claims
from .counting cimport pods_on_node
from .deadline cimport should_stop
from .device_state cimport Holding
from .devices cimport clear_devices
from .ledger cimport remove_pod, restore_pod, take, undo
from .records cimport GPU, REMOVED, Card, Pod, Request
from .state cimport fit_of

cdef enum:
    MOST_PODS = 128
    STEPS_PER_NODE = 4096

cdef struct Packing:
    int32_t node
    int32_t size
    int32_t pods[MOST_PODS]  # in the order in which they choose
    uint64_t cards_before[MOST_PODS]
    uint64_t takers[64]  # per card, a digest of the pods that it would hold on their own
    int64_t steps


cdef inline bint picks_one_card(State* s, int32_t request) noexcept nogil:
    return s.requests[request].ask >= 0 and cards_wanted(s, request) == 1


cdef inline bint goes_before(State* s, int32_t left, int32_t right) noexcept nogil:
    """Of two requests. Single cards go first, largest first, and those that take any whole cards last."""
    cdef Request* a = &s.requests[left]
    cdef Request* b = &s.requests[right]
    if picks_one_card(s, left) != picks_one_card(s, right):
        return picks_one_card(s, left)
    if (a.ask < 0) != (b.ask < 0):
        return b.ask < 0
    return a.thousandths > b.thousandths if a.thousandths != b.thousandths else left < right


cdef void add_pod(State* s, Packing* packing, int32_t pod) noexcept nogil:
    cdef int32_t at = packing.size
    while at and goes_before(s, s.pods[pod].request, s.pods[packing.pods[at - 1]].request):
        packing.pods[at] = packing.pods[at - 1]
        at -= 1
    packing.pods[at] = pod
    packing.size += 1


cdef bint has_earlier_twin(State* s, Packing* packing, uint64_t tried, int32_t card) noexcept nogil:
    cdef Card* cards = &s.cards[<int64_t>packing.node * s.width]
    cdef int32_t other
    while tried:
        other, tried = lowest_bit(tried), tried & (tried - 1)
        if packing.takers[other] == packing.takers[card] and not memcmp(&cards[other], &cards[card], sizeof(Card)):
            return True
    return False


cdef bint try_cards(State* s, Packing* packing, int32_t at, uint64_t cards) noexcept nogil:
    """No cards leave the choice to the ledger."""
    packing.steps -= 1
    s.pods[packing.pods[at]].cards = cards
    restore_pod(s, packing.pods[at])
    if pack(s, packing, at + 1):
        return True
    remove_pod(s, packing.pods[at])
    return False


cdef bint pack(State* s, Packing* packing, int32_t at) noexcept nogil:
    """Restore the pods from this one on, or none."""
    cdef uint64_t left, tried = 0
    cdef int32_t card
    if at == packing.size:
        return True
    cdef Pod* pod = &s.pods[packing.pods[at]]
    if not pods_on_node(s, s.free, pod.request, packing.node, 1):
        return False
    if not picks_one_card(s, pod.request):
        return try_cards(s, packing, at, 0)
    left = cards_that_hold(s, pod.request, packing.node)
    if at and s.pods[packing.pods[at - 1]].request == pod.request:
        left &= ~(s.pods[packing.pods[at - 1]].cards - 1)  # equal pods take their cards in order
    while left and packing.steps >= 0:
        card, left = lowest_bit(left), left & (left - 1)
        if not has_earlier_twin(s, packing, tried, card):
            tried |= 1ULL << card
            if try_cards(s, packing, at, 1ULL << card):
                return True
    return False


cdef bint may_fit(State* s, Packing* packing) noexcept nogil:
    """Notes who could take each card, and compares the pods' fractions with what is left of those cards."""
    cdef Card* cards = &s.cards[<int64_t>packing.node * s.width]
    cdef int64_t milli = 0
    cdef uint64_t holding, any_holding = 0
    cdef int32_t i, card, request, each
    for card in range(s.width):
        packing.takers[card] = 0
    for i in range(packing.size):
        request = s.pods[packing.pods[i]].request
        if s.requests[request].ask < 0:
            continue
        holding = cards_that_hold(s, request, packing.node)
        any_holding |= holding
        each = 1000 if s.requests[request].gpus else s.asks[s.requests[request].ask].milli
        milli += cards_wanted(s, request) * each
        for card in range(s.width):
            packing.takers[card] = packing.takers[card] * 1000003 + (holding >> card & 1)
    for card in range(s.width):
        milli -= (any_holding >> card & 1) * (1000 - cards[card].milli)
    return milli <= 0


cdef bint repack(State* s, Packing* packing) noexcept nogil:
    """After a failure each pod has the cards that it had."""
    cdef int32_t i, request
    cdef bint is_exact = True
    for i in range(packing.size):
        packing.cards_before[i] = s.pods[packing.pods[i]].cards
        remove_pod(s, packing.pods[i])
        request = s.pods[packing.pods[i]].request
        is_exact &= s.requests[request].ask < 0 or picks_one_card(s, request)
    if may_fit(s, packing):
        if pack(s, packing, 0):
            return True
        s.turn.gave_up |= packing.steps < 0 or not is_exact
    for i in range(packing.size):
        s.pods[packing.pods[i]].cards = packing.cards_before[i]
        if s.pods[packing.pods[i]].state == REMOVED:
            restore_pod(s, packing.pods[i])
    return False


cdef bint allocate_in_order(State* s, Packing* packing, int32_t first) noexcept nogil:
    """The pods choose anew, from one of them on and round to it. After a failure all are removed."""
    cdef int32_t i, pod, done = 0
    while done < packing.size:
        pod = packing.pods[(first + done) % packing.size]
        if not pods_on_node(s, s.free, s.pods[pod].request, packing.node, 1):
            break
        clear_devices(s, &s.pods[pod])
        restore_pod(s, pod)
        done += 1
    packing.steps -= done + 1
    for i in range(done if done < packing.size else 0):
        remove_pod(s, packing.pods[(first + i) % packing.size])
    return done == packing.size


cdef bint reallocate(State* s, Packing* packing) noexcept nogil:
    """Like `repack`, for pods with claims. It tries only some orders, so a failure proves nothing."""
    cdef Holding before[MOST_PODS]
    cdef int32_t i
    for i in range(packing.size):
        before[i], packing.cards_before[i] = s.devices.holdings[packing.pods[i]], s.pods[packing.pods[i]].cards
        remove_pod(s, packing.pods[i])
    for i in range(packing.size):
        if i == 0 or s.pods[packing.pods[i]].request != s.pods[packing.pods[i - 1]].request:
            if allocate_in_order(s, packing, i):
                return True
    s.turn.gave_up = True
    for i in range(packing.size):
        s.devices.holdings[packing.pods[i]], s.pods[packing.pods[i]].cards = before[i], packing.cards_before[i]
        restore_pod(s, packing.pods[i])
    return False


cdef bint lacks_only_cards(State* s, Request* request, int32_t node) noexcept nogil:
    cdef int32_t i
    for i in range(request.first, request.first + request.count):
        if s.needs[i].index != GPU and s.free[s.needs[i].index * s.stride + node] < s.needs[i].amount:
            return False
    if has_claims(s, request):
        return s.free[GPU * s.stride + node] >= request.gpus
    return request.thousandths > 0


cdef bint take_by_repacking(State* s, int32_t leaf, int32_t node, int32_t mark, int64_t* steps) noexcept nogil:
    """Place one more pod on the node of the last moves since a mark in the undo log, or change nothing.

    Sets `s.turn.gave_up` if a failure proves nothing.
    """
    cdef int32_t request = fit_of(s, leaf).request, size = s.turn.undo_size, at = size, pod
    cdef bint differ = False, claims = has_claims(s, &s.requests[request]), packed
    cdef Packing packing
    if not lacks_only_cards(s, &s.requests[request], node):
        return False
    packing.node, packing.size, packing.steps = node, 0, STEPS_PER_NODE
    while at > mark and s.pods[s.turn.undo_log[at - 1].pod].node == node:
        at -= 1
        pod = s.turn.undo_log[at].pod
        if s.requests[s.pods[pod].request].thousandths or s.requests[s.pods[pod].request].ask >= 0:
            claims |= has_claims(s, &s.requests[s.pods[pod].request])
            differ |= s.pods[pod].request != request
            if packing.size < MOST_PODS:
                add_pod(s, &packing, pod)
    if not differ:
        return False  # the count for one shape is exact
    if packing.size == MOST_PODS or steps[0] < 0:
        s.turn.gave_up = True
        return False
    take(s, leaf, node, 1)
    add_pod(s, &packing, s.turn.undo_log[size].pod)
    packed = reallocate(s, &packing) if claims else repack(s, &packing)
    steps[0] -= packing.size + STEPS_PER_NODE - packing.steps
    should_stop(s, (STEPS_PER_NODE - packing.steps) * s.width)
    if not packed:
        undo(s, size)
    return packed
