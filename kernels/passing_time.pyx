"""Ends the pods of a fork as their run times pass. A cycle uses none of this."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t

import numpy as np

from .held_quota cimport holds_quota, pause_held
from .ledger cimport invalidate_all, set_pod
from .records cimport ASSUMED, LEAVING, UNUSED, WAITING, Part, Pod
from .state cimport State
from .unschedulable cimport note_pod_gone
from .workspace cimport Workspace


cdef inline double end_of(State* s, Pod* pod, double began, double assumed) noexcept nogil:
    cdef double run_time = pod.run_time
    if pod.state == LEAVING:
        return began
    if run_time == INFINITY and s.requests[pod.request].thousandths:
        run_time = assumed
    return (began if isnan(pod.started) else pod.started) + run_time


cdef void end_pod(State* s, int32_t index) noexcept nogil:
    cdef int32_t gang = s.pods[index].gang
    cdef bint was_member = s.pods[index].state > WAITING
    if was_member:
        note_pod_gone(s, index)
    set_pod(s, index, -1, UNUSED)
    if was_member and holds_quota(s, gang) and not s.parts[s.gangs[gang].root].have:
        pause_held(s, gang, 1)
        invalidate_all(s)


def end_gang(Workspace kernel, int32_t gang):
    """Ends all its pods, also those that wait."""
    cdef State* s = kernel.state()
    cdef Part* root = &s.parts[s.gangs[gang].root]
    cdef int32_t index
    for index in range(root.first_pod, root.end_pod):
        if s.pods[index].state != UNUSED:
            end_pod(s, index)
    s.gangs[gang].promised = 0


def end_pods(Workspace kernel, double now, double began, double assumed):
    """Returns the pods that have ended by now, their nodes, and when the next one ends.

    A pod whose start is unknown has started when the forecast `began`. One with GPUs and no run time has `assumed`.
    """
    cdef State* s = kernel.state()
    cdef double end, following = INFINITY
    cdef int32_t index
    cdef Pod* pod
    pods, nodes = [], []
    for index in range(s.pod_count):
        pod = &s.pods[index]
        if not LEAVING <= pod.state <= ASSUMED:
            continue
        end = end_of(s, pod, began, assumed)
        if end > now:
            following = min(following, end)
            continue
        pods.append(index)
        nodes.append(pod.node)
        end_pod(s, index)
    return np.array(pods, np.int32), np.array(nodes, np.int32), following
