# The cached counts that views.pyx keeps.

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef extern from *:
    ctypedef long long int128_t "__int128"

cdef enum:
    VIEWS = 96
    VIEW_HINTS = 1024
    VIEW_TAGS = 2
    BRIEF_LIMIT = 255
    TOTALS = 8

cdef enum:
    # Which amounts a view counts in.
    FREE = 0
    SAFE = 1  # free, less what the node's free GPUs need
    EMPTY = 2
    POTENTIAL = 3  # free if every pod that may be evicted were gone
    WHOLE = 4  # free, on the nodes that have all their GPUs free

cdef struct ViewKey:
    int32_t source
    int32_t tree
    int32_t mask
    int32_t request
    int32_t limit  # pods per node
    int32_t tags[VIEW_TAGS]  # nodes that hold one of these count as full

# How many pods of one shape fit in each domain of a tree.
cdef struct View:
    ViewKey key
    int64_t synced  # journal entries seen; -1 asks for a recount
    int64_t used  # for eviction from the cache; 0 is a vacant slot
    double cpu_headroom  # the counts also hold for pods that ask more, up to this much
    double memory_headroom
    int32_t* count
    uint8_t* brief  # the counts above the level of nodes, cut off at BRIEF_LIMIT, for scans in a quarter of the time

cdef struct Views:
    int32_t* journal  # changed nodes, as a ring
    int64_t journal_mask
    int64_t journal_size
    int64_t journal_seen  # its size when a view last read it
    int64_t journal_checked  # its size at the last look for overfull nodes, and the number of nodes then
    int32_t nodes_checked
    View slots[VIEWS]
    uint8_t hints[VIEW_HINTS]  # by the hash of a key, the slot that last held it
    int64_t clock
    View* last
    int64_t recounts  # in this call from Python
    int32_t total_masks[TOTALS]
    int32_t totals_kept
    int32_t totals_made
    int128_t* totals  # free amounts per kept mask and resource
