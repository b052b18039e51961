"""Reads back from a gang's records what cycles have decided about it."""

from ...kernels import records
from ..storage.arrays import Arrays, field_positions
from ..storage.store import id_of
from .assumptions import Carried, Hold, Past
from .info import Loaded

_STATE, _NODE, _STARTED, _PREEMPTOR, _FLAGS, _CARDS = field_positions(
    records.POD_DTYPE, "state", "node", "started", "preemptor", "flags", "cards"
)
_OPTION, _WAITING, _SHORT, _EXPECTED = field_positions(
    records.GANG_DTYPE, "option", "waiting_since", "short_since", "expected_start"
)


def remember(arrays: Arrays, loaded: Loaded, carried: Carried) -> None:
    past, holds_room = Past(), False
    found = iter(arrays.pods.rows[loaded.first_pod : loaded.first_pod + loaded.pod_count].tolist())
    for pod_set, member in loaded.members:
        pod = member.pod
        for rank, record in zip(member.ranks, found, strict=False):
            state = record[_STATE]
            if state < records.LEAVING:
                continue
            node, holds_room = arrays.node_names[record[_NODE]], True
            if pod and record[_CARDS]:
                is_known = state > records.BOUND or bool(record[_FLAGS] & records.PINNED)
                carried.seats[id_of(pod)] = (pod.uid, node, record[_CARDS], is_known)
            if state == records.BOUND:
                continue
            unannounced = bool(record[_FLAGS] & records.UNANNOUNCED)
            uid, preemptor = pod.uid if pod else None, record[_PREEMPTOR]
            hold = Hold(node, state, member.shape, uid, record[_STARTED], preemptor, unannounced, record[_CARDS])
            if pod is None:
                past.placeholders[pod_set, rank] = hold
            elif state != records.LEAVING or pod.state == "active" or preemptor >= 0:
                carried.pods[id_of(pod)] = hold
    if summary := loaded.summary:
        gang = arrays.gangs.rows.item(loaded.index)
        past.index, past.expected_start = loaded.index, gang[_EXPECTED]
        past.uid, past.succeeded = summary.row.uid, loaded.succeeded * holds_room
        past.waiting_since, past.short_since = gang[_WAITING], gang[_SHORT]
        if holds_room and summary.admission.groups:
            picked = zip(summary.pod_sets, summary.options.options[gang[_OPTION]].picked, strict=True)
            past.flavors = loaded.flavors | {
                name: tuple(each.reference for each in offers if each) for name, offers in picked
            }
        carried.gangs[loaded.id] = past
