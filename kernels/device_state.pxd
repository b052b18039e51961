# The devices that claims allocate, and what is known about them.

from libc.stdint cimport int32_t, int64_t, uint64_t

cdef enum:
    DEVICE_WORDS = 5
    ANSWERS = 8192

# Some of a node's devices, one bit each. The first word has its cards.
cdef struct DeviceSet:
    uint64_t words[DEVICE_WORDS]

# A pod's devices: those of its own claims, and those of claims that other pods use too.
cdef struct Holding:
    DeviceSet own
    DeviceSet shared

cdef struct NodeDevices:
    int64_t inventory  # in words
    DeviceSet held  # by the claims of its pods

# All that decides how a demand fares on a node. Equal nodes have equal questions.
cdef struct Question:
    uint64_t inventory
    uint64_t demand
    uint64_t joins  # another pod there has brought the shared claims
    DeviceSet used

cdef struct Answer:
    Question question
    Holding first  # what the next pod gets
    int32_t pods

cdef struct Devices:
    uint64_t* words  # inventories and demands. See allocator.pxd
    NodeDevices* nodes
    Holding* holdings  # per pod; NULL until one has claims. A pod's record has the first of its own words
    Holding* undo_log  # beside the turn's
    Holding* seats
    Answer* answers  # by a hash of the question
