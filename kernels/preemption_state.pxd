# What preemption and reservation keep while they make room.

from libc.stdint cimport int32_t, int64_t, int8_t

from .records cimport Eviction

# Pods that are evicted together.
cdef struct VictimGroup:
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

cdef struct Preemption:
    int64_t* potential  # laid out as `free`
    Prospects prospects
    int64_t screened  # the clock when a gang was last screened for hopeless preemption
    VictimGroup* groups
    int32_t* leaving
    int32_t leaving_count
    VictimGroup* victims
    int32_t victim_count
    double* node_costs
    int32_t* reservers
    int32_t reserver_count
    Eviction* evictions
    int32_t eviction_count
