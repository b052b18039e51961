# What a volume takes of a node, once for all the pods that mount it there.

from libc.stdint cimport int32_t, int64_t

from .records cimport Need, Request
from .state cimport State


cdef inline Need* shared_needs(State* s, Request* request) noexcept nogil:
    return &s.needs[request.first + request.count]


cdef inline bint is_mounted(State* s, int32_t claim, int32_t pod, int32_t but) noexcept nogil:
    """Whether this pod or a later one on its node, other than `but`, has the claim."""
    cdef Request* request
    cdef int32_t i
    while pod >= 0:
        request = &s.requests[s.pods[pod].request]
        for i in range(request.shared if pod != but else 0):
            if shared_needs(s, request)[i].claim == claim:
                return True
        pod = s.pods[pod].next
    return False


cdef inline int64_t unmet(State* s, Request* request, int32_t resource, int32_t first_pod) noexcept nogil:
    """How much of a resource the request's shared needs would take of the node that has this first pod."""
    cdef Need* need = shared_needs(s, request)
    cdef int64_t amount = 0
    cdef int32_t i
    for i in range(request.shared):
        if need[i].index == resource and not is_mounted(s, need[i].claim, first_pod, -1):
            amount += need[i].amount
    return amount
