"""Reads back from a gang's records what cycles have decided about it."""

from ...kernels import records
from ..storage.arrays import Arrays, field_positions
from ..storage.store import id_of
from .assumptions import AssumedPod, Assumptions, GangState
from .info import GangInfo

_STATE, _NODE, _STARTED, _PREEMPTOR, _FLAGS, _CARDS = field_positions(
    records.POD_DTYPE, "state", "node", "started", "preemptor", "flags", "cards"
)
_OPTION, _WAITING, _SHORT, _EXPECTED = field_positions(
    records.GANG_DTYPE, "option", "waiting_since", "short_since", "expected_start"
)


def remember(arrays: Arrays, info: GangInfo, assumptions: Assumptions) -> None:
    previous, holds_room = GangState(), False
    found = iter(arrays.pods.rows[info.first_pod : info.first_pod + info.pod_count].tolist())
    for pod_set, member in info.members:
        pod = member.pod
        for rank, record in zip(member.ranks, found, strict=False):
            state = record[_STATE]
            if state < records.LEAVING:
                continue
            node, holds_room = arrays.node_names[record[_NODE]], True
            if pod and record[_CARDS]:
                is_known = state > records.BOUND or bool(record[_FLAGS] & records.PINNED)
                assumptions.seats[id_of(pod)] = (pod.uid, node, record[_CARDS], is_known)
            if state == records.BOUND:
                continue
            unannounced = bool(record[_FLAGS] & records.UNANNOUNCED)
            uid, preemptor = pod.uid if pod else None, record[_PREEMPTOR]
            assumed = AssumedPod(
                node, state, member.shape, uid, record[_STARTED], preemptor, unannounced, record[_CARDS]
            )
            if pod is None:
                previous.placeholders[pod_set, rank] = assumed
            elif state != records.LEAVING or pod.state == "active" or preemptor >= 0:
                assumptions.pods[id_of(pod)] = assumed
    if gang_status := info.gang_status:
        gang = arrays.gangs.rows.item(info.index)
        previous.index, previous.expected_start = info.index, gang[_EXPECTED]
        previous.uid, previous.succeeded = gang_status.row.uid, info.succeeded * holds_room
        previous.waiting_since, previous.short_since = gang[_WAITING], gang[_SHORT]
        if holds_room and gang_status.admission.groups:
            picked = zip(gang_status.pod_sets, gang_status.options.options[gang[_OPTION]].picked, strict=True)
            previous.flavors = info.flavors | {
                name: tuple(each.reference for each in offers if each) for name, offers in picked
            }
        assumptions.gangs[info.id] = previous
