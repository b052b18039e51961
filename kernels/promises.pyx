"""Whether the room that the current gang was promised is free now, or will be."""

from .cards cimport has_cards_to_itself
from .leavers cimport EVERY_LEAVER, charge_leavers, remove_leavers, remove_leavers_on, restore_leavers
from .ledger cimport remove_pod, restore_pod
from .parts cimport is_satisfied
from .pod_index cimport update_index
from .quota cimport overdrawn
from .records cimport NOMINATED, Part, Pod, Request
from .rules cimport rules_permit
from .state cimport fit_of


cdef bint on_allowed_nodes(State* s, int32_t state) noexcept nogil:
    cdef Part* root = &s.parts[s.turn.root]
    cdef int32_t pod
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == state and not s.masks[fit_of(s, s.pods[pod].part).mask * s.stride + s.pods[pod].node]:
            return False
    return True


cdef bint has_room(State* s, int32_t index) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef Request* request = &s.requests[pod.request]
    cdef bint permitted = True
    cdef int32_t i
    for i in range(request.first, request.first + request.count):
        if s.free[s.needs[i].index * s.stride + pod.node] < 0:
            return False
    if fit_of(s, pod.part).rules:
        remove_pod(s, index)
        permitted = rules_permit(s, fit_of(s, pod.part), pod.node, True)
        restore_pod(s, index)
    return permitted and has_cards_to_itself(s, pod) and overdrawn(s, pod.charge) < 0


cdef bint room_is_ready(State* s) noexcept nogil:
    """Whether the current gang's nominated pods could all be bound where they are."""
    cdef Part* root = &s.parts[s.turn.root]
    cdef int32_t pod
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == NOMINATED and not has_room(s, pod):
            return False
    return is_satisfied(s, s.turn.root) and on_allowed_nodes(s, NOMINATED)


cdef bint has_rules(State* s) noexcept nogil:
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if fit_of(s, part).rules:
            return True
    return False


cdef bint promise_stands(State* s) noexcept nogil:
    """Whether the nomination will be ready once the pods that are leaving have left."""
    cdef Part* root = &s.parts[s.turn.root]
    cdef int32_t pod
    cdef bint stands
    update_index(s)
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == NOMINATED:
            remove_leavers_on(s, s.pods[pod].node, EVERY_LEAVER)
    # Pods on other nodes matter only through rules and quota.
    stands = room_is_ready(s)
    if not stands and has_rules(s):
        stands = remove_leavers(s, EVERY_LEAVER) and room_is_ready(s)
    elif not stands:
        charge_leavers(s, -1)
        stands = room_is_ready(s)
        charge_leavers(s, 1)
    restore_leavers(s)
    return stands
