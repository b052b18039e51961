"""Questions about the cluster, and the changes that a what-if may make to a fork's records. A cycle uses none."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

from .counting cimport pods_on_node
from .ledger cimport forget_index, invalidate_all, remove_pod, set_pod
from .quota cimport share_of
from .records cimport BOUND, LEAVING, MAY_PREEMPT, PODS, PROTECTED, UNUSED, Gang, Part, Pod
from .state cimport State
from .views cimport drop_views
from .workspace cimport Workspace

# More pod slots than any node has.
cdef int64_t ALL_SLOTS = 1LL << 53


def room(Workspace kernel, int32_t request, bint emptied, int32_t mask=-1):
    """How many pods of a request each node holds, going by its resources and cards alone, and by a mask if given."""
    cdef State* s = kernel.state()
    counts = np.zeros(s.nodes, np.int32)
    cdef int32_t[::1] found = counts
    cdef int32_t node
    for node in range(s.nodes):
        if mask < 0 or s.masks[mask * s.stride + node]:
            found[node] = pods_on_node(s, s.allocatable if emptied else s.free, request, node, 1 << 30)
    return counts


def share(Workspace kernel, int32_t queue):
    return share_of(kernel.state(), queue)


cdef void forget_counts(State* s) noexcept:
    drop_views(s, -1)
    invalidate_all(s)


def override_priorities(Workspace kernel, int32_t gang, const int32_t[::1] priorities):
    """Let a gang evict exactly the pods that are given a priority of 0 or more, whatever their queue or age."""
    cdef State* s = kernel.state()
    cdef int32_t index, top = 1
    if priorities.shape[0] != s.pod_count:
        raise ValueError("each pod record needs a priority")
    for index in range(s.pod_count):
        top = max(top, priorities[index] + 1)
    s.gangs[gang].priority = s.gangs[gang].own_priority = top
    s.gangs[gang].queue = -1
    s.gangs[gang].traits |= MAY_PREEMPT
    for index in range(s.pod_count):
        s.pods[index].priority = s.pods[index].own_priority = priorities[index] if priorities[index] >= 0 else top
    s.header.lowest_priority = 0
    s.header.minimum_run_time = 0
    forget_index(s)
    forget_counts(s)


def keep_leavers(Workspace kernel):
    """Pods that are leaving stay after all, outside their gangs, so that no gang counts on their room."""
    cdef State* s = kernel.state()
    cdef int32_t index, node
    cdef Pod* pod
    for index in range(s.pod_count):
        pod = &s.pods[index]
        if pod.state == LEAVING:
            node = pod.node
            remove_pod(s, index)
            pod.gang = pod.part = pod.preemptor = -1
            set_pod(s, index, node, BOUND)
    forget_counts(s)


def remove_protections(Workspace kernel):
    """No pod is protected from eviction any more, by a mark or by a disruption budget."""
    cdef State* s = kernel.state()
    cdef int32_t index
    for index in range(s.pod_count):
        s.pods[index].flags &= ~PROTECTED
        s.pods[index].budgets = -1
    forget_counts(s)


def drop_pods(Workspace kernel, const int32_t[::1] pods):
    """The pods vanish without replacements, until their gang is next loaded."""
    cdef State* s = kernel.state()
    cdef Py_ssize_t i
    for i in range(pods.shape[0]):
        set_pod(s, pods[i], -1, UNUSED)
    forget_counts(s)


def withdraw(Workspace kernel, int32_t gang):
    """The gang's pods vanish, and with them its nomination or reservation."""
    cdef State* s = kernel.state()
    cdef Part* root = &s.parts[s.gangs[gang].root]
    drop_pods(kernel, np.arange(root.first_pod, root.end_pod, dtype=np.int32))
    s.gangs[gang].promised = 0


def ignore_usage(Workspace kernel):
    """Pods stay, for the sake of rules between them, but take no room."""
    cdef State* s = kernel.state()
    memcpy(s.free, s.allocatable, s.resources * s.stride * sizeof(int64_t))
    forget_counts(s)


cdef void add_slots(State* s, const uint8_t[::1] nodes, int64_t slots) noexcept:
    cdef int32_t node
    for node in range(min(s.nodes, nodes.shape[0])):
        if nodes[node]:
            s.free[PODS * s.stride + node] += slots
    forget_counts(s)


def close_nodes(Workspace kernel, const uint8_t[::1] nodes):
    """The marked nodes take no more pods, until `reopen_nodes`."""
    add_slots(kernel.state(), nodes, -ALL_SLOTS)


def reopen_nodes(Workspace kernel, const uint8_t[::1] nodes):
    add_slots(kernel.state(), nodes, ALL_SLOTS)


def keep_option(Workspace kernel, int32_t index, int32_t option):
    """Leave a gang only one of its choices of flavors."""
    cdef Gang* gang = &kernel.state().gangs[index]
    gang.first_option += option
    gang.options, gang.option = 1, 0


def restore_options(Workspace kernel, int32_t index, int32_t first, int32_t count):
    """Undo `keep_option`, but let the pods that were placed meanwhile keep their flavors."""
    cdef Gang* gang = &kernel.state().gangs[index]
    gang.option += gang.first_option - first
    gang.first_option, gang.options = first, count


def relax_policy(Workspace kernel, bint preemption):
    """No queue is strict, and nothing is reserved or released. Returns the old settings, for `restore_policy`."""
    cdef State* s = kernel.state()
    strict = [queue for queue in range(s.queue_count) if s.queues[queue].strict]
    settings = s.header.repair_timeout, s.header.preemption, s.header.reservations, strict
    s.header.repair_timeout = INFINITY
    s.header.preemption = preemption
    s.header.reservations = False
    for queue in strict:
        s.queues[queue].strict = False
    return settings


def restore_policy(Workspace kernel, settings):
    cdef State* s = kernel.state()
    s.header.repair_timeout, s.header.preemption, s.header.reservations, strict = settings
    for queue in strict:
        s.queues[queue].strict = True


def start_over(Workspace kernel, double now):
    """Set the time, and have the next cycle try every gang, whatever was found before."""
    cdef State* s = kernel.state()
    s.header.now = now
    forget_counts(s)
