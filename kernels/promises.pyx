"""Whether the room that the current gang was promised is free now, or will be."""

from libc.stdint cimport int64_t

from .cards cimport cards_still_suit, has_cards_to_itself
from .devices cimport has_devices_to_itself, has_its_devices
from .leavers cimport EVERY_LEAVER, charge_leavers, remove_leavers, remove_leavers_on, restore_leavers
from .ledger cimport remove_pod, restore_pod
from .parts cimport home_of, is_satisfied
from .pod_index cimport update_index
from .pod_order cimport HAS_ORDER, restore_in_order
from .quota cimport overdrawn
from .records cimport NOMINATED, ORDER_MATTERS, Fit, Part, Pod, Request
from .rules cimport avoidance_permits
from .state cimport fit_of, level_of, mix
from .tree cimport above, depth_of, leaf_of


cdef bint on_allowed_nodes(State* s, int32_t state) noexcept nogil:
    cdef Part* root = &s.parts[s.turn.root]
    cdef int32_t pod
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == state and not s.masks[fit_of(s, s.pods[pod].part).mask * s.stride + s.pods[pod].node]:
            return False
    return True


cdef bint avoids_others(State* s, int32_t pod) noexcept nogil:
    """Whether ports, anti-affinity and limits let the pod be where it is."""
    cdef Fit* fit = fit_of(s, s.pods[pod].part)
    cdef bint permitted = True
    if fit.rules:
        remove_pod(s, pod)
        permitted = avoidance_permits(s, fit, s.pods[pod].node)
        restore_pod(s, pod)
    return permitted


cdef bint has_room(State* s, int32_t index) noexcept nogil:
    cdef Pod* pod = &s.pods[index]
    cdef Request* request = &s.requests[pod.request]
    cdef int32_t i
    for i in range(request.first, request.first + request.count + request.shared):
        if s.free[s.needs[i].index * s.stride + pod.node] < 0:
            return False
    if not (has_cards_to_itself(s, pod) and cards_still_suit(s, pod)):
        return False
    if not (has_devices_to_itself(s, pod) and has_its_devices(s, pod)):
        return False
    return avoids_others(s, index) and overdrawn(s, pod.charge) < 0


cdef bint can_be_bound_in_order(State* s, int32_t state) noexcept nogil:
    """Whether affinity and spread hold for the gang's pods in a state, going only by pods that are bound."""
    cdef int32_t placing = s.turn.placing, pod, found
    cdef int64_t steps = s.header.search_limit + 4 * s.parts[s.turn.root].have
    if not s.gangs[s.turn.gang].traits & ORDER_MATTERS:
        return True
    for pod in range(s.parts[s.turn.root].first_pod, s.parts[s.turn.root].end_pod):
        if s.pods[pod].state == state:
            remove_pod(s, pod)
    s.scratch.memo_salt = mix(s.scratch.memo_salt + 1, 1)
    s.turn.placing = state
    found = restore_in_order(s, &steps, True)
    s.turn.placing = placing
    return found == HAS_ORDER


cdef bint keeps_slices(State* s, int32_t leaf, int32_t size, int32_t level) noexcept nogil:
    """Whether each run of so many nominated pods lies in one domain of a level."""
    cdef int32_t pod, domain, home = -1, seen = 0
    for pod in range(s.parts[leaf].first_pod, s.parts[leaf].end_pod):
        if s.pods[pod].state == NOMINATED:
            domain = above(s.turn.tree, leaf_of(s.turn.tree, s.pods[pod].node), level)
            if seen % size and domain != home:
                return False
            home = domain
            seen += 1
    return True


cdef bint has_nominees(State* s, int32_t part) noexcept nogil:
    cdef int32_t pod
    for pod in range(s.parts[part].first_pod, s.parts[part].end_pod):
        if s.pods[pod].state == NOMINATED:
            return True
    return False


cdef bint keeps_levels(State* s) noexcept nogil:
    """Nodes may have moved to other domains since the gang was nominated."""
    cdef int32_t part, i
    cdef Fit* fit
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        fit = fit_of(s, part)
        if fit.required and has_nominees(s, part):
            if depth_of(s.turn.tree, home_of(s, part)) < level_of(s, fit.required):
                return False
        for i in range(fit.slices):
            if not keeps_slices(s, part, fit.slice_size[i], level_of(s, fit.slice_level[i])):
                return False
    return True


cdef bint room_is_ready(State* s) noexcept nogil:
    """Whether the current gang's nominated pods could all be bound where they are, under every hard rule."""
    cdef Part* root = &s.parts[s.turn.root]
    cdef int32_t pod
    for pod in range(root.first_pod, root.end_pod):
        if s.pods[pod].state == NOMINATED and not has_room(s, pod):
            return False
    if not (is_satisfied(s, s.turn.root) and on_allowed_nodes(s, NOMINATED) and keeps_levels(s)):
        return False
    return can_be_bound_in_order(s, NOMINATED)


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
    if s.gangs[s.turn.gang].traits & ORDER_MATTERS:
        remove_leavers(s, EVERY_LEAVER)  # it must not rest on them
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
