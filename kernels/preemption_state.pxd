# What preemption and reservation keep while they make room.

from libc.stdint cimport int32_t, int64_t, int8_t, uint8_t

from .records cimport Eviction, Need

cdef enum:
    # The buckets that belong to no queue and priority.
    NO_BUCKET = 0
    LEAVING_BUCKET = 1
    RESERVED_BUCKET = 2
    FIXED_BUCKETS = 3
    BUCKET_SLOTS = 4096

cdef enum:
    # How far an attempt to preempt got.
    NEVER_FITS = 0  # its nodes are too few even when empty
    NO_CANDIDATES = 1  # no pod has a queue and a priority that the gang may evict
    TOO_LITTLE_QUOTA = 2  # even without every pod that it might evict, as for the next two
    TOO_FEW_GPUS = 3
    TOO_LITTLE_ROOM = 4
    SEARCHED = 5

cdef enum:
    FEW_GROUPS = 64  # up to this many groups of victims are searched by backtracking
    COUNTED_RESOURCES = 8
    COUNTED_PODS = 4096

# Indexes, each at most once, in the order in which they were added.
cdef struct IndexSet:
    int32_t* items
    uint8_t* contains
    int32_t size

# A pod as the index last saw it.
cdef struct IndexEntry:
    int32_t next  # in its bucket
    int32_t previous
    int32_t bucket
    int32_t node
    int32_t gpus  # the cards that it touches
    int32_t charge

# The pods that hold room, of one queue and `lower_priority`.
cdef struct Bucket:
    int32_t queue
    int32_t priority
    int32_t first_pod
    int32_t next_of_queue
    int32_t next_in_slot

# The pods that hold room, by queue and priority. See pod_index.pyx.
cdef struct PodIndex:
    bint built
    IndexSet changed  # pods that the ledger has written since the last update
    IndexEntry* entries
    int32_t entry_count
    Bucket* buckets
    int32_t bucket_count
    int32_t bucket_capacity
    int32_t* first_bucket  # at a queue's index plus one, so that pods without a queue come first
    int32_t* leaving_gpus  # per node
    int32_t slots[BUCKET_SLOTS]  # by the hash of a queue and a priority

# All that decides which pods of other gangs are candidates for eviction. Gangs that agree in it share a survey.
cdef struct Preemptor:
    double created  # 0 unless age matters
    int32_t cycle
    int32_t queue
    int32_t priority
    int32_t own_priority
    int32_t evicted_by
    bint reclaims
    int64_t borrowers_version

# What evicting every candidate would free. The figures for the whole cluster are bounds, and only ever loosen.
cdef struct Survey:
    Preemptor preemptor
    int32_t gang  # the last that used it, or -1 while there is no survey
    IndexSet stale_nodes
    int32_t* lowest_on_node  # the lowest priority of a candidate that is not leaving, or NONE_FITS
    int32_t* candidates_on_node  # those that are not leaving
    int32_t lowest_priority
    int64_t number  # counts surveys
    int64_t* candidate_in  # per pod, the number of the last survey that found it a candidate
    bint any_leaver
    bint takes_all_leavers  # every pod that is leaving is eligible
    bint leavers_free_gpus  # beyond those that nominees on their nodes have been promised
    bint leavers_free_quota
    bint any_surplus
    bint unbounded  # nominations and fractions can free more than they cost
    int64_t most_thousandths

# What the current gang may claim from other queues. See reclaim.pyx.
cdef struct Entitlement:
    int32_t* contested  # the columns that it lacks quota in, or all of its own if it may lack room
    int32_t contested_count
    int32_t claimant  # the lowest queue, from its own upwards, that holds it without borrowing; or -1
    bint by_share  # it would borrow, and fair sharing decides
    bint is_under_nominal  # without it, its queue has quota to spare in every contested column
    bint can_avoid_borrowing  # it would borrow, but not after evictions in its own queue
    bint avoids_borrowing  # the current search evicts enough for that
    int32_t borrowers
    int64_t borrowers_version  # changes with the set of borrowers

