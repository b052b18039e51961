"""Operations for questions about the cluster, which a cycle does not use."""

from libc.stdint cimport int32_t

import numpy as np

from .quota cimport share_of
from .state cimport State
from .views cimport pods_on_node
from .workspace cimport Workspace


def room(Workspace kernel, int32_t request, bint emptied):
    """How many pods of a request each node holds, going by its resources and cards alone."""
    cdef State* s = kernel.state()
    counts = np.empty(s.nodes, np.int32)
    cdef int32_t[::1] found = counts
    cdef int32_t node
    for node in range(s.nodes):
        found[node] = pods_on_node(s, s.allocatable if emptied else s.free, request, node, 1 << 30)
    return counts


def share(Workspace kernel, int32_t queue):
    return share_of(kernel.state(), queue)
