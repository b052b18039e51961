# What every kernel function receives: pointers to the engine's arrays, caches, and scratch space.
# All memory belongs to NumPy arrays that workspace.pyx allocates; nothing is allocated inside a cycle.

from libc.stdint cimport int32_t, int64_t, int8_t, uint64_t, uint8_t

from .records cimport (
    MAX_LEVELS, NODE_KEY, Ask, Budget, Card, Cell, Charge, Eviction, Fit, Gang, Header, Holding, Mark, Need,
    NodeCards, Option, Outcome, Part, Pod, Queue, Refusal, Request, Rule, Tag,
)

cdef extern from *:
    ctypedef long long int128_t "__int128"
    void prefetch "__builtin_prefetch"(const void* address) nogil

cdef enum:
    VIEWS = 96
    VIEW_HINTS = 1024
    VIEW_TAGS = 2
    BRIEF_LIMIT = 255
    TOTALS = 8
    PRECEDENTS = 1024
    COVER_CELLS = 1 << 21
    MEMO_SLOTS = 1 << 19
    SEARCH_CELLS = 1 << 14
    SEARCH_PARTS = 128
    NONE_FITS = 0x7fffffff

cdef enum:
    NO_LANE = -2
    MANY_LANES = -1

cdef enum:
    # Which amounts a view counts in.
    FREE = 0
    SAFE = 1  # free, less what the node's free GPUs need
    EMPTY = 2
    POTENTIAL = 3  # free if every pod that may be evicted were gone

cdef enum:
    # What an attempt may leave out, to find the rule that stops a gang.
    NO_LEVELS = 1
    NO_RULES = 2
    NO_QUOTA = 4

# Domains are numbered level by level: the root is 0 and nodes come last, so any domain's descendants at one level
# are a range. Levels that split nothing are merged, and `level_of` maps a Fit's levels to those that remain.
cdef struct Tree:
    int32_t depth  # the level of nodes
    int32_t start[MAX_LEVELS + 2]
    int32_t level_of[MAX_LEVELS]
    int32_t* parent
    int32_t* first_child
    int32_t* order  # position -> node
    int32_t* position

cdef struct Range:
    int32_t first
    int32_t end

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
    double cpu_headroom  # the counts also hold for pods that ask up to this much more
    double memory_headroom
    int32_t* count
    uint8_t* brief  # the counts above the level of nodes, cut off at BRIEF_LIMIT, for scans in a quarter of the time

# What a choice among domains looks at.
cdef struct Room:
    int32_t* count
    int32_t* gpus
    uint8_t* brief_count  # or NULL
    uint8_t* brief_gpus
    int32_t* score  # per node, or NULL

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

cdef struct Memo:
    uint64_t key
    double cost

# Pods that are evicted together.
cdef struct Unit:
    double ratio  # work lost per pod of room gained
    double cost
    double started
    int32_t pod  # its only pod, or one of its gang's
    int32_t position
    int32_t priority
    int8_t whole
    int8_t guarded  # evicting it breaks a budget
    int8_t evicted
    int8_t surplus

# What a set of victims costs, most important first.
cdef struct Cost:
    int64_t budgets
    int64_t priority
    int64_t gpus  # in thousandths
    int64_t pods
    int64_t essential  # pods that are not an elastic gang's surplus

# Whom the current gang might evict, summed up without regard to where.
cdef struct Prospects:
    int64_t clock
    int32_t gang
    bint reclaims
    bint any_surplus
    bint unbounded  # nominations and fractions can free more than they cost
    int32_t pods
    int32_t lowest_priority
    int64_t most_thousandths

# A queue's place in one cycle's order.
cdef struct Lane:
    double share
    int32_t next  # in `waiting`
    int32_t last
    int32_t growers  # gangs that have their minimum and wait to grow
    int32_t last_grower
    int32_t blocker
    int32_t head  # the turn that this subtree offers
    int32_t growing
    int32_t priority
    int32_t heap  # its children that have turns left, in `lane_heaps`
    int32_t children

# A gang of one shape that was refused, so that an equal one need not be tried while nothing changes.
cdef struct Precedent:
    int64_t clock
    int64_t standing
    int64_t kin
    int32_t gang

