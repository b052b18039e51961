# The records that the engine writes and the kernels work on. Each is one row of a NumPy array.
# Rows refer to each other by index, and -1 means none.

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint32_t, uint64_t, uint8_t

cpdef enum:
    # The first four resources are fixed.
    GPU = 0
    CPU = 1
    MEMORY = 2
    PODS = 3

cpdef enum:
    MAX_LEVELS = 24
    MAX_SLICES = 3
    MAX_NESTING = 16
    LINK_KEYS = 3  # the first keys of card groups are the kinds of link, closest first
    EVERY_NODE = 0  # the mask that excludes only nodes that are absent or not ready
    ONE_GPU = 0  # the request whose counts are free GPUs
    NODE_KEY = -1
    CLUSTER_KEY = -2

cpdef enum:
    # A pod's state. From LEAVING on it holds room; from BOUND on it counts as a member.
    UNUSED = 0
    WAITING = 1
    REMOVED = 2  # off its node for the sake of an argument
    LEAVING = 3
    BOUND = 4
    ASSUMED = 5
    NOMINATED = 6
    RESERVED = 7

cpdef enum:
    # A pod's flags.
    PLACEHOLDER = 1
    PROTECTED = 2
    UNANNOUNCED = 4  # it inherited a placeholder's node, and no plan has said so yet
    MOVABLE = 8
    PINNED = 16  # its row or a plan said which cards it holds, so they are no guess
    UNCREATED = 32  # it does not exist yet, and creating it will count towards a ResourceQuota
    TIED = 256  # it could start again on no other node

cpdef enum:
    # A gang's traits.
    MAY_PREEMPT = 1
    EVICTED_WHOLE = 2
    INDEPENDENT = 4
    ADMITTED = 8
    HAS_LEVELS = 16
    HAS_RULES = 32
    ORDER_MATTERS = 64  # it has affinity or spread, so another pod's arrival can help it
    MORE_OPTIONS = 128  # there are flavor combinations beyond those listed
    IN_TOPOLOGY = 256  # one of its flavors has a topology
    NO_MINIMUM = 512  # it can spare every pod
    HAS_HARD_LIMITS = 1024  # a ResourceQuota counts pods that it has yet to create
    REVOKED = 2048  # an eviction has ended its admission, whatever its rows still say

cpdef enum:
    AVOID = 0
    AVOID_OTHER_GANGS = 1  # pods of its own gang do not count
    NEED = 2
    SHARE = 3  # no domain may hold too large a share of the gangs that carry the tag
    LIMIT = 4  # the carriers on the nodes of its mask may request only so much
    SPREAD = 5
    PREFER = 6
    PREFER_OTHER_GANGS = 7

cpdef enum:
    # Why a gang waits, in the order in which that is checked.
    NO_REASON = 0
    BLOCKED = 1  # the engine knows why
    QUEUED = 2
    RESOURCE_QUOTA = 3
    QUOTA = 4
    SELECTORS = 5
    CAPACITY = 6
    FRAGMENTATION = 7
    POD_RULES = 8
    TOPOLOGY = 9
    SEARCH_LIMIT = 10
    OUT_OF_TIME = 11

cpdef enum:
    NEVER = 0
    LOWER = 1
    LOWER_OR_NEWER = 2
    ANY = 3

cpdef enum:
    PREEMPTED = 0
    RECLAIMED = 1
    RELEASED = 2

cpdef enum:
    # How siblings in the queue tree take turns.
    BY_HEAD = 0
    BY_BORROWING = 1
    BY_FAIR_SHARE = 2
    BY_USE = 3

cpdef enum:
    # The strategies of fair sharing: what a preemptor's share is compared with.
    FINAL_SHARE = 1  # it is at most that of the victim's queue without the victim
    INITIAL_SHARE = 2  # it is below that of the victim's queue with the victim

cdef struct Need:
    int64_t amount
    int32_t index  # a resource in a Request, a quota node or hard limit in a Charge
    int32_t claim  # of a Request's shared need: the volume's claim

cdef struct Request:
    int64_t gpus
    int64_t cpu
    int64_t memory
    int64_t thousandths  # of a GPU, whole ones and fractions alike
    int32_t ask
    int32_t first  # in needs
    int32_t count
    int32_t shared  # the needs after those. A node meets each once, for all its pods that have the same claim
    int32_t gpu_only_request  # the same request without CPU and memory

# What a request asks of single cards. Without whole GPUs in the request, it shares `cards` of them.
cdef struct Ask:
    int32_t cards
    int32_t milli
    int32_t memory
    int32_t memory_milli
    int32_t filter
    int32_t linked_by
    int32_t link_is_optional  # it holds only on nodes whose first healthy card has a value
    int32_t demand  # what its claims ask of all devices, in their words

