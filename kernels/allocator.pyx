"""Finds devices for one pod's claims on one node, by a search with backtracking. It reads nothing but its arguments."""

from libc.string cimport memcpy, memset

from .bits cimport count_bits, lowest_bit

cdef enum:
    DEVICES = 64 * DEVICE_WORDS
    # A step is about one operation on a set. A search that has used them up has found nothing.
    STEPS = 200_000
    IMPOSSIBLE = DEVICES + 1

cdef struct Bound:
    Entry* values
    int32_t value_count
    int32_t users
    bint distinct
    DeviceSet valued  # the devices that have the attribute
    DeviceSet open

cdef struct Search:
    Inventory* inventory
    DeviceRequest* requests
    int32_t first
    int32_t end
    int32_t constraints
    int64_t steps
    DeviceSet chosen
    DeviceSet* by_request
    DeviceSet options[MOST_REQUESTS]
    int32_t counts[MOST_REQUESTS]
    Bound bounds[MOST_CONSTRAINTS]
    int64_t left[MOST_COUNTERS]


cdef inline void keep_only(DeviceSet* devices, DeviceSet* others) noexcept nogil:
    cdef int32_t i
    for i in range(DEVICE_WORDS):
        devices.words[i] &= others.words[i]


cdef inline bint contains(DeviceSet* devices, int32_t device) noexcept nogil:
    return devices.words[device >> 6] >> (device & 63) & 1


cdef inline void flip(DeviceSet* devices, int32_t device) noexcept nogil:
    devices.words[device >> 6] ^= 1ULL << (device & 63)


cdef inline int32_t size_of(DeviceSet* devices) noexcept nogil:
    cdef int32_t i, size = 0
    for i in range(DEVICE_WORDS):
        size += count_bits(devices.words[i]) if devices.words[i] else 0
    return size


cdef inline int32_t pop_first(DeviceSet* devices) noexcept nogil:
    """-1 if there is none."""
    cdef int32_t i, device
    for i in range(DEVICE_WORDS):
        if devices.words[i]:
            device = 64 * i + lowest_bit(devices.words[i])
            flip(devices, device)
            return device
    return -1


cdef inline Entry* entries_of(Inventory* inventory) noexcept nogil:
    return <Entry*>&inventory[1]


cdef inline DeviceRequest* requests_of(Demand* demand) noexcept nogil:
    return <DeviceRequest*>&demand[1]


cdef int32_t find_entries(Inventory* inventory, uint64_t key, Entry** found) noexcept nogil:
    """Points at the first entry with a key, and returns how many have it."""
    cdef Entry* entries = entries_of(inventory)
    cdef int32_t first = 0, end = inventory.entries, middle
    while first < end:
        middle = (first + end) // 2
        if entries[middle].key < key:
            first = middle + 1
        else:
            end = middle
    while end < inventory.entries and entries[end].key == key:
        end += 1
    found[0] = &entries[first]
    return end - first


cdef inline int64_t* counter_sizes(Inventory* inventory) noexcept nogil:
    return <int64_t*>&entries_of(inventory)[inventory.entries]


cdef inline Consumption* first_consumption(Inventory* inventory, int32_t device) noexcept nogil:
    cdef int64_t* places = &counter_sizes(inventory)[inventory.counters]
    return &(<Consumption*>&places[DEVICES + 1])[places[device]]


cdef inline void consume(Inventory* inventory, int64_t* left, int32_t device, int64_t sign) noexcept nogil:
    cdef Consumption* each = first_consumption(inventory, device)
    while each < first_consumption(inventory, device + 1):
        left[each.counter] -= sign * each.amount
        each += 1


cdef inline bint is_affordable(Inventory* inventory, int64_t* left, int32_t device, int64_t times) noexcept nogil:
    cdef Consumption* each = first_consumption(inventory, device)
    while each < first_consumption(inventory, device + 1):
        if left[each.counter] < times * each.amount:
            return False
        each += 1
    return True


cdef void count_left(Inventory* inventory, DeviceSet used, int64_t* left) noexcept nogil:
    memcpy(left, counter_sizes(inventory), inventory.counters * sizeof(int64_t))
    keep_only(&used, &inventory.counted)
    while has_any(&used):
        consume(inventory, left, pop_first(&used), 1)


cdef DeviceSet* same_value(Bound* bound, int32_t device) noexcept nogil:
    """NULL if the device lacks the attribute."""
    cdef int32_t i
    for i in range(bound.value_count):
        if contains(&bound.values[i].devices, device):
            return &bound.values[i].devices
    return NULL


