"""The engine's operations on the quota tree. Queues are given with parents before their children."""

from libc.stdint cimport int32_t, int64_t

import numpy as np

from .held_quota cimport charge_held
from .records cimport COLUMN_BITS, QuotaNode
from .state cimport State
from .tree cimport Range
from .workspace cimport Workspace

# Sums of a few of these still fit 64 bits.
cdef int64_t NO_LIMIT = 1LL << 60
UNLIMITED = NO_LIMIT


cdef inline Range listed(State* s, int32_t queue) noexcept:
    """Where `lists` holds a queue's quota nodes."""
    cdef int32_t first = s.queues[queue].quota_nodes + 1
    return Range(first, first + s.lists[first - 1])


def add_up(Workspace kernel, const int32_t[::1] queues, const int64_t[:] nominal, const int64_t[:] lending_limit):
    """Work out each quota node's quota, the part that it keeps to itself, and the use that it sees below it."""
    cdef State* s = kernel.state()
    cdef int32_t index, place, at
    cdef QuotaNode* node
    cdef QuotaNode* parent
    cdef Range span
    for index in range(kernel.arrays.quota_nodes.size):
        node = &s.quota_nodes[index]
        node.quota, node.local_quota, node.used = nominal[index], 0, node.own
    for place in range(queues.shape[0] - 1, -1, -1):
        span = listed(s, queues[place])
        for at in range(span.first, span.end):
            node = &s.quota_nodes[s.lists[at]]
            node.local_quota = max(0, node.quota - lending_limit[s.lists[at]])
            node.deserved, node.guarantee, node.baseline, node.scale = -1, 0, 0, 0
            if node.parent >= 0:
                parent = &s.quota_nodes[node.parent]
                parent.quota = min(NO_LIMIT, parent.quota + node.quota - node.local_quota)
                parent.used += max(0, node.used - node.local_quota)


def weigh(Workspace kernel, const int32_t[::1] queues, const double[::1] weights):
    """A lending queue's share is what it borrows, over what its parent could lend of that resource, over its weight."""
    cdef State* s = kernel.state()
    cdef int64_t[::1] most = np.zeros(kernel.arrays.quota_nodes.size, np.int64)
    cdef double[::1] lendable = np.zeros(s.resources)
    cdef int32_t place, parent, at, index
    cdef QuotaNode* node
    cdef Range span
    for place in range(queues.shape[0]):
        parent = s.queues[queues[place]].parent
        lendable[:] = 0
        span = listed(s, parent) if parent >= 0 else Range(0, 0)
        for at in range(span.first, span.end):
            lendable[s.quota_nodes[s.lists[at]].resource] += most[s.lists[at]]
        span = listed(s, queues[place])
        for at in range(span.first, span.end):
            index = s.lists[at]
            node = &s.quota_nodes[index]
            most[index] = node.deserved = node.baseline = node.quota
            if node.parent >= 0:
                most[index] = min(node.local_quota + most[node.parent], node.quota + node.borrow)
                node.scale = 1 / max(1.0, lendable[node.resource]) / (weights[place] or 1e-100)


def hold(Workspace kernel, int32_t index, int64_t sign):
    """Charge (1) or refund (-1) the quota that a gang has from another controller, while none of its pods has room."""
    cdef State* s = kernel.state()
    cdef int32_t i, bit
    charge_held(s, index, sign)
    for i in range(s.gangs[index].first_held, s.gangs[index].first_held + s.gangs[index].held):
        bit = s.quota_nodes[s.needs[i].index].column % COLUMN_BITS
        s.header.pending_events |= 1U << (bit + COLUMN_BITS if sign > 0 else bit)
