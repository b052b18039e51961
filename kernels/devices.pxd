from libc.stdint cimport int32_t, int64_t

from .allocator cimport Inventory
from .bits cimport count_bits
from .cards cimport demand_of, has_claims
from .device_state cimport Holding
from .records cimport Pod, Request
from .state cimport State

cdef int32_t pods_on_hardware(State* s, int32_t request, int32_t node, bint emptied, int32_t limit) noexcept nogil
cdef void choose_devices(State* s, Pod* pod) noexcept nogil
cdef int64_t use_devices(State* s, Pod* pod, int32_t sign) noexcept nogil
cdef int64_t recount_held(State* s, int32_t node, Pod* leaving, Pod* arriving) noexcept nogil
cdef bint holds_devices(State* s, Pod* pod) noexcept nogil
cdef bint has_its_devices(State* s, Pod* pod) noexcept nogil
cdef bint has_devices_to_itself(State* s, Pod* pod) noexcept nogil
cdef void clear_devices(State* s, Pod* pod) noexcept nogil


cdef inline Inventory* inventory_of(State* s, int32_t node) noexcept nogil:
    return <Inventory*>&s.devices.words[s.devices.nodes[node].inventory]


cdef inline Holding holding_of(State* s, Pod* pod) noexcept nogil:
    cdef Holding holding = s.devices.holdings[pod - s.pods]
    holding.own.words[0] = pod.cards
    return holding


cdef inline int64_t most_cards_freed(State* s, Pod* pod) noexcept nogil:
    """A bound on the GPUs that become free when a pod goes, beyond the whole ones of its request."""
    cdef Request* request = &s.requests[pod.request]
    if request.ask < 0:
        return 0
    if has_claims(s, request) and demand_of(s, request).affects_cards:
        if inventory_of(s, pod.node).counters:
            return s.width
        return max(0, count_bits(pod.cards | s.devices.holdings[pod - s.pods].shared.words[0]) - request.gpus)
    return s.asks[request.ask].cards if request.thousandths and not request.gpus else 0
