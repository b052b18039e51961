"""Checks on pods that have inherited a placeholder's node, before a plan binds them there."""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

from .cards cimport cards_still_suit
from .devices cimport has_its_devices
from .ledger cimport invalidate_all, set_pod
from .promises cimport avoids_others, can_be_bound_in_order
from .records cimport ASSUMED, BOUND, NOMINATED, PLACEHOLDER, UNANNOUNCED, WAITING, Pod, Request
from .state cimport fit_of


cdef bint fits_its_node(State* s, Pod* pod) noexcept nogil:
    """Whether the node can take it, leaving out pods that only have a promise of room there."""
    cdef Request* request = &s.requests[pod.request]
    cdef Request* promised
    cdef int64_t free
    cdef int32_t i, j, other
    for i in range(request.first, request.first + request.count + request.shared):
        free = s.free[s.needs[i].index * s.stride + pod.node]
        other = s.first_pod[pod.node]
        while free < 0 and other >= 0:
            promised = &s.requests[s.pods[other].request]
            if s.pods[other].state >= NOMINATED:
                for j in range(promised.first, promised.first + promised.count):
                    if s.needs[j].index == s.needs[i].index:
                        free += s.needs[j].amount
            other = s.pods[other].next
        if free < 0:
            return False
    return s.masks[fit_of(s, pod.part).mask * s.stride + pod.node]


cdef bint adopted_pods_have_room(State* s) noexcept nogil:
    """A placeholder's node may have filled up, closed or come to break a rule before its pod is bound."""
    cdef int32_t index
    cdef bint any_bound = False
    cdef Pod* pod
    for index in range(s.parts[s.turn.root].first_pod, s.parts[s.turn.root].end_pod):
        pod = &s.pods[index]
        if pod.state == ASSUMED and pod.flags & UNANNOUNCED:
            if not (cards_still_suit(s, pod) and has_its_devices(s, pod)):
                return False
            if not (fits_its_node(s, pod) and avoids_others(s, index)):
                return False
        elif BOUND <= pod.state <= ASSUMED and not pod.flags & PLACEHOLDER:
            any_bound = True
    # Pods are bound in the order in which they come. Once that has begun, the order that passes is out of reach.
    return any_bound or can_be_bound_in_order(s, ASSUMED)


cdef void release_placeholders(State* s) noexcept nogil:
    """Give up all the room that no real pod has been told of, so that the gang is planned again as a whole."""
    cdef int32_t pod
    for pod in range(s.parts[s.turn.root].first_pod, s.parts[s.turn.root].end_pod):
        if s.pods[pod].state == ASSUMED and s.pods[pod].flags & (UNANNOUNCED | PLACEHOLDER):
            s.pods[pod].flags &= ~UNANNOUNCED
            s.pods[pod].started = NAN
            set_pod(s, pod, -1, WAITING)
    s.gangs[s.turn.gang].unannounced = 0
    invalidate_all(s)
