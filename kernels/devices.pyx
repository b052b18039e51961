"""The devices of claims: how many pods a node's devices hold, which a pod gets, and who uses each."""

from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memset

from .allocator cimport (
    MOST_REQUESTS, Demand, add_all, allocate, blocked_cards, has_any, is_allocation, overdraws, overlap, remove_all,
    selected_cards,
)
from .cards cimport best_linked, cards_come_from_claims, pods_on_cards
from .device_state cimport ANSWERS, DEVICE_WORDS, Answer, DeviceSet, Question
from .records cimport LINK_KEYS, NodeCards
from .state cimport NONE_FITS, mix


cdef inline void add_holding(DeviceSet* devices, Holding holding) noexcept nogil:
    add_all(devices, &holding.own)
    add_all(devices, &holding.shared)


cdef bint allocate_next(
    State* s, Demand* demand, int32_t node, int32_t first, DeviceSet* used, Holding* result
) noexcept nogil:
    """The best-linked cards if they will do, and otherwise any."""
    cdef Inventory* inventory = inventory_of(s, node)
    cdef DeviceSet by_request[MOST_REQUESTS]
    cdef Holding offered
    cdef uint64_t cards
    memset(&offered, 0xff, sizeof(Holding))
    if demand.is_fixed and demand.gpus and s.node_cards[node].linked:
        cards = selected_cards(inventory, demand) & ~used.words[0] & ~blocked_cards(inventory, used)
        if count_bits(cards) > demand.gpus:
            offered.own.words[0] = best_linked(s, node, cards, demand.gpus, LINK_KEYS)
            if allocate(inventory, demand, first, used, &offered, result, by_request):
                return True
            offered.own.words[0] = ~0ULL
    return allocate(inventory, demand, first, used, &offered, result, by_request)


cdef void work_out(State* s, Demand* demand, int32_t node, Answer* answer) noexcept nogil:
    """Allocate to one pod after another, as placing them would."""
    cdef DeviceSet used = answer.question.used
    cdef int32_t first = demand.shared_requests if answer.question.joins else 0
    cdef Holding found
    answer.pods = 0
    while answer.pods < NONE_FITS and allocate_next(s, demand, node, first, &used, &found):
        if not answer.pods:
            answer.first = found
        answer.pods = answer.pods + 1 if has_any(&found.own) else NONE_FITS
        add_holding(&used, found)
        first = demand.shared_requests


cdef Answer* answer_for(State* s, Demand* demand, int32_t node, bint emptied, bint joins) noexcept nogil:
    cdef Inventory* inventory = inventory_of(s, node)
    cdef Question question = Question(inventory=inventory.id, demand=demand.id, joins=joins, used=inventory.taken)
    cdef uint64_t slot = inventory.id + demand.id + joins
    cdef Answer* answer
    cdef int32_t i
    if not emptied:
        add_all(&question.used, &s.devices.nodes[node].held)
        question.used.words[0] |= s.node_cards[node].owned | s.node_cards[node].shared
    if not demand.affects_cards:
        question.used.words[0] = 0
    for i in range(DEVICE_WORDS):
        slot = mix(slot, question.used.words[i])
    answer = &s.devices.answers[slot % ANSWERS]
    if memcmp(&answer.question, &question, sizeof(Question)):
        answer.question = question
        work_out(s, demand, node, answer)
    return answer


cdef inline uint64_t group_of(State* s, Pod* pod) noexcept nogil:
    return demand_of(s, &s.requests[pod.request]).group if has_claims(s, &s.requests[pod.request]) else 0


cdef Pod* sharer_on(State* s, Demand* demand, int32_t node) noexcept nogil:
    """A pod on the node that holds the devices of the demand's shared claims, which are not allocated yet."""
    cdef int32_t pod = s.first_pod[node] if demand.shared_requests else -1
    while pod >= 0:
        if group_of(s, &s.pods[pod]) == demand.group and has_any(&s.devices.holdings[pod].shared):
            return &s.pods[pod]
        pod = s.pods[pod].next
    return NULL


cdef int32_t pods_on_devices(State* s, int32_t request, int32_t node, bint emptied, int32_t limit) noexcept nogil:
    cdef Demand* demand = demand_of(s, &s.requests[request])
    cdef Pod* sharer = NULL if emptied else sharer_on(s, demand, node)
    if sharer != NULL and not has_devices_to_itself(s, sharer):
        return 0  # it is a nominee, whose victims still have them
    return min(limit, answer_for(s, demand, node, emptied, sharer != NULL).pods)


cdef int32_t pods_on_hardware(State* s, int32_t request, int32_t node, bint emptied, int32_t limit) noexcept nogil:
    """For a request with an Ask: how many pods the node's cards and other devices hold."""
    if not cards_come_from_claims(s, &s.requests[request]):
        limit = pods_on_cards(s, request, node, emptied, limit)
    if limit and has_claims(s, &s.requests[request]):
        limit = pods_on_devices(s, request, node, emptied, limit)
    return limit