ctypedef void (*Scorer)(
    int64_t, int64_t, int64_t, int64_t*, int64_t*, int32_t*, int32_t*, int32_t*, int32_t*, int64_t*, double*, double*,
    int32_t*,
) noexcept nogil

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
    int64_t* mask_relief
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
    Holding* holdings
    int32_t pod_count
    Part* parts
    Fit* fits
    Option* options
    Gang* gangs
    int32_t gang_count
    Outcome* outcomes
    Refusal* refusals
    Cell* cells
    Queue* queues
    int32_t queue_count
    Budget* budgets
    Ask* asks
    int32_t width  # cards per node
    Card* cards
    NodeCards* node_cards
    uint64_t* card_filters
    uint64_t* card_groups  # per key, node and card

    # A scorer, if there is one, and what only it reads. See engine/scoring/protocol.py.
    Scorer scorer
    double* scorer_data
    int32_t* card_free
    int32_t* models
    int32_t* versions
    uint64_t wanted_cards

    # Changed nodes, as a ring.
    int32_t* journal
    int64_t journal_mask
    int64_t journal_size
    int64_t journal_seen
    View views[VIEWS]
    uint8_t view_hints[VIEW_HINTS]
    int64_t view_clock
    View* last_view
    Precedent precedents[PRECEDENTS]
    int32_t total_masks[TOTALS]
    int32_t totals_kept
    int32_t totals_made
    int128_t* totals  # free amounts per kept mask and resource

    # The gang whose turn it is.
    int32_t gang
    int32_t root
    int32_t tree_index
    Tree* tree
    int32_t fit_shift
    int32_t relaxed
    int32_t placing  # the state that its pods take
    bint insisting  # its preferred levels still count as required
    int32_t shunning  # wishes to avoid other gangs count as rules from this weight on; 0 for none
    bint gave_up

    Move* trail
    int32_t trail_size
    Choice* choices  # a stack
    int32_t choices_used
    Pick* picks
    int32_t pick_count
    int32_t* narrowed  # a view's counts under rules and slices
    int32_t* node_counts
    int32_t* node_scores
    int32_t* tallies
    int64_t* sums
    int32_t* pod_list
    int64_t* cover_table
    Memo* memo
    uint64_t memo_salt
    int32_t* search_ints
    double* search_sums
    int64_t* potential
    Prospects prospects
    int64_t screened  # the clock when a gang was last screened for hopeless preemption
    Unit* units
    int32_t* leaving
    int32_t leaving_count
    Unit* victims
    int32_t victim_count
    double* node_costs
    int32_t* reservers
    int32_t reserver_count

    # The cycle's order and its output.
    int32_t* waiting
    int32_t waiting_count
    int32_t* links
    Lane* lanes
    int32_t* lane_heaps
    int32_t live_lanes
    int32_t only_lane  # the one in which anything can happen, or NO_LANE or MANY_LANES
    bint worked  # the last turn was more than a look at a cache
    bint out_of_time
    int32_t* tried  # the gangs that were not skipped
    int32_t tried_count
    Eviction* evictions
    int32_t eviction_count


cdef inline Fit* fit_of(State* s, int32_t part) noexcept nogil:
    return &s.fits[s.fit_shift + part]


cdef inline bint is_leaf(State* s, int32_t part) noexcept nogil:
    return s.parts[part].end == part + 1


cdef inline int32_t lacking(State* s, int32_t part) noexcept nogil:
    return max(0, s.parts[part].target - s.parts[part].have)


cdef inline void select_option(State* s, int32_t gang, int32_t option) noexcept nogil:
    cdef Option* chosen = &s.options[s.gangs[gang].first_option + option]
    s.gang = gang
    s.root = s.gangs[gang].root
    s.tree_index = chosen.tree
    s.tree = &s.trees[chosen.tree]
    s.fit_shift = chosen.first_fit - s.root


cdef inline int32_t level_of(State* s, int32_t named) noexcept nogil:
    return 0 if s.relaxed & NO_LEVELS else s.tree.level_of[named]


cdef inline int32_t required_level(State* s, int32_t part) noexcept nogil:
    cdef Fit* fit = fit_of(s, part)
    return level_of(s, max(fit.required, fit.preferred) if s.insisting else fit.required)


cdef inline int32_t depth_of(Tree* tree, int32_t domain) noexcept nogil:
    cdef int32_t level = 0
    while domain >= tree.start[level + 1]:
        level += 1
    return level


cdef inline Range below(Tree* tree, int32_t domain, int32_t level) noexcept nogil:
    """The domain's descendants at a level; the domain itself if it lies at or under that level."""
    cdef Range span = Range(domain, domain + 1)
    while span.first < tree.start[level]:
        span = Range(tree.first_child[span.first], tree.first_child[span.end])
    return span


cdef inline int32_t above(Tree* tree, int32_t domain, int32_t level) noexcept nogil:
    while domain >= tree.start[level + 1]:
        domain = tree.parent[domain]
    return domain


cdef inline int32_t common_domain(Tree* tree, int32_t a, int32_t b) noexcept nogil:
    while a != b:
        if a > b:
            a = tree.parent[a]
        else:
            b = tree.parent[b]
    return a


cdef inline int32_t leaf_of(Tree* tree, int32_t node) noexcept nogil:
    return tree.start[tree.depth] + tree.position[node]


cdef inline int32_t node_of(Tree* tree, int32_t leaf) noexcept nogil:
    return tree.order[leaf - tree.start[tree.depth]]


cdef inline double split_cost(int32_t shared, int32_t preferred) noexcept nogil:
    """The price of two neighbouring ranks that share only a domain at level `shared`. Wider splits dwarf others."""
    cdef double cost = 1
    cdef int32_t _level
    if shared >= preferred:
        return 0
    for _level in range(shared + 1, preferred):
        cost *= 1024
    return cost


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
