"""The calls that the engine makes into the kernels. It has validated everything that they read."""

from libc.stdint cimport int32_t

import numpy as np

from .cycle cimport Report, run_cycle
from .ledger cimport note_change, note_upheaval, set_pod
from .quota cimport share_of
from .records cimport LEAVING, UNUSED, Eviction
from .refusals cimport note_freed
from .state cimport State
from .views cimport drop_views
from .workspace cimport Workspace, address

from .records import EVICTION_DTYPE


cdef object copy_out(void* start, Py_ssize_t size, Py_ssize_t item_size, dtype):
    return np.frombuffer((<char*>start)[:size * item_size], dtype)


cdef class Kernel(Workspace):
    def hold(self, const int32_t[::1] pods, const int32_t[::1] nodes, const int32_t[::1] states):
        """Put waiting pods on nodes."""
        cdef State* s = &self.s
        cdef Py_ssize_t i
        for i in range(pods.shape[0]):
            set_pod(s, pods[i], nodes[i], states[i])
            s.header.lowest_priority = min(s.header.lowest_priority, s.pods[pods[i]].priority)
        note_change(s)

    def drop(self, int32_t first, int32_t end, int32_t masks):
        """Take a range of pods off their nodes and out of use."""
        cdef State* s = &self.s
        cdef int32_t pod
        s.mask_count = masks
        for pod in range(first, end):
            if s.pods[pod].state >= LEAVING:
                note_freed(s, s.pods[pod].node)
            set_pod(s, pod, -1, UNUSED)

    def share(self, int32_t queue):
        return share_of(&self.s, queue)

    def nodes_changed(self):
        """Masks or allocatable amounts have changed, so nothing that was counted or refused still holds."""
        drop_views(&self.s, -1)
        note_upheaval(&self.s)

    def wake_all(self):
        note_upheaval(&self.s)

    def cycle(self, waiting, int32_t pods, int32_t queues):
        """Give each waiting gang its turn. Returns the gangs, bindings, nominations and evictions of the plan."""
        cdef State* s = &self.s
        cdef Report report = Report(
            <int32_t*>self.scratch("listed", 2 * len(waiting), 4),
            <int32_t*>self.scratch("bindings", pods + pods // 2, 4),
            <int32_t*>self.scratch("nominations", pods + pods // 2, 4),
            0, 0, 0,
        )
        s.waiting, s.waiting_count = <int32_t*>address(waiting), len(waiting)
        s.pod_count, s.queue_count = pods, queues
        with nogil:
            run_cycle(s, &report)
        return (
            copy_out(report.gangs, report.gang_count, 4, np.int32),
            copy_out(report.bindings, report.binding_count, 4, np.int32),
            copy_out(report.nominations, report.nomination_count, 4, np.int32),
            copy_out(s.evictions, s.eviction_count, sizeof(Eviction), EVICTION_DTYPE),
        )