cdef bint holds_devices(State* s, Pod* pod) noexcept nogil:
    """Whether it has been given any card or other device."""
    if pod.cards or s.devices.holdings == NULL:
        return pod.cards != 0
    return has_any(&s.devices.holdings[pod - s.pods].own) or has_any(&s.devices.holdings[pod - s.pods].shared)


cdef void choose_devices(State* s, Pod* pod) noexcept nogil:
    """For a pod that comes to a node, unless it has its devices. Only one that is bound already may find none."""
    cdef Request* request = &s.requests[pod.request]
    cdef Holding* holding = &s.devices.holdings[pod - s.pods]
    cdef Demand* demand = demand_of(s, request)
    cdef bint gets_cards = cards_come_from_claims(s, request)
    cdef Answer* answer
    cdef Pod* sharer
    if has_any(&holding.own) or has_any(&holding.shared) or (gets_cards and pod.cards):
        return
    sharer = sharer_on(s, demand, pod.node)
    answer = answer_for(s, demand, pod.node, False, sharer != NULL)
    if answer.pods:
        holding[0] = answer.first
    if sharer != NULL:
        holding.shared = s.devices.holdings[sharer - s.pods].shared
    add_all(&holding.own, &demand.allocated.own)
    add_all(&holding.shared, &demand.allocated.shared)
    pod.cards |= holding.own.words[0]
    holding.own.words[0] = 0


cdef void clear_devices(State* s, Pod* pod) noexcept nogil:
    """For a pod that is on no node."""
    pod.cards = 0
    if s.devices.holdings != NULL:
        memset(&s.devices.holdings[pod - s.pods], 0, sizeof(Holding))


cdef int64_t recount_held(State* s, int32_t node, Pod* leaving, Pod* arriving) noexcept nogil:
    """Returns the change in free GPUs, as cards are withheld or released. Either pod may be NULL."""
    cdef NodeCards* cards = &s.node_cards[node]
    cdef Inventory* inventory = inventory_of(s, node)
    cdef int32_t pod = s.first_pod[node], before = count_bits(cards.withheld)
    cdef Holding total, each
    memset(&total, 0, sizeof(Holding))
    if arriving != NULL:
        total = holding_of(s, arriving)
    while pod >= 0:
        if &s.pods[pod] != leaving and has_claims(s, &s.requests[s.pods[pod].request]):
            each = holding_of(s, &s.pods[pod])
            add_all(&total.own, &each.own)
            add_all(&total.shared, &each.shared)
        pod = s.pods[pod].next
    add_all(&total.own, &total.shared)
    s.devices.nodes[node].held = total.own
    add_all(&total.own, &inventory.taken)
    cards.withheld = cards.healthy & (total.shared.words[0] | blocked_cards(inventory, &total.own))
    return before - count_bits(cards.withheld)


cdef int64_t use_devices(State* s, Pod* pod, int32_t sign) noexcept nogil:
    """Put a pod on its devices (1) or take it off (-1). Returns the change in free GPUs that its request leaves out."""
    cdef Request* request = &s.requests[pod.request]
    cdef int64_t more = 0
    if cards_come_from_claims(s, request):
        more = max(0, count_bits(pod.cards) - request.gpus)
    return recount_held(s, pod.node, pod if sign < 0 else NULL, pod if sign > 0 else NULL) - sign * more


cdef bint has_its_devices(State* s, Pod* pod) noexcept nogil:
    """Whether what the pod holds still serves its claims, if it has any."""
    cdef Request* request = &s.requests[pod.request]
    cdef DeviceSet by_request[MOST_REQUESTS]
    if not has_claims(s, request):
        return True
    return is_allocation(inventory_of(s, pod.node), demand_of(s, request), holding_of(s, pod), by_request)


cdef bint has_devices_to_itself(State* s, Pod* pod) noexcept nogil:
    """Whether nobody else lays claim to the devices that were chosen for the pod, or to their counters."""
    cdef Request* request = &s.requests[pod.request]
    cdef int32_t other = s.first_pod[pod.node]
    cdef DeviceSet used, mine
    cdef Holding each
    if not has_claims(s, request):
        return True
    memset(&mine, 0, sizeof(DeviceSet))
    add_holding(&mine, holding_of(s, pod))
    remove_all(&mine, &demand_of(s, request).allocated.shared)
    memset(&used, 0, sizeof(DeviceSet))
    while other >= 0:
        if &s.pods[other] != pod:
            each = holding_of(s, &s.pods[other])
            add_all(&used, &each.own)
            if not group_of(s, pod) or group_of(s, pod) != group_of(s, &s.pods[other]):
                add_all(&used, &each.shared)
        other = s.pods[other].next
    if not cards_come_from_claims(s, request):
        mine.words[0] = 0  # fractions may share them
    if overlap(&mine, &used):
        return False
    add_all(&used, &s.devices.nodes[pod.node].held)
    add_all(&used, &inventory_of(s, pod.node).taken)
    return not overdraws(inventory_of(s, pod.node), &used, &mine)
