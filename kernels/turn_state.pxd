# The gang whose turn it is, and the scratch space for placing it.

from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t

from .tree cimport Tree

cdef enum:
    COVER_CELLS = 1 << 21
    MEMO_SLOTS = 1 << 19
    SEARCH_CELLS = 1 << 14
    SEARCH_PARTS = 128

cdef enum:
    # What an attempt may leave out, to find the rule that stops a gang.
    NO_LEVELS = 1
    NO_RULES = 2
    NO_QUOTA = 4

# What a choice among domains looks at.
cdef struct Room:
    int32_t* count
    int32_t* gpus
    uint8_t* brief_count  # or NULL
    uint8_t* brief_gpus
    int32_t* score  # per node, or NULL
    int32_t* whole  # the count on nodes that have all their GPUs free, if those are to be spared; else NULL

cdef struct Choice:
    int32_t domain
    int32_t count
    int32_t gpus
    int32_t score

cdef struct Pick:
    int32_t leaf  # a node's domain
    int32_t count

cdef struct Move:
    uint64_t cards
    int32_t pod
    int32_t node
    int32_t charge
    int32_t state
    int32_t placed_in

cdef struct SearchMemo:
    uint64_t key
    double cost

# When a cycle has to stop. See deadline.pyx.
cdef struct Deadline:
    double time
    double next_signal_check
    int64_t steps  # since the clock was last read
    void* raised

cdef struct Turn:
    int32_t gang
    int32_t root  # its first part
    int32_t tree_index
    Tree* tree
    int32_t fit_shift  # from a part to its Fit under the selected option
    int32_t relaxed
    int32_t placing  # the state that its pods take
    bint preferred_is_required
    int32_t avoid_from_weight  # wishes to avoid other gangs count as rules from this weight on; 0 for none
    bint gave_up  # a failure proves nothing
    Move* undo_log
    int32_t undo_size

cdef struct Scratch:
    Choice* choices  # a stack
    int32_t choices_used
    Pick* picks
    int32_t pick_count
    int32_t* narrowed  # a view's counts under rules and slices
    int32_t* eligible  # the same, for only some domains
    int32_t* node_counts
    int32_t* node_scores
    int32_t* tallies
    int64_t* sums
    int32_t* pod_list
    int64_t* cover_table
    SearchMemo* memo
    uint64_t memo_salt
    int32_t* search_ints
    double* search_sums
