"""What would be free on each node without every candidate for eviction.

The next preemptor of the same queue and priority takes the survey over, and counts only the nodes that have changed.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from .devices cimport most_cards_freed
from .eligibility cimport is_candidate, is_eligible, lower_priority, might_evict_from, victim_priority
from .ledger cimport note_node
from .pod_index cimport first_bucket, first_leaver, frees_gpus, next_in_bucket
from .preemption_state cimport NO_BUCKET, Bucket, Survey, add_to, pop_from
from .records cimport GPU, INDEPENDENT, LEAVING, NOMINATED, Need, Part, Pod, Request
from .state cimport NONE_FITS
from .view_state cimport POTENTIAL
from .views cimport drop_views


cdef inline void add_candidate(State* s, Pod* pod) noexcept nogil:
    cdef Survey* survey = &s.preemption.survey
    cdef Request* request = &s.requests[pod.request]
    cdef Need* need = &s.needs[request.first]
    cdef Part* root
    cdef int32_t i
    for i in range(request.count + request.shared):
        s.preemption.potential[need[i].index * s.stride + pod.node] += need[i].amount
    if request.ask >= 0:
        s.preemption.potential[GPU * s.stride + pod.node] += most_cards_freed(s, pod)
    if pod.state == LEAVING:
        return
    survey.lowest_on_node[pod.node] = min(survey.lowest_on_node[pod.node], victim_priority(s, pod), NONE_FITS - 1)
    survey.candidates_on_node[pod.node] += 1
    survey.unbounded |= pod.state == NOMINATED or request.ask >= 0
    survey.most_thousandths = max(survey.most_thousandths, request.thousandths)
    if pod.gang >= 0 and not survey.any_surplus and not s.gangs[pod.gang].traits & INDEPENDENT:
        root = &s.parts[s.gangs[pod.gang].root]
        survey.any_surplus = root.have > root.minimum


cdef inline void add_leaver(State* s, int32_t index) noexcept nogil:
    cdef Survey* survey = &s.preemption.survey
    cdef Pod* pod = &s.pods[index]
    survey.any_leaver = True
    survey.takes_all_leavers &= is_eligible(s, index)
    survey.leavers_free_gpus |= frees_gpus(s, pod.node)
    survey.leavers_free_quota |= pod.charge >= 0


cdef inline void survey_pod(State* s, int32_t index) noexcept nogil:
    cdef Survey* survey = &s.preemption.survey
    survey.candidate_in[index] = 0
    if is_candidate(s, index):
        survey.candidate_in[index] = survey.number
        add_candidate(s, &s.pods[index])
    if s.pods[index].state == LEAVING:
        add_leaver(s, index)


cdef void add_bucket(State* s, int32_t pod) noexcept nogil:
    while pod >= 0:
        survey_pod(s, pod)
        pod = next_in_bucket(s, pod)


cdef void survey_afresh(State* s) noexcept nogil:
    cdef Survey* survey = &s.preemption.survey
    cdef int32_t* lowest = survey.lowest_on_node
    cdef int32_t node, queue, at, nodes = s.nodes
    cdef Bucket* bucket
    survey.number += 1
    survey.preemptor = current_preemptor(s)
    survey.any_surplus = survey.unbounded = False
    survey.any_leaver = survey.leavers_free_gpus = survey.leavers_free_quota = False
    survey.takes_all_leavers = True
    survey.most_thousandths = 0
    while survey.stale_nodes.size:
        pop_from(&survey.stale_nodes)
    memcpy(s.preemption.potential, s.free, s.resources * s.stride * sizeof(int64_t))
    memset(survey.candidates_on_node, 0, nodes * sizeof(int32_t))
    for node in range(nodes):
        lowest[node] = NONE_FITS
    add_bucket(s, first_leaver(s))
    for queue in range(-1, s.queue_count):
        at = first_bucket(s, queue)
        while at != NO_BUCKET:
            bucket = &s.preemption.index.buckets[at]
            if bucket.first_pod >= 0 and might_evict_from(s, queue, bucket.priority):
                add_bucket(s, bucket.first_pod)
            at = bucket.next_of_queue
    drop_views(s, POTENTIAL)


cdef void survey_node(State* s, int32_t node) noexcept nogil:
    cdef int32_t resource, pod = s.first_pod[node]
    for resource in range(s.resources):
        s.preemption.potential[resource * s.stride + node] = s.free[resource * s.stride + node]
    s.preemption.survey.lowest_on_node[node] = NONE_FITS
    s.preemption.survey.candidates_on_node[node] = 0
    note_node(s, node)
    while pod >= 0:
        survey_pod(s, pod)
        pod = s.pods[pod].next


cdef void outdate_nodes_of(State* s, Gang* gang) noexcept nogil:
    cdef int32_t pod
    for pod in range(s.parts[gang.root].first_pod, s.parts[gang.root].end_pod):
        if s.pods[pod].state >= LEAVING:
            add_to(&s.preemption.survey.stale_nodes, s.pods[pod].node)


cdef void take_over_from(State* s, int32_t gang) noexcept nogil:
    """Equal preemptors differ only over their own pods, and over those that are leaving for them."""
    cdef int32_t pod = first_leaver(s)
    outdate_nodes_of(s, &s.gangs[gang])
    outdate_nodes_of(s, &s.gangs[s.turn.gang])
    if s.preemption.survey.takes_all_leavers:
        return
    while pod >= 0:
        if s.pods[pod].preemptor == gang or s.pods[pod].preemptor == s.turn.gang:
            add_to(&s.preemption.survey.stale_nodes, s.pods[pod].node)
        pod = next_in_bucket(s, pod)


cdef int32_t lowest_of(const int32_t* priorities, int32_t size) noexcept nogil:
    cdef int32_t i, lowest = NONE_FITS
    for i in range(size):
        lowest = min(lowest, priorities[i])
    return lowest


cdef void survey_candidates(State* s) noexcept nogil:
    """Make the survey right for the current gang. The index has to be up to date."""
    cdef Survey* survey = &s.preemption.survey
    cdef bint afresh = survey.gang < 0 or not is_current(s, &survey.preemptor)
    if afresh:
        survey_afresh(s)
    elif survey.gang != s.turn.gang:
        take_over_from(s, survey.gang)
    survey.gang = s.turn.gang
    if afresh or survey.stale_nodes.size:
        while survey.stale_nodes.size:
            survey_node(s, pop_from(&survey.stale_nodes))
        survey.lowest_priority = lowest_of(survey.lowest_on_node, s.nodes)


cdef void touch_gang(State* s, Gang* gang) noexcept nogil:
    """This cycle has placed the gang or kept its nomination, so none of its pods is a candidate until the next."""
    cdef int32_t pod
    if gang.touched_in == s.header.cycle:
        return
    gang.touched_in = s.header.cycle
    for pod in range(s.parts[gang.root].first_pod, s.parts[gang.root].end_pod):
        s.preemption.lowest_touched = min(s.preemption.lowest_touched, lower_priority(&s.pods[pod]))
    if s.preemption.survey.gang >= 0:
        outdate_nodes_of(s, gang)