# A queue, as a source of victims for the current gang.
cdef struct VictimQueue:
    double order  # lower ones give victims first; the lowest is 0
    double share  # scratch for fair sharing, as is the next
    int32_t next_group
    int32_t ours  # the siblings that the gang and this queue are under
    int32_t theirs
    bint is_borrower

# Pods that are evicted together.
cdef struct VictimGroup:
    double order  # its queue's
    double ratio  # work lost per pod of room gained
    double cost
    int64_t cpu  # of its pod
    double started
    double order_before  # the cost's, before this group was added to it, as is the next
    int64_t priority_before
    int32_t pod  # its only pod, or one of its gang's
    int32_t position
    int32_t priority
    int32_t plain_pods  # its size if it is all that runs of a gang, and none of it is tied or has a budget; else 0
    int32_t queue
    int32_t next_of_queue
    int32_t taken_as  # how many groups were removed before it
    int8_t extent  # what goes along with the pod
    int8_t breaks_budget
    int8_t gone  # its quota is refunded
    int8_t judged  # scratch for entitlement
    int8_t evicted
    int8_t surplus
    int8_t restart  # what becomes of its pod

# What a set of victims costs, most important first.
cdef struct Cost:
    int64_t budgets
    double order  # the highest of a victim
    int64_t priority  # the highest among the victims of that order
    int64_t tied  # pods that could start again on no other node
    int64_t gpus  # in thousandths
    int64_t pods
    int64_t essential  # pods that are not an elastic gang's surplus

# Only victims of a lower order, or of this order and a lower priority, could make a cheaper set.
cdef struct Ceiling:
    double order
    int64_t priority

# What a possible victim holds of each resource that the gang asks for.
cdef struct Share:
    int32_t node
    int32_t group
    int32_t shared_node
    int32_t next_of_group
    int64_t amounts[COUNTED_RESOURCES]

# A node that holds pods of several groups.
cdef struct SharedNode:
    int64_t free[COUNTED_RESOURCES]
    int32_t pods  # of the gang, that fit

# Whether the gang fits a domain as groups of victims come and go. See room_count.pyx.
cdef struct RoomCount:
    int64_t spare  # pods that fit beyond those that it needs
    int32_t need
    int32_t resources
    int64_t each[COUNTED_RESOURCES]
    int64_t gain[FEW_GROUPS]  # the pods that fit on a group's own nodes once it has gone
    int32_t first_share[FEW_GROUPS]  # on shared nodes
    Share* shares
    SharedNode* shared_nodes

# When a pod's room is expected to be free.
cdef struct PodEnd:
    double time
    int64_t free_gpus  # on its node
    int32_t position
    int32_t pod

cdef struct Preemption:
    PodIndex index
    Survey survey
    int64_t* potential  # what would be free without every candidate, laid out as `free`
    Preemptor screened  # the last that was screened
    int32_t screened_gang
    bint reclaims  # the current gang may look for victims in other queues
    Entitlement entitlement
    VictimQueue* queues
    int32_t* victim_queues  # scratch for fair sharing
    int32_t progress  # of the last attempt
    int64_t lowest_touched  # the lowest priority in the gangs that this cycle has placed or kept nominated
    int32_t* candidates  # scratch for the screen, as is the next
    Need* refunds  # a number of pods, and their charge
    int32_t* removed_leavers
    int32_t removed_leaver_count
    bint defers_leavers
    VictimGroup* groups
    VictimGroup* victims
    int32_t victim_count
    double* node_costs
    RoomCount room
    PodEnd* ends
    int32_t* reservers
    int32_t reserver_count
    Eviction* evictions
    int32_t eviction_count


cdef inline void add_to(IndexSet* indexes, int32_t item) noexcept nogil:
    if not indexes.contains[item]:
        indexes.contains[item] = True
        indexes.items[indexes.size] = item
        indexes.size += 1


cdef inline int32_t pop_from(IndexSet* indexes) noexcept nogil:
    indexes.size -= 1
    indexes.contains[indexes.items[indexes.size]] = False
    return indexes.items[indexes.size]
