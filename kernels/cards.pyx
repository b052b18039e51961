"""Single GPUs: how many pods a node's cards hold, which cards a pod gets, and who uses each."""

from .bits cimport count_bits, lowest_bit
from .records cimport GPU, LINK_KEYS, Ask, Card, NodeCards
from .state cimport NONE_FITS

cdef enum:
    WHOLE = 1000


cdef inline uint64_t first_bits(uint64_t bits, int64_t wanted) noexcept nogil:
    cdef uint64_t rest = bits
    while rest and wanted:
        rest &= rest - 1
        wanted -= 1
    return bits & ~rest


cdef inline Card* card_at(State* s, int32_t node, int32_t card) noexcept nogil:
    return &s.cards[<int64_t>node * s.width + card]


cdef inline int64_t memory_on(Ask* ask, Card* card) noexcept nogil:
    return ask.memory + <int64_t>ask.memory_milli * card.size // WHOLE


cdef inline uint64_t usable(State* s, Ask* ask, int32_t node) noexcept nogil:
    if ask != NULL and ask.filter >= 0:
        return s.node_cards[node].healthy & s.card_filters[ask.filter * s.stride + node]
    return s.node_cards[node].healthy


cdef inline uint64_t group_of(State* s, int32_t key, int32_t node, int32_t card) noexcept nogil:
    """The cards that share this one's value under a key. None if it has no value."""
    return s.card_groups[(key * s.stride + node) * s.width + card]


cdef inline bint needs_link(State* s, Ask* ask, int32_t node) noexcept nogil:
    cdef uint64_t healthy = s.node_cards[node].healthy
    if ask == NULL or ask.linked_by < 0:
        return False
    return not ask.link_is_optional or (healthy and group_of(s, ask.linked_by, node, lowest_bit(healthy)))