cdef struct Card:
    int32_t size  # of its memory
    int32_t slots
    int32_t sharers
    int32_t milli  # in use by fractions, as are the next two
    int64_t memory
    int64_t memory_milli

# A node's cards, one bit each.
cdef struct NodeCards:
    uint64_t healthy
    uint64_t owned
    uint64_t shared
    uint64_t contested  # owned twice
    uint64_t withheld  # held by a claim that pods share, or split into other devices
    int32_t linked

cdef struct Charge:
    int32_t first  # in needs
    int32_t count

# A tag is a set of pods: those that use a port, match a selector or own a term.
cdef struct Tag:
    int32_t head  # its marks that are on nodes, newest first
    int32_t size

cdef struct Mark:
    int32_t tag
    int32_t pod
    int32_t node
    int32_t next
    int32_t previous

cdef struct Rule:
    int32_t kind
    int32_t tag
    int32_t key  # which nodes count as together
    int32_t own  # the pod itself carries the tag
    int32_t amount  # a skew, a weight or a share in thousandths. With NEED, 1 keeps all carriers in one domain
    int32_t min_domains
    int32_t mask  # the nodes that a spread or a limit counts
    int32_t exempt  # a tag for some of the carriers, which do not count
    int32_t resource  # what a limit counts
    int64_t limit  # the most that they may request before one more pod comes

cdef struct Pod:
    int32_t node
    int32_t request
    int32_t priority  # in a queue, its gang's
    int32_t own_priority  # counts when it or the preemptor is in no queue
    int16_t flags
    int8_t state
    int8_t state_before  # its state before it was removed
    int32_t gang
    int32_t part
    int32_t charge
    int32_t first_mark
    int32_t marks
    int32_t budgets  # in lists: a length, then that many budgets
    int32_t preemptor
    int32_t placed_in  # a cycle
    int32_t next  # on its node
    int32_t previous
    double started
    double run_time
    uint64_t cards

# A gang is a tree of parts in preorder. Leaves hold pods of one shape; a subtree's pods are contiguous.
cdef struct Part:
    int32_t parent
    int32_t end  # past its subtree
    int32_t first_pod
    int32_t end_pod
    int32_t minimum
    int32_t min_parts
    int32_t step
    int32_t cursor  # no pod before this one waits
    int32_t have
    int32_t waiting
    int32_t target  # the pods that the current attempt has to reach
    int32_t forced  # the current attempt needs it even if its parent could do without
    int32_t creation  # the charge to hard limits for each of a leaf's UNCREATED pods, or -1
    int32_t uncreated  # those of them that wait
    int32_t spare  # members that it can lose and still run

# What a part asks of nodes under one choice of flavors. An inner part holds what all its leaves have in common.
cdef struct Fit:
    int32_t request
    int32_t mask
    int32_t base_mask  # without the demand that nodes lie in a domain of the required level
    int32_t charge
    int32_t first_rule
    int32_t rules
    int32_t score
    int32_t required  # levels count from 1; 0 is none
    int32_t preferred
    int32_t balanced
    int32_t slices
    int32_t slice_level[MAX_SLICES]
    int32_t slice_size[MAX_SLICES]

cdef struct Option:
    int32_t tree
    int32_t first_fit

cdef struct Gang:
    int32_t root
    int32_t first_option
    int32_t options
    int32_t option  # the one that its placed pods use
    int32_t queue
    int32_t priority
    int32_t own_priority  # the lowest of the pods that it needs
    int32_t traits
    int32_t blocked  # it cannot be tried: 1 if it has pods waiting, else -1
    int32_t floor  # a request that must be free before it starts
    int32_t floor_charge
    int32_t first_held  # in needs: the quota that another controller gave it, less what its pods are charged
    int32_t held
    int32_t held_paused  # that quota is free while this is above 0
    int32_t promised  # NOMINATED or RESERVED while its pods are, else 0
    int32_t unannounced
    int32_t evicted_by  # a gang, until this one has all its pods placed again
    int32_t touched_in  # the last cycle that placed or evicted its pods; -1 if that was before it was last loaded
    int32_t breaks  # scratch for weighing it as a victim, as are the next two
    int64_t worth
    int64_t lost
    double created
    double run_time
    double waiting_since
    double short_since  # since when it runs under its minimum: NaN until a cycle has seen that, infinite if not
    double reserve_after
    double reserve_quota_after  # the same, while it is quota that it lacks
    double expected_start