cdef int32_t narrow(Search* search, int32_t request, DeviceSet* devices) noexcept nogil:
    """Keep the devices that could be added to the request now. Returns their number."""
    cdef uint64_t constraints = search.requests[request].constraints
    cdef DeviceSet counted
    cdef int32_t device
    remove_all(devices, &search.chosen)
    search.steps -= 1 + count_bits(constraints)
    while constraints:
        keep_only(devices, &search.bounds[lowest_bit(constraints)].open)
        constraints &= constraints - 1
    counted = search.inventory.counted
    keep_only(&counted, devices)
    while has_any(&counted):
        device = pop_first(&counted)
        search.steps -= 1
        if not is_affordable(search.inventory, search.left, device, 1):
            flip(devices, device)
    return size_of(devices)


cdef void change(Search* search, int32_t request, int32_t device, int32_t sign) noexcept nogil:
    """Give a request a device (1), or take back the last that was given (-1)."""
    cdef uint64_t constraints = search.requests[request].constraints
    cdef Bound* bound
    flip(&search.chosen, device)
    flip(&search.by_request[request], device)
    if contains(&search.inventory.counted, device):
        consume(search.inventory, search.left, device, sign)
    while constraints:
        bound, constraints = &search.bounds[lowest_bit(constraints)], constraints & (constraints - 1)
        bound.users += sign
        search.steps -= bound.value_count // 4
        if not bound.distinct:
            bound.open = same_value(bound, device)[0] if bound.users else bound.valued
        elif sign > 0:
            remove_all(&bound.open, same_value(bound, device))
        else:
            add_all(&bound.open, same_value(bound, device))


cdef void drop_equals(Search* search, DeviceSet* devices, int32_t failed) noexcept nogil:
    """Devices that no request or constraint tells from one that led nowhere would lead nowhere either."""
    cdef DeviceSet equal = devices[0]
    cdef DeviceSet* same
    cdef int32_t i
    if contains(&search.inventory.counted, failed):
        return
    remove_all(&equal, &search.inventory.counted)
    for i in range(search.first, search.end):
        if contains(&search.options[i], failed):
            keep_only(&equal, &search.options[i])
        else:
            remove_all(&equal, &search.options[i])
    for i in range(search.constraints):
        same = same_value(&search.bounds[i], failed)
        if same != NULL:
            keep_only(&equal, same)
        else:
            remove_all(&equal, &search.bounds[i].valued)
    search.steps -= search.end + search.constraints
    remove_all(devices, &equal)


cdef bint may_finish(Search* search, int32_t at) noexcept nogil:
    """Whether each request from this one on still has enough devices on its own."""
    cdef DeviceSet devices
    cdef int32_t request
    while at < search.end:
        for request in range(at, search.requests[at].next):
            devices = search.options[request]
            if narrow(search, request, &devices) >= search.counts[request]:
                break
        else:
            return False
        at = search.requests[at].next
    return True


cdef inline bint is_sole(Search* search, int32_t request) noexcept nogil:
    return search.requests[request].next == request + 1 and (
        request == search.first or search.requests[request - 1].next == request
    )


cdef bint are_enough(Search* search) noexcept nogil:
    """Whether each request's devices suffice for all the requests that can take no others."""
    cdef int32_t request, other, wanted
    for request in range(search.first, search.end):
        wanted = 0
        for other in range(search.first, search.end):
            if is_sole(search, other) and is_subset(&search.options[other], &search.options[request]):
                wanted += search.counts[other]
        if wanted > size_of(&search.options[request]):
            return False
    return True


cdef bint pick(Search* search, int32_t request, DeviceSet devices, int32_t wanted, int32_t in_claim) noexcept nogil:
    """Give a request so many more of these devices, and then serve the later requests."""
    cdef int32_t device
    if not wanted:
        return serve_from(search, search.requests[request].next, in_claim)
    narrow(search, request, &devices)
    while size_of(&devices) >= wanted and search.steps > 0:
        device = pop_first(&devices)
        change(search, request, device, 1)
        if pick(search, request, devices, wanted - 1, in_claim):
            return True
        change(search, request, device, -1)
        drop_equals(search, &devices, device)
    return False


cdef bint serve_from(Search* search, int32_t at, int32_t in_claim) noexcept nogil:
    """`in_claim` is how many devices the claim of the request before has."""
    cdef int32_t request, count
    if at == search.end:
        return True
    if at > search.first and search.requests[at].claim != search.requests[at - 1].claim:
        in_claim = 0
    if search.steps <= 0 or not may_finish(search, at):
        return False
    for request in range(at, search.requests[at].next):
        count = search.counts[request]
        if in_claim + count <= MOST_PER_CLAIM:
            if pick(search, request, search.options[request], count, in_claim + count):
                return True
    return False


