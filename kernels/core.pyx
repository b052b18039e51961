"""Runs cycles, and reads their results. The engine has validated everything that kernels read."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

import numpy as np

from .bits cimport count_bits
from .cycle cimport Report, run_cycle
from .deadline cimport set_deadline
from .diagnose cimport quota_left, tightest_ceiling
from .ledger cimport invalidate_all
from .records cimport Binding, Eviction, Outcome, Pod
from .state cimport Scorer, State
from .workspace cimport Workspace, address

from .records import BINDING_DTYPE, EVICTION_DTYPE


cdef object copy_out(void* start, Py_ssize_t size, Py_ssize_t item_size, dtype):
    return np.frombuffer((<char*>start)[:size * item_size], dtype)


cdef class Kernel(Workspace):
    def use_scorer(self, size_t function, data, card_free, models, versions):
        """The caller keeps the arrays alive, and calls this again after anything but a cycle has changed them."""
        self.s.scoring.function = <Scorer>function
        if function:
            self.s.scoring.data, self.s.scoring.card_free = <double*>address(data), <int32_t*>address(card_free)
            self.s.scoring.models, self.s.scoring.versions = <int32_t*>address(models), <int32_t*>address(versions)

    def describe(self, pods):
        """Where some pods are. Their cards are named only on nodes whose cards are told apart."""
        found = np.empty(len(pods) + 1, BINDING_DTYPE)
        cdef Binding* binding = <Binding*>address(found)
        cdef int32_t* indexes = <int32_t*>address(pods)
        cdef Py_ssize_t i
        cdef State* s = self.state()
        cdef Pod* pod
        for i in range(len(pods)):
            pod = &s.pods[indexes[i]]
            binding[i] = Binding(pod.cards, pod.node, pod.gang, pod.flags)
            if count_bits(pod.cards) < s.requests[pod.request].gpus:
                binding[i].cards = 0
            if s.devices.holdings != NULL:
                binding[i].cards |= s.devices.holdings[indexes[i]].shared.words[0]
        return found[:len(pods)]

    def quota_left(self):
        """For each quota node, what it has left and the quota node whose limit that is."""
        cdef State* s = self.state()
        cdef int32_t index, size = self.arrays.quota_nodes.size
        amounts, ceilings = np.empty(size + 1), np.empty(size + 1, np.int32)
        cdef double* amount = <double*>address(amounts)
        cdef int32_t* ceiling = <int32_t*>address(ceilings)
        for index in range(size):
            amount[index], ceiling[index] = quota_left(s, index), tightest_ceiling(s, index)
        return amounts, ceilings

    def add_waits(self, gangs, totals, double duration):
        """Add a time to the total of its reason, for each of the gangs that a cycle left with no pod."""
        cdef double* by_reason = <double*>address(totals)
        cdef int32_t* indexes = <int32_t*>address(gangs)
        cdef int32_t reason = 0, run = 0
        cdef State* s = self.state()
        cdef Outcome* outcome
        cdef Py_ssize_t i
        for i in range(len(gangs)):
            outcome = &s.outcomes[indexes[i]]
            if outcome.reason != reason:
                by_reason[reason] += run * duration
                reason, run = outcome.reason, 0
            run += outcome.highest < 0
        by_reason[reason] += run * duration

    def wake_all(self):
        invalidate_all(self.state())

    def tried(self):
        """The gangs whose outcomes the last cycle wrote."""
        return copy_out(self.s.order.tried, self.s.order.tried_count, 4, np.int32)

    def cycle(self, waiting, double budget=INFINITY):
        """Give each waiting gang its turn. Returns the gangs, bindings, nominations and evictions of the plan.

        It ends early after `budget` seconds, or once a signal handler raises. A fifth value is that exception, or None.
        """
        cdef State* s = self.state()
        cdef list raised = []
        cdef Report report = Report(
            <int32_t*>self.scratch("listed", 2 * len(waiting), 4),
            <int32_t*>self.scratch("bindings", s.pod_count + s.pod_count // 2, 4),
            <int32_t*>self.scratch("nominations", s.pod_count + s.pod_count // 2, 4),
            0, 0, 0,
        )
        s.order.waiting, s.order.waiting_count = <int32_t*>address(waiting), len(waiting)
        set_deadline(s, budget, <void*>raised)
        with nogil:
            run_cycle(s, &report)
        return (
            copy_out(report.gangs, report.gang_count, 4, np.int32),
            copy_out(report.bindings, report.binding_count, 4, np.int32),
            copy_out(report.nominations, report.nomination_count, 4, np.int32),
            copy_out(s.preemption.evictions, s.preemption.eviction_count, sizeof(Eviction), EVICTION_DTYPE),
            raised[0] if raised else None,
        )
