"""The calls that the engine makes into the kernels. It has validated everything that they read."""

from libc.math cimport INFINITY, NAN, isinf
from libc.stdint cimport int32_t
from libc.string cimport memcpy

import numpy as np

from .cards cimport cards_wanted, count_bits, has_cards_to_itself
from .cycle cimport Report, begin_cycle, continue_cycle, end_cycle, seconds
from .ledger cimport invalidate_all, note_change, remove_pod, restore_pod, set_pod
from .quota cimport share_of
from .records cimport BOUND, LEAVING, NOMINATED, PINNED, REMOVED, UNUSED, WAITING, Binding, Eviction, Outcome, Part, Pod
from .state cimport Scorer, State
from .unschedulable cimport note_freed
from .views cimport drop_views, pods_on_node
from .workspace cimport Workspace, address

from .records import BINDING_DTYPE, EVICTION_DTYPE

# How long a cycle runs before it asks whether it has been interrupted.
cdef double PAUSE_EVERY = 0.05


cdef object copy_out(void* start, Py_ssize_t size, Py_ssize_t item_size, dtype):
    return np.frombuffer((<char*>start)[:size * item_size], dtype)


cdef inline bint upsets_guesses(State* s, Pod* pod) noexcept:
    """Where whole GPUs are all alike, one guess is as good as another until two pods have the same card."""
    if pod.state != BOUND or not s.requests[pod.request].thousandths:
        return False
    return s.node_cards[pod.node].shared or s.node_cards[pod.node].linked or not has_cards_to_itself(s, pod)


cdef guess_cards(State* s, int32_t node):
    """Seat the running pods whose cards are not known afresh, largest first, so that their order does not show."""
    cdef int32_t index = s.first_pod[node]
    cdef Pod* pod
    guessed = []
    while index >= 0:
        pod = &s.pods[index]
        if pod.state >= NOMINATED:
            return  # the promise rests on the present guesses
        if pod.state == BOUND and s.requests[pod.request].thousandths and not pod.flags & PINNED:
            guessed.append((s.requests[pod.request].gpus, s.requests[pod.request].thousandths, pod.priority, index))
        index = pod.next
    guessed.sort(reverse=True)
    for _, _, _, index in guessed:
        remove_pod(s, index)
        s.pods[index].cards = 0
    for _, _, _, index in guessed:
        restore_pod(s, index)
    if guessed:
        note_freed(s, node)


