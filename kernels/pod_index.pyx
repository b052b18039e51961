"""The pods that hold room, in buckets by queue and priority, so that preemption reads only those it might evict.

The index is built when it is first needed. From then on the ledger notes each pod that it writes, and `update_index`
files those again. So a cluster where nobody can preempt pays nothing, and neither does a move that is undone.
"""

from libc.string cimport memset

from .devices cimport most_cards_freed
from .eligibility cimport lower_priority, queue_of
from .preemption_state cimport (
    BUCKET_SLOTS, FIXED_BUCKETS, NO_BUCKET, RESERVED_BUCKET, Bucket, IndexEntry, PodIndex, add_to, pop_from,
)
from .records cimport LEAVING, RESERVED, Pod
from .state cimport mix

cdef enum:
    MOST_GPUS = 1 << 20  # keeps a node's sum inside 31 bits


cdef inline int32_t bucket_for(PodIndex* index, int32_t queue, int32_t priority) noexcept nogil:
    cdef int32_t* slot = &index.slots[(mix(queue, priority) >> 20) % BUCKET_SLOTS]
    cdef int32_t bucket = slot[0]
    while bucket != NO_BUCKET:
        if index.buckets[bucket].queue == queue and index.buckets[bucket].priority == priority:
            return bucket
        bucket = index.buckets[bucket].next_in_slot
    bucket = index.bucket_count
    index.bucket_count += 1
    index.buckets[bucket] = Bucket(
        queue=queue, priority=priority, first_pod=-1, next_of_queue=index.first_bucket[queue + 1], next_in_slot=slot[0]
    )
    slot[0] = index.first_bucket[queue + 1] = bucket
    return bucket


cdef inline int32_t bucket_of(State* s, int32_t pod) noexcept nogil:
    cdef int32_t state = s.pods[pod].state
    if state < LEAVING:
        return NO_BUCKET
    if state == LEAVING:
        return LEAVING_BUCKET
    if state == RESERVED:
        return RESERVED_BUCKET
    return bucket_for(&s.preemption.index, queue_of(s, pod), lower_priority(&s.pods[pod]))


cdef inline int32_t cards_touched(State* s, Pod* pod) noexcept nogil:
    return min(s.requests[pod.request].gpus + most_cards_freed(s, pod), MOST_GPUS)


cdef inline void insert(State* s, int32_t pod, int32_t bucket) noexcept nogil:
    cdef PodIndex* index = &s.preemption.index
    cdef IndexEntry* entry = &index.entries[pod]
    cdef Pod* record = &s.pods[pod]
    entry[0] = IndexEntry(
        next=index.buckets[bucket].first_pod, previous=-1, bucket=bucket, node=record.node,
        gpus=cards_touched(s, record), charge=record.charge,
    )
    if entry.next >= 0:
        index.entries[entry.next].previous = pod
    index.buckets[bucket].first_pod = pod
    if bucket == LEAVING_BUCKET:
        index.leaving_gpus[entry.node] += entry.gpus


cdef inline void remove(PodIndex* index, IndexEntry* entry) noexcept nogil:
    if entry.next >= 0:
        index.entries[entry.next].previous = entry.previous
    if entry.previous >= 0:
        index.entries[entry.previous].next = entry.next
    else:
        index.buckets[entry.bucket].first_pod = entry.next
    if entry.bucket == LEAVING_BUCKET:
        index.leaving_gpus[entry.node] -= entry.gpus
    entry.bucket = NO_BUCKET


cdef void build(State* s) noexcept nogil:
    cdef PodIndex* index = &s.preemption.index
    cdef int32_t pod, bucket
    while index.changed.size:
        pop_from(&index.changed)
    memset(index.entries, 0, index.entry_count * sizeof(IndexEntry))
    memset(index.slots, 0, sizeof(index.slots))
    memset(index.first_bucket, 0, (s.queue_count + 1) * sizeof(int32_t))
    memset(index.leaving_gpus, 0, s.stride * sizeof(int32_t))
    for bucket in range(FIXED_BUCKETS):
        index.buckets[bucket].first_pod = -1
    index.bucket_count = FIXED_BUCKETS
    for pod in range(s.pod_count - 1, -1, -1):
        bucket = bucket_of(s, pod)
        if bucket != NO_BUCKET:
            insert(s, pod, bucket)
    index.built = True
    s.preemption.survey.gang = -1


cdef inline void file_again(State* s, int32_t pod) noexcept nogil:
    cdef PodIndex* index = &s.preemption.index
    cdef IndexEntry* entry = &index.entries[pod]
    cdef int32_t bucket = bucket_of(s, pod), node = s.pods[pod].node
    cdef bint outdates_survey = s.preemption.survey.gang >= 0 and (bucket != entry.bucket or node != entry.node)
    if entry.bucket != NO_BUCKET:
        if outdates_survey:
            add_to(&s.preemption.survey.stale_nodes, entry.node)
        remove(index, entry)
    if bucket != NO_BUCKET:
        if outdates_survey:
            add_to(&s.preemption.survey.stale_nodes, node)
        insert(s, pod, bucket)


cdef void update_index(State* s) noexcept nogil:
    """Catch up with the ledger. Buckets keep their pods until the next call, even those that are then removed."""
    cdef PodIndex* index = &s.preemption.index
    # Buckets that have become empty are only dropped by building afresh.
    if not index.built or index.bucket_count + index.changed.size > index.bucket_capacity:
        build(s)
    index.entry_count = max(index.entry_count, s.pod_count)
    while index.changed.size:
        file_again(s, pop_from(&index.changed))
