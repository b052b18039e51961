# What every kernel function receives: pointers to the engine's arrays, caches, and scratch space.
# All memory belongs to NumPy arrays that workspace.pyx allocates; nothing is allocated inside a cycle.

from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t

from .bounds_state cimport Bounds
from .device_state cimport Devices
from .order_state cimport Order
from .preemption_state cimport Preemption
from .records cimport (
    NODE_KEY, Ask, Budget, Card, Charge, Fit, Gang, HardLimit, Header, Mark, Need, NodeCards, Option, Outcome, Part,
    Pod, Queue, QuotaNode, Request, Rule, Tag, Unschedulable,
)
from .tally_state cimport Tallies
from .tree cimport Tree
from .turn_state cimport NO_LEVELS, Deadline, Scratch, Turn
from .view_state cimport Views

cdef enum:
    NONE_FITS = 0x7fffffff

ctypedef void (*Scorer)(
    int64_t, int64_t, int64_t, int64_t*, int64_t*, int32_t*, int32_t*, int32_t*, int32_t*, int64_t*, double*, double*,
    int32_t*,
) noexcept nogil

# A scorer, if there is one, and what only it reads. See engine/scoring/protocol.py.
cdef struct Scoring:
    Scorer function
    double* data
    int32_t* card_free
    int32_t* models
    int32_t* versions
    uint64_t wanted_cards

# The cluster, as the engine's arrays hold it, and then the state of each job in a cycle.
cdef struct State:
    Header* header
    int32_t nodes
    int32_t resources
    int64_t stride  # between the rows of arrays over nodes
    int32_t node_limit  # keeps any domain's count inside 31 bits
    int64_t* free
    int64_t* allocatable
    int32_t* first_pod
    uint8_t* masks
    int64_t* mask_freed_at
    int32_t mask_count
    int32_t* scores
    int32_t* keys  # a node's value, below `nodes`, or -1
    int32_t* key_is_node
    int32_t* lists
    Tree* trees
    Need* needs
    Request* requests
    Charge* charges
    Tag* tags
    Mark* marks
    Rule* rules
    Pod* pods
    int32_t pod_count
    Part* parts
    Fit* fits
    Option* options
    Gang* gangs
    int32_t gang_count
    Outcome* outcomes
    Unschedulable* unschedulable
    QuotaNode* quota_nodes
    Queue* queues
    int32_t queue_count
    Budget* budgets
    HardLimit* hard_limits
    Ask* asks
    int32_t width  # cards per node
    Card* cards
    NodeCards* node_cards
    uint64_t* card_filters
    uint64_t* card_groups  # per key, node and card

    Devices devices
    Scoring scoring
    Views views
    Bounds bounds
    Tallies tallies
    Order order
    Deadline deadline
    Turn turn
    Scratch scratch
    Preemption preemption


cdef inline Fit* fit_of(State* s, int32_t part) noexcept nogil:
    return &s.fits[s.turn.fit_shift + part]


cdef inline bint is_leaf(State* s, int32_t part) noexcept nogil:
    return s.parts[part].end == part + 1


cdef inline int32_t lacking(State* s, int32_t part) noexcept nogil:
    return max(0, s.parts[part].target - s.parts[part].have)


cdef inline void select_option(State* s, int32_t gang, int32_t option) noexcept nogil:
    cdef Option* chosen = &s.options[s.gangs[gang].first_option + option]
    s.turn.gang = gang
    s.turn.root = s.gangs[gang].root
    s.turn.tree_index = chosen.tree
    s.turn.tree = &s.trees[chosen.tree]
    s.turn.fit_shift = chosen.first_fit - s.turn.root


cdef inline int32_t level_of(State* s, int32_t named) noexcept nogil:
    return 0 if s.turn.relaxed & NO_LEVELS else s.turn.tree.level_of[named]


cdef inline int32_t required_level(State* s, int32_t part) noexcept nogil:
    cdef Fit* fit = fit_of(s, part)
    return level_of(s, max(fit.required, fit.preferred) if s.turn.preferred_is_required else fit.required)


cdef inline bint by_node(State* s, int32_t key) noexcept nogil:
    return key == NODE_KEY or (key >= 0 and s.key_is_node[key])


cdef inline int32_t value_at(State* s, int32_t key, int32_t node) noexcept nogil:
    if key >= 0:
        return s.keys[key * s.stride + node]
    return node if key == NODE_KEY else 0


cdef inline bint carries(State* s, int32_t pod, int32_t tag) noexcept nogil:
    cdef int32_t mark
    for mark in range(s.pods[pod].first_mark, s.pods[pod].first_mark + s.pods[pod].marks):
        if s.marks[mark].tag == tag:
            return True
    return False


cdef inline uint64_t mix(uint64_t state, uint64_t value) noexcept nogil:
    state = (state + value * 0xD6E8FEB86659FD93ULL + 1) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 29)


cdef inline int ascending(const void* a, const void* b) noexcept nogil:
    """Orders records for qsort by a leading index."""
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]
