from libc.stdint cimport int32_t

from .preemption_state cimport Preemptor
from .records cimport LOWER_OR_NEWER, Gang
from .state cimport State

cdef void survey_candidates(State* s) noexcept nogil
cdef void touch_gang(State* s, Gang* gang) noexcept nogil


cdef inline Preemptor current_preemptor(State* s) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef bint age_matters = gang.queue >= 0 and s.queues[gang.queue].preempt_within == LOWER_OR_NEWER
    return Preemptor(
        created=gang.created if age_matters else 0, cycle=s.header.cycle, queue=gang.queue, priority=gang.priority,
        own_priority=gang.own_priority, evicted_by=gang.evicted_by, reclaims=s.preemption.reclaims,
        borrowers_version=s.preemption.entitlement.borrowers_version if s.preemption.reclaims else 0,
    )


cdef inline bint is_current(State* s, Preemptor* other) noexcept nogil:
    cdef Preemptor own = current_preemptor(s)
    return (
        own.cycle == other.cycle and own.queue == other.queue and own.priority == other.priority
        and own.own_priority == other.own_priority and own.evicted_by == other.evicted_by
        and own.created == other.created and own.reclaims == other.reclaims
        and own.borrowers_version == other.borrowers_version
    )


cdef inline bint is_surveyed_candidate(State* s, int32_t pod) noexcept nogil:
    """`is_candidate`, as the survey found it."""
    return s.preemption.survey.candidate_in[pod] == s.preemption.survey.number