cdef void list_options(Search* search, int32_t index, DeviceSet* offered, DeviceSet* used) noexcept nogil:
    cdef DeviceRequest* request = &search.requests[index]
    cdef DeviceSet* options = &search.options[index]
    cdef Entry* entry
    if not find_entries(search.inventory, request.key, &entry):
        memset(options, 0, sizeof(DeviceSet))
        search.counts[index] = 0 if request.optional else IMPOSSIBLE
        return
    options[0] = entry.devices
    search.counts[index] = request.count or size_of(options)
    keep_only(options, offered)
    remove_all(options, used)


cdef bint allocate(
    Inventory* inventory, Demand* demand, int32_t first, DeviceSet* used, Holding* offered, Holding* result,
    DeviceSet* by_request,
) noexcept nogil:
    """Serve the requests from `first` on, each by its first alternative that works out, with the lowest devices."""
    cdef Constraint* constraints = <Constraint*>&requests_of(demand)[demand.requests]
    cdef Search search
    cdef Bound* bound
    cdef int32_t i, value
    search.inventory, search.requests, search.by_request = inventory, requests_of(demand), by_request
    search.first, search.end, search.constraints, search.steps = first, demand.requests, demand.constraints, STEPS
    memset(&search.chosen, 0, sizeof(DeviceSet))
    memset(by_request, 0, demand.requests * sizeof(DeviceSet))
    memset(search.bounds, 0, demand.constraints * sizeof(Bound))
    for i in range(first, demand.requests):
        list_options(&search, i, &offered.shared if i < demand.shared_requests else &offered.own, used)
    for i in range(demand.constraints):
        bound = &search.bounds[i]
        bound.value_count = find_entries(inventory, constraints[i].key, &bound.values)
        for value in range(bound.value_count):
            add_all(&bound.valued, &bound.values[value].devices)
        bound.open, bound.distinct = bound.valued, constraints[i].distinct
    count_left(inventory, used[0], search.left)
    if not are_enough(&search) or not serve_from(&search, first, 0):
        return False
    memset(result, 0, sizeof(Holding))
    for i in range(first, demand.requests):
        add_all(&result.shared if i < demand.shared_requests else &result.own, &by_request[i])
    return True


cdef bint is_allocation(Inventory* inventory, Demand* demand, Holding holding, DeviceSet* by_request) noexcept nogil:
    """Whether some devices serve a demand. If so, `by_request` says how."""
    cdef Holding result
    if not is_subset(&demand.allocated.own, &holding.own) or not is_subset(&demand.allocated.shared, &holding.shared):
        return False
    return allocate(inventory, demand, 0, &inventory.taken, &holding, &result, by_request)


cdef uint64_t selected_cards(Inventory* inventory, Demand* demand) noexcept nogil:
    cdef uint64_t cards = 0
    cdef Entry* entry
    cdef int32_t i
    for i in range(demand.requests):
        if find_entries(inventory, requests_of(demand)[i].key, &entry):
            cards |= entry.devices.words[0]
    return cards


cdef uint64_t blocked_cards(Inventory* inventory, DeviceSet* used) noexcept nogil:
    """The unused cards whose counters have gone to other devices, such as their own partitions."""
    cdef uint64_t cards = inventory.counted.words[0] & ~used.words[0], blocked = 0
    cdef int64_t left[MOST_COUNTERS]
    if cards:
        count_left(inventory, used[0], left)
    while cards:
        if not is_affordable(inventory, left, lowest_bit(cards), 1):
            blocked |= 1ULL << lowest_bit(cards)
        cards &= cards - 1
    return blocked


cdef bint overdraws(Inventory* inventory, DeviceSet* used, DeviceSet* mine) noexcept nogil:
    """Whether the used devices take more than there is of a counter that some of them, `mine`, consume."""
    cdef DeviceSet devices = mine[0]
    cdef int64_t left[MOST_COUNTERS]
    keep_only(&devices, &inventory.counted)
    if has_any(&devices):
        count_left(inventory, used[0], left)
    while has_any(&devices):
        if not is_affordable(inventory, left, pop_first(&devices), 0):
            return True
    return False


def assignment(bytes inventory, bytes demand, bytes holding):
    """The indexes of the devices that each request has of a pod's holding. None if they do not serve its demand."""
    cdef DeviceSet by_request[MOST_REQUESTS]
    cdef Demand* wanted = <Demand*><char*>demand
    cdef int32_t request
    if not is_allocation(<Inventory*><char*>inventory, wanted, (<Holding*><char*>holding)[0], by_request):
        return None
    found = []
    for request in range(wanted.requests):
        found.append([])
        while has_any(&by_request[request]):
            found[request].append(pop_first(&by_request[request]))
    return found