cdef class Kernel(Workspace):
    def hold(self, const int32_t[::1] pods, const int32_t[::1] nodes, const int32_t[::1] states):
        """Put waiting pods on nodes."""
        cdef State* s = &self.s
        cdef Py_ssize_t i
        cdef int32_t known
        cdef Pod* pod
        for i in range(pods.shape[0]):
            pod = &s.pods[pods[i]]
            if pod.cards and not pod.flags & PINNED and count_bits(pod.cards) != cards_wanted(s, pod.request):
                pod.cards = 0
        # Those whose cards are known go first, so that the others' guesses avoid them.
        for known in range(1, -1, -1):
            for i in range(pods.shape[0]):
                if s.pods[pods[i]].state == WAITING and (s.pods[pods[i]].cards != 0) == known:
                    set_pod(s, pods[i], nodes[i], states[i])
                    s.header.lowest_priority = min(s.header.lowest_priority, s.pods[pods[i]].priority)
        for node in {nodes[i] for i in range(pods.shape[0]) if upsets_guesses(s, &s.pods[pods[i]])}:
            guess_cards(s, node)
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

    def stamp(self, bytes gang, bytes parts, bytes pods, int32_t index, int32_t first_part, int32_t first_pod,
              double created, double started, double run_time):
        """Write copies of another gang's records, or of a lone pod's if there is no gang, at new places."""
        cdef State* s = &self.s
        cdef int32_t part_shift = 0, pod_shift, at
        cdef Part* part
        memcpy(&s.pods[first_pod], <char*>pods, len(pods))
        if gang:
            memcpy(&s.gangs[index], <char*>gang, len(gang))
            memcpy(&s.parts[first_part], <char*>parts, len(parts))
            part_shift, pod_shift = first_part - s.gangs[index].root, first_pod - s.parts[first_part].first_pod
            s.gangs[index].root, s.gangs[index].created, s.gangs[index].run_time = first_part, created, run_time
            s.gangs[index].waiting_since = NAN if isinf(created) else created
            for at in range(first_part, first_part + len(parts) // sizeof(Part)):
                part = &s.parts[at]
                part.parent += part_shift if at != first_part else 0
                part.end += part_shift
                part.first_pod += pod_shift
                part.end_pod += pod_shift
                part.cursor += pod_shift
        for at in range(first_pod, first_pod + len(pods) // sizeof(Pod)):
            s.pods[at].gang, s.pods[at].started, s.pods[at].run_time = index, started, run_time
            s.pods[at].part += part_shift

    def vacate(self, const int32_t[::1] nodes):
        """Take every pod off some nodes, whose cards are about to change. Returns the pods, for `reseat`."""
        cdef State* s = &self.s
        pods = []
        for node in nodes:
            while s.first_pod[node] >= 0:
                pods.append(s.first_pod[node])
                remove_pod(s, s.first_pod[node])
        return pods

    def reseat(self, pods):
        """Put removed pods back. Those that had their cards keep them, and go first."""
        cdef State* s = &self.s
        cdef Pod* pod
        cdef int32_t index
        for index in pods:
            pod = &s.pods[index]
            if count_bits(pod.cards) < cards_wanted(s, pod.request) and not pod.flags & PINNED:
                pod.cards = 0
            elif pod.cards:
                restore_pod(s, index)
        for index in pods:
            if s.pods[index].state == REMOVED:
                restore_pod(s, index)
        for node in {s.pods[index].node for index in pods}:
            guess_cards(s, node)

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
        cdef Pod* pod
        for i in range(len(pods)):
            pod = &self.s.pods[indexes[i]]
            binding[i] = Binding(pod.cards, pod.node, pod.gang, pod.flags)
            if count_bits(pod.cards) < self.s.requests[pod.request].gpus:
                binding[i].cards = 0
        return found[:len(pods)]

    def room(self, int32_t request, bint emptied):
        """How many pods of a request each node holds, going by its resources and cards alone."""
        cdef State* s = &self.s
        counts = np.empty(s.nodes, np.int32)
        cdef int32_t[::1] found = counts
        cdef int32_t node
        for node in range(s.nodes):
            found[node] = pods_on_node(s, s.allocatable if emptied else s.free, request, node, 1 << 30)
        return counts

    def add_waits(self, gangs, totals, double duration):
        """Add a time to the total of its reason, for each of the gangs that a cycle left with no pod."""
        cdef double* by_reason = <double*>address(totals)
        cdef int32_t* indexes = <int32_t*>address(gangs)
        cdef int32_t reason = 0, run = 0
        cdef Outcome* outcome
        cdef Py_ssize_t i
        for i in range(len(gangs)):
            outcome = &self.s.outcomes[indexes[i]]
            if outcome.reason != reason:
                by_reason[reason] += run * duration
                reason, run = outcome.reason, 0
            run += outcome.highest < 0
        by_reason[reason] += run * duration

    def share(self, int32_t queue):
        return share_of(&self.s, queue)

    def nodes_changed(self):
        """Masks or allocatable amounts have changed, so nothing that was counted or refused still holds."""
        drop_views(&self.s, -1)
        invalidate_all(&self.s)

    def wake_all(self):
        invalidate_all(&self.s)

    def tried(self):
        """The gangs whose outcomes the last cycle wrote."""
        return copy_out(self.s.order.tried, self.s.order.tried_count, 4, np.int32)

    def cycle(self, waiting, int32_t pods, int32_t queues, double budget=INFINITY, interrupted=bool):
        """Give each waiting gang its turn. Returns the gangs, bindings, nominations and evictions of the plan.

        It ends early after `budget` seconds, or once `interrupted()` is true.
        """
        cdef State* s = &self.s
        cdef double deadline = seconds() + budget
        cdef Report report = Report(
            <int32_t*>self.scratch("listed", 2 * len(waiting), 4),
            <int32_t*>self.scratch("bindings", pods + pods // 2, 4),
            <int32_t*>self.scratch("nominations", pods + pods // 2, 4),
            0, 0, 0,
        )
        s.order.waiting, s.order.waiting_count = <int32_t*>address(waiting), len(waiting)
        s.pod_count, s.queue_count = pods, queues
        with nogil:
            begin_cycle(s, &report)
            while continue_cycle(s, min(deadline, seconds() + PAUSE_EVERY)) and seconds() < deadline:
                with gil:
                    if interrupted():
                        break
            end_cycle(s, &report)
        return (
            copy_out(report.gangs, report.gang_count, 4, np.int32),
            copy_out(report.bindings, report.binding_count, 4, np.int32),
            copy_out(report.nominations, report.nomination_count, 4, np.int32),
            copy_out(s.preemption.evictions, s.preemption.eviction_count, sizeof(Eviction), EVICTION_DTYPE),
        )