# The result of a gang's last turn, with the numbers that its message needs.
cdef struct Outcome:
    double have
    double need
    double expected_start
    double each  # of the scarce resource: what one pod asks, what all nodes have, and the most that one has
    double total
    double largest
    int32_t scarce  # the resource that alone leaves too little room, or the gang's own quota node; or -1
    int32_t cycle  # when the turn was, as is the next
    uint32_t clock
    int32_t placed
    int32_t running
    int32_t part  # from the gang's root
    int32_t subject  # a resource, node, quota node or gang, as the reason has it
    int32_t lowest  # the tree positions that its members span
    int32_t highest
    int32_t option
    int8_t reason
    int8_t never
    int8_t has_full_quota  # it lacks quota, though that could fill all its nodes: so what it really lacks is room
    int8_t nominated
    int8_t listed  # it had a pod waiting, so the plan has a row for it

# All that a cycle reads of a gang that is known to be refused.
cdef struct Unschedulable:
    int64_t clock  # 0 when the gang has to be tried
    double time
    int32_t mask  # only room freed here can help; or one of the values below
    int32_t queue
    int64_t equivalence_class  # the same for gangs that were found equal; 0 if it is not compared
    uint32_t events  # these can help too
    int16_t slot  # in the equivalence cache
    uint8_t options  # a bit for each that lacks room
    int8_t needs_gpus  # room without GPUs cannot help

cpdef enum:
    ANY_FREED = -1
    ANY_CHANGE = -2
    NO_NODE = -3
    OPTION_MASKS = -4  # the masks of its `options`

cpdef enum:
    # Events that can wake a gang, one bit each. Quota has a bit per column, and columns share them in rotation.
    COLUMN_BITS = 15
    QUOTA_FREED = 0x7fff
    QUOTA_TAKEN = 0x3fff8000
    VICTIMS_CHANGED = 0x40000000  # a pod has begun to leave, or what a queue deserves has changed
    EVENT_BITS = 31

# One queue's account of one flavor's resource. GPUs are counted in thousandths.
cdef struct QuotaNode:
    int64_t quota
    int64_t local_quota  # not lent to the parent
    int64_t borrow
    int64_t deserved  # use above this can be reclaimed; -1 when none is stated
    int64_t guarantee
    int64_t baseline  # use above this counts towards the share
    int64_t used
    int64_t own  # by its own pods, not its children's
    double scale  # share per unit
    int32_t parent
    int32_t queue
    int32_t resource
    int32_t column  # equal for the same flavor and resource

cdef struct Queue:
    double idle_share  # its share is at least this
    int32_t parent
    int32_t quota_nodes  # in lists, sorted by resource
    int32_t ordering
    int32_t priority
    int32_t strict
    int32_t drf
    int32_t avoid_borrowing
    int32_t avoid_preemption
    int32_t prefer_preemption
    int32_t lends  # nominal quota, and not shares of the cluster
    int32_t preempts_to_borrow
    int32_t strategies
    int32_t preempt_within
    int32_t reclaim
    int32_t reclaimable
    int64_t borrow_preempt_below
    int32_t claims_by_any_resource
    int32_t ancestor_levels  # how many of its ancestors have a say in reclaim
    int32_t preempt_spares_minimum
    int32_t reclaim_spares_minimum
    int32_t keeps_budgets

# One line of a ResourceQuota.
cdef struct HardLimit:
    int64_t hard
    int64_t used  # by pods that exist
    int64_t planned  # by UNCREATED pods that hold room

cdef struct Budget:
    int32_t allowed
    int32_t spent

cdef struct Eviction:
    int32_t pod
    int32_t node
    int32_t preemptor
    int32_t reason

cdef struct Binding:
    uint64_t cards
    int32_t node
    int32_t gang
    int32_t flags

# Settings, and the counters that outlive a cycle.
cdef struct Header:
    double now
    double watchdog
    double minimum_run_time
    double repair_timeout
    double hold_preferred
    double capacity[3]  # of the cluster: GPUs, CPU and memory
    int64_t search_limit
    int64_t clock  # moves with every lasting change
    int64_t freed_at  # the clock when room or quota was last freed
    int64_t gpus_freed_at  # the same, leaving out pods without GPUs
    int64_t invalidated_at  # the clock when every refusal last became void
    int64_t lowest_priority  # no pod that holds room is below this, by either of its priorities
    int64_t event_at[EVENT_BITS]  # the clock when each event last happened
    uint32_t pending_events  # those that have no clock yet. The next cycle begins by giving them one
    int32_t cycle
    int32_t cache
    int32_t preemption
    int32_t reservations
    int32_t repack
