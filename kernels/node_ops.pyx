"""The engine's operations on nodes that change."""

from libc.stdint cimport int32_t

from .cards cimport cards_wanted, count_bits
from .ledger cimport invalidate_all, remove_pod, restore_pod
from .pod_ops cimport guess_cards
from .records cimport PINNED, REMOVED, Pod
from .state cimport State
from .views cimport drop_views
from .workspace cimport Workspace


def vacate(Workspace kernel, const int32_t[::1] nodes):
    """Take every pod off some nodes, whose cards are about to change. Returns the pods, for `reseat`."""
    cdef State* s = kernel.state()
    pods = []
    for node in nodes:
        while s.first_pod[node] >= 0:
            pods.append(s.first_pod[node])
            remove_pod(s, s.first_pod[node])
    return pods


def reseat(Workspace kernel, pods):
    """Put removed pods back. Those that had their cards keep them, and go first."""
    cdef State* s = kernel.state()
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


def nodes_changed(Workspace kernel):
    """Masks or allocatable amounts have changed, so nothing that was counted or refused still holds."""
    drop_views(kernel.state(), -1)
    invalidate_all(kernel.state())
