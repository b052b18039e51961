# The bounds that bounds.pyx keeps. They last for one call from Python.

from libc.stdint cimport int32_t, int64_t

cdef enum:
    FANOUT_BITS = 4
    FANOUT = 1 << FANOUT_BITS
    BOX_LEVELS = 8
    BOUNDED = 4  # the first resources, which are fixed
    BOX_KEYS = 4
    WALK_COSTS = 1024

# What the nodes in a run of tree positions have free. A box holds FANOUT nodes, or FANOUT boxes of the level below.
cdef struct Box:
    int64_t least[BOUNDED]
    int64_t most[BOUNDED]
    double scarcer  # the most that one node has of both CPU and memory, in bytes
    double spare_cpu  # the most that a pod without GPUs could take and strand none, as is the next
    double spare_memory
    int64_t closed_in  # a series in which none of its nodes can take another pod
    int32_t keys[BOX_KEYS]  # some topology keys, and the value that all its nodes have under each
    int32_t values[BOX_KEYS]

cdef struct Bounds:
    Box* boxes
    int32_t start[BOX_LEVELS + 1]  # of each level's boxes, from the smallest up
    int32_t top  # the level that has one box
    int32_t tree  # whose order they follow; -1 until they are first needed
    int64_t synced  # journal entries seen
    double bytes_per_cpu
    int64_t series  # numbers the runs of walks for pods of one leaf, between which no pod leaves
    int64_t series_floor  # the sum of the emptiest counts of its spreads over single nodes
    int32_t walk_costs[WALK_COSTS]  # by the hash of a view's key, what going without that view has cost
