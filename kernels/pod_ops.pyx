"""The engine's operations on pod records."""

from libc.math cimport NAN, isinf
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from .cards cimport cards_wanted, count_bits, has_cards_to_itself
from .ledger cimport note_change, remove_pod, restore_pod, set_pod
from .records cimport BOUND, LEAVING, NOMINATED, PINNED, UNUSED, WAITING, Part, Pod
from .unschedulable cimport note_freed
from .workspace cimport Workspace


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


def hold(Workspace kernel, const int32_t[::1] pods, const int32_t[::1] nodes, const int32_t[::1] states):
    """Put waiting pods on nodes."""
    cdef State* s = kernel.state()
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


def drop(Workspace kernel, int32_t first, int32_t end):
    """Take a range of pods off their nodes and out of use."""
    cdef State* s = kernel.state()
    cdef int32_t pod
    for pod in range(first, end):
        if s.pods[pod].state >= LEAVING:
            note_freed(s, s.pods[pod].node)
        set_pod(s, pod, -1, UNUSED)


def stamp(Workspace kernel, bytes gang, bytes parts, bytes pods, int32_t index, int32_t first_part,
          int32_t first_pod, double created, double started, double run_time):
    """Write copies of another gang's records, or of a lone pod's if there is no gang, at new places."""
    cdef State* s = kernel.state()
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