cdef inline int32_t shares_left(Ask* ask, Card card) noexcept nogil:
    cdef int64_t memory = memory_on(ask, &card), count = NONE_FITS
    if (ask.memory and not card.size) or card.milli >= WHOLE or card.memory > card.size:
        return 0
    if ask.milli == WHOLE:
        count = card.sharers == 0
    elif ask.milli:
        count = (WHOLE - card.milli) // ask.milli
    if memory:
        count = min(count, (card.size - card.memory) // memory)
    elif ask.memory_milli:
        count = min(count, (WHOLE - card.memory_milli) // ask.memory_milli)
    if card.slots:
        count = min(count, card.slots - card.sharers)
    return max(0, min(count, WHOLE))


cdef inline uint64_t open_cards(State* s, Request* request, int32_t node) noexcept nogil:
    """The cards that a pod may use now. A fraction opens untouched ones only while the node has GPUs to spare."""
    cdef NodeCards* state = &s.node_cards[node]
    cdef Ask* ask = &s.asks[request.ask] if request.ask >= 0 else NULL
    cdef uint64_t among = usable(s, ask, node) & ~(state.owned | state.withheld)
    cdef uint64_t untouched = among & ~state.shared, left = untouched
    cdef int64_t spare = s.free[GPU * s.stride + node]
    if request.gpus:
        return untouched
    while left and count_bits(untouched) > spare:
        if not shares_left(ask, card_at(s, node, lowest_bit(left))[0]):
            untouched &= ~(1ULL << lowest_bit(left))
        left &= left - 1
    return among & state.shared | first_bits(untouched, max(0, spare))


cdef void list_shares(State* s, Ask* ask, int32_t node, uint64_t among, bint emptied, int32_t* shares) noexcept nogil:
    """How many more such fractions each card holds."""
    cdef int32_t card
    cdef Card* record
    for card in range(s.width):
        record, shares[card] = card_at(s, node, card), 0
        if among >> card & 1:
            shares[card] = shares_left(ask, Card(record.size, record.slots, 0, 0, 0, 0) if emptied else record[0])


cdef int32_t pods_among(State* s, Request* request, int32_t node, uint64_t among, bint emptied) noexcept nogil:
    cdef int32_t shares[64]
    cdef Ask* ask = &s.asks[request.ask]
    cdef int32_t card, total = 0, pods, usable_total
    if request.gpus:
        return count_bits(among) // request.gpus
    list_shares(s, ask, node, among, emptied, shares)
    for card in range(s.width):
        total += shares[card]
    pods = total // ask.cards
    while ask.cards > 1:
        # A pod takes each card at most once, so no card gives more shares than there are pods.
        usable_total = 0
        for card in range(s.width):
            usable_total += min(shares[card], pods)
        if usable_total // ask.cards == pods:
            break
        pods = usable_total // ask.cards
    return pods


cdef int32_t pods_on_cards(State* s, int32_t index, int32_t node, bint emptied, int32_t limit) noexcept nogil:
    """For a request with an Ask."""
    cdef Request* request = &s.requests[index]
    cdef Ask* ask = &s.asks[request.ask]
    cdef uint64_t left = usable(s, ask, node) if emptied else open_cards(s, request, node), group
    cdef int32_t pods = 0
    if ask.link_is_optional and ask.filter < 0 and not needs_link(s, ask, node):
        return limit  # its GPUs may be too many to tell apart
    if not needs_link(s, ask, node):
        return min(limit, pods_among(s, request, node, left, emptied))
    while left:
        group = group_of(s, ask.linked_by, node, lowest_bit(left)) & left
        pods += pods_among(s, request, node, group, emptied) if group else 0
        left &= ~group & (left - 1)
    return min(limit, pods)


cdef bint card_holds(State* s, int32_t request, int32_t node, int32_t card) noexcept nogil:
    """Whether a fraction of one card fits on this one."""
    cdef Ask* ask = &s.asks[max(0, s.requests[request].ask)]
    if s.requests[request].ask < 0 or s.requests[request].gpus or ask.cards > 1 or ask.linked_by >= 0:
        return False
    if not 0 <= card < s.width or not open_cards(s, &s.requests[request], node) >> card & 1:
        return False
    return shares_left(ask, card_at(s, node, card)[0]) > 0


cdef uint64_t cards_that_hold(State* s, int32_t index, int32_t node) noexcept nogil:
    """The cards that could be one of those of a request with an Ask."""
    cdef Request* request = &s.requests[index]
    cdef Ask* ask = &s.asks[request.ask]
    cdef uint64_t found = open_cards(s, request, node), left = found
    cdef int32_t card
    while left:
        card, left = lowest_bit(left), left & (left - 1)
        if not (request.gpus or shares_left(ask, card_at(s, node, card)[0])):
            found &= ~(1ULL << card)
        elif needs_link(s, ask, node) and not group_of(s, ask.linked_by, node, card):
            found &= ~(1ULL << card)
    return found


cdef bint cards_still_suit(State* s, Pod* pod) noexcept nogil:
    """Whether the cards that a pod was given pass its filter, and are linked as it asks."""
    if s.requests[pod.request].ask < 0 or not pod.cards:
        return True
    cdef Ask* ask = &s.asks[s.requests[pod.request].ask]
    if pod.cards & ~usable(s, ask, pod.node):
        return False
    if not needs_link(s, ask, pod.node):
        return True
    return not pod.cards & ~group_of(s, ask.linked_by, pod.node, lowest_bit(pod.cards))


cdef uint64_t tightest_group(State* s, int32_t key, int32_t node, uint64_t among, int32_t wanted) noexcept nogil:
    """Of the groups that have enough of these cards, the one with fewest. If none has, the one with most."""
    cdef uint64_t left = among, group, best = 0
    cdef int32_t size, best_size = 0
    while left:
        group = group_of(s, key, node, lowest_bit(left)) & among
        size = count_bits(group)
        if (wanted <= size < best_size) or (best_size < wanted and size > best_size):
            best, best_size = group, size
        left &= ~group & (left - 1)
    return best


cdef uint64_t best_linked(State* s, int32_t node, uint64_t among, int32_t wanted, int32_t keys) noexcept nogil:
    """Keep to one group under the closest kind of link that allows it, and inside that to the fewest closer groups."""
    cdef uint64_t group
    cdef int32_t key
    for key in range(keys):
        group = tightest_group(s, key, node, among, wanted)
        if count_bits(group) >= wanted and group != among:
            return best_linked(s, node, group, wanted, keys)
    for key in range(keys):
        group = tightest_group(s, key, node, among, wanted)
        if group and group != among:
            return group | best_linked(s, node, among & ~group, wanted - count_bits(group), keys)
    return first_bits(among, wanted)


cdef uint64_t choose_shared(State* s, Ask* ask, int32_t node, uint64_t offered) noexcept nogil:
    """The fullest card that holds the fraction. For several, the emptiest, or later pods would find too few."""
    cdef int32_t shares[64]
    cdef uint64_t among = usable(s, ask, node), chosen = 0
    cdef int32_t _each, card, best
    cdef double fullness, best_fullness = 0
    cdef Card* record
    list_shares(s, ask, node, offered, False, shares)
    for _each in range(min(ask.cards, count_bits(among))):
        best = -1
        for card in range(s.width):
            if not (among & ~chosen) >> card & 1:
                continue
            record = card_at(s, node, card)
            fullness = max(record.milli, record.memory * 1000.0 / max(1, record.size)) + (record.sharers > 0)
            if not shares[card]:
                # Only a pod that is bound already gets here. It must be counted somewhere.
                fullness = -1e6 - fullness - 2000 * (s.node_cards[node].owned >> card & 1)
            elif ask.cards > 1:
                fullness = shares[card]
            if best < 0 or fullness > best_fullness:
                best, best_fullness = card, fullness
        chosen |= 1ULL << best
    return chosen


cdef uint64_t choose_cards(State* s, int32_t index, int32_t node) noexcept nogil:
    cdef Request* request = &s.requests[index]
    cdef NodeCards* state = &s.node_cards[node]
    cdef Ask* ask = &s.asks[request.ask] if request.ask >= 0 else NULL
    cdef uint64_t among = open_cards(s, request, node), left = among, group, best = 0
    cdef int32_t pods, fewest = NONE_FITS
    while left and needs_link(s, ask, node):
        group = group_of(s, ask.linked_by, node, lowest_bit(left)) & left
        pods = pods_among(s, request, node, group, False)
        if 0 < pods < fewest:
            best, fewest = group, pods
        left &= ~group & (left - 1)
    if best:
        among = best
    if not request.gpus:
        return choose_shared(s, ask, node, among)
    if state.linked and request.gpus < count_bits(among):
        return best_linked(s, node, among, request.gpus, LINK_KEYS)
    return first_bits(among, request.gpus)


cdef void recount_owned(State* s, Pod* leaving) noexcept nogil:
    """A nominee and its victim own the same cards for a while, so one's going says nothing of the other."""
    cdef NodeCards* state = &s.node_cards[leaving.node]
    cdef int32_t pod = s.first_pod[leaving.node]
    state.owned = state.contested = 0
    while pod >= 0:
        if &s.pods[pod] != leaving and not is_fraction(&s.requests[s.pods[pod].request]):
            state.contested |= state.owned & s.pods[pod].cards
            state.owned |= s.pods[pod].cards
        pod = s.pods[pod].next


cdef int64_t use_cards(State* s, Pod* pod, int32_t sign) noexcept nogil:
    """Put a pod on its cards (1) or take it off (-1). Returns the change in untouched GPUs that a fraction makes."""
    cdef NodeCards* state = &s.node_cards[pod.node]
    cdef Request* request = &s.requests[pod.request]
    cdef uint64_t left = pod.cards, shared = state.shared
    cdef int32_t card
    cdef Card* record
    cdef bint owns = not is_fraction(request)
    if owns and sign > 0:
        state.contested |= state.owned & pod.cards
        state.owned |= pod.cards
    elif owns and state.contested:
        recount_owned(s, pod)
    elif owns:
        state.owned &= ~pod.cards
    while left and (s.scoring.function != NULL or not owns):
        card, left = lowest_bit(left), left & (left - 1)
        record = card_at(s, pod.node, card)
        if not owns:
            record.sharers += sign
            record.milli += sign * s.asks[request.ask].milli
            record.memory_milli += sign * s.asks[request.ask].memory_milli
            record.memory += sign * memory_on(&s.asks[request.ask], record)
            state.shared = state.shared | 1ULL << card if record.sharers else state.shared & ~(1ULL << card)
        if s.scoring.function != NULL and state.healthy >> card & 1:
            s.scoring.card_free[<int64_t>pod.node * s.width + card] = thousandths_left(state, record, card)
    if shared == state.shared:
        return 0
    return count_bits(shared & state.healthy) - count_bits(state.shared & state.healthy)


cdef inline int32_t thousandths_left(NodeCards* state, Card* record, int32_t card) noexcept nogil:
    cdef int64_t used = max(record.milli, record.memory * WHOLE // max(1, record.size))
    return 0 if (state.owned | state.withheld) >> card & 1 else max(0, WHOLE - used)


cdef bint has_cards_to_itself(State* s, Pod* pod) noexcept nogil:
    """Whether nobody else lays claim to what the pod takes of its cards."""
    cdef NodeCards* state = &s.node_cards[pod.node]
    cdef uint64_t left = pod.cards
    cdef Card* record
    if pod.cards & ~state.healthy:
        return False
    if not is_fraction(&s.requests[pod.request]):
        return not pod.cards & (state.contested | state.shared | state.withheld)
    while left:
        record, left = card_at(s, pod.node, lowest_bit(left)), left & (left - 1)
        if record.milli > WHOLE or record.memory > record.size or 0 < record.slots < record.sharers:
            return False
        if not record.size and record.memory_milli > WHOLE:
            return False
    return not pod.cards & (state.owned | state.withheld)


cdef FreeShares free_shares(State* s, int32_t mask) noexcept nogil:
    """What is free on the nodes of a mask, the rest of shared cards included."""
    cdef FreeShares free = FreeShares(total=0, largest=0)
    cdef uint64_t left
    cdef int32_t node, card, rest
    for node in range(s.nodes):
        if s.masks[mask * s.stride + node]:
            if s.free[GPU * s.stride + node] > 0:
                free.total += <double>WHOLE * s.free[GPU * s.stride + node]
                free.largest = WHOLE
            left = s.node_cards[node].shared & s.node_cards[node].healthy
            while left:
                card, left = lowest_bit(left), left & (left - 1)
                rest = thousandths_left(&s.node_cards[node], card_at(s, node, card), card)
                free.total += rest
                free.largest = max(free.largest, rest)
    return free
