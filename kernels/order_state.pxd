# The order in which a cycle gives gangs their turns.

from libc.stdint cimport int32_t, int64_t

from .records cimport MAX_LEVELS

cdef enum:
    EQUIVALENCE_SLOTS = 1024

cdef enum:
    NO_QUEUE = -2
    MANY_QUEUES = -1

# A queue's place in one cycle's order.
cdef struct QueueCursor:
    double share
    int32_t next  # in `waiting`
    int32_t last
    int32_t growers  # gangs that have their minimum and wait to grow
    int32_t last_grower
    int32_t blocker
    int32_t head  # the turn that this subtree offers
    int32_t growing
    int32_t priority
    int32_t heap  # its children that have turns left, in `heaps`
    int32_t children

# A gang of one shape that was refused, so that an equal one need not be tried while nothing changes.
cdef struct Equivalent:
    int64_t clock
    int64_t standing
    int64_t equivalence_class
    int32_t gang

# A gang that this cycle has placed, and that `repack` may place again.
cdef struct Lifted:
    int32_t gang
    int32_t turn
    int32_t pod_gpus  # of its largest pods, or 0 if those take over half a node
    int32_t gpus
    bint stays
    int32_t domains[MAX_LEVELS]  # that it spanned at each level

cdef struct Order:
    int32_t* waiting
    int32_t waiting_count
    int32_t* links  # for each place in `waiting`, the next of its queue
    QueueCursor* cursors
    int32_t* heaps
    int32_t active_queues
    int32_t only_queue  # the one in which anything can happen, or NO_QUEUE or MANY_QUEUES
    bint worked  # the last turn was more than a look at a cache
    bint out_of_time
    int32_t* tried  # the gangs that were not skipped
    int32_t tried_count
    Lifted* lifted
    Equivalent equivalence_cache[EQUIVALENCE_SLOTS]
