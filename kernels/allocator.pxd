# Inventories and demands are runs of 64-bit words, which engine/devices/encoding.py writes. Each starts with a hash
# of its contents. A demand finds the devices that it may take, and their attributes, by keys in the inventory.

from libc.stdint cimport int32_t, int64_t, uint64_t

from .device_state cimport DEVICE_WORDS, DeviceSet, Holding

cdef enum:
    MOST_REQUESTS = 128
    MOST_CONSTRAINTS = 64
    MOST_COUNTERS = 1024
    MOST_PER_CLAIM = 32

# Followed by its entries, sorted by key. With counters, there follow their sizes, then for each device and one more
# the place of its first consumption, and then the consumptions.
cdef struct Inventory:
    uint64_t id
    DeviceSet taken  # by claims whose pods are not on the node
    DeviceSet counted  # they consume counters
    int64_t entries
    int64_t counters

# The devices that a selection allows, or that have one value of an attribute.
cdef struct Entry:
    uint64_t key
    DeviceSet devices

cdef struct Consumption:
    int64_t counter
    int64_t amount

# Followed by its requests and its constraints.
cdef struct Demand:
    uint64_t id
    uint64_t group  # equal for pods that share claims
    Holding allocated  # by claims that have their devices already
    int64_t gpus  # the part of the pod's whole GPUs that comes from claims
    int64_t affects_cards
    int64_t is_fixed  # it gets just `gpus` cards, and has no alternatives
    int64_t shared_requests  # these come first
    int64_t requests
    int64_t constraints

# A request of a claim, or one of its alternatives.
cdef struct DeviceRequest:
    uint64_t key
    int64_t count  # 0 is all
    int64_t next  # past the last alternative
    int64_t claim
    uint64_t constraints  # a bit for each
    int64_t optional  # it needs nothing on a node that lacks its key

cdef struct Constraint:
    uint64_t key
    int64_t distinct

cdef bint allocate(
    Inventory* inventory, Demand* demand, int32_t first, DeviceSet* used, Holding* offered, Holding* result,
    DeviceSet* by_request,
) noexcept nogil
cdef bint is_allocation(Inventory* inventory, Demand* demand, Holding holding, DeviceSet* by_request) noexcept nogil
cdef uint64_t selected_cards(Inventory* inventory, Demand* demand) noexcept nogil
cdef uint64_t blocked_cards(Inventory* inventory, DeviceSet* used) noexcept nogil
cdef bint overdraws(Inventory* inventory, DeviceSet* used, DeviceSet* mine) noexcept nogil


cdef inline void add_all(DeviceSet* devices, DeviceSet* others) noexcept nogil:
    cdef int32_t i
    for i in range(DEVICE_WORDS):
        devices.words[i] |= others.words[i]


cdef inline void remove_all(DeviceSet* devices, DeviceSet* others) noexcept nogil:
    cdef int32_t i
    for i in range(DEVICE_WORDS):
        devices.words[i] &= ~others.words[i]


cdef inline bint overlap(DeviceSet* devices, DeviceSet* others) noexcept nogil:
    cdef uint64_t common = 0
    cdef int32_t i
    for i in range(DEVICE_WORDS):
        common |= devices.words[i] & others.words[i]
    return common != 0


cdef inline bint is_subset(DeviceSet* devices, DeviceSet* others) noexcept nogil:
    cdef uint64_t outside = 0
    cdef int32_t i
    for i in range(DEVICE_WORDS):
        outside |= devices.words[i] & ~others.words[i]
    return outside == 0


cdef inline bint has_any(DeviceSet* devices) noexcept nogil:
    return overlap(devices, devices)
