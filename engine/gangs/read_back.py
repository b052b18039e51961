"""Reads back from a gang's records what cycles have decided about it."""

from ...kernels import records
from ..storage.arrays import Arrays
from ..storage.store import id_of
from .assumptions import AssumedPod, Assumptions, GangState, PodCards
from .info import GangInfo

_FIELDS = ("state", "node", "started", "preemptor", "flags")


def remember(arrays: Arrays, info: GangInfo, assumptions: Assumptions) -> None:
    """Add what is assumed of one gang. Doing that twice does no harm."""
    previous = GangState()
    rows = arrays.pods.rows[info.first_pod : info.first_pod + info.pod_count]
    holds_room = bool((rows["state"] >= records.LEAVING).any())
    held = arrays.pods.devices_of(slice(info.first_pod, info.first_pod + info.pod_count)) if holds_room else []
    found = zip(*(rows[name].tolist() for name in _FIELDS), held, strict=True) if holds_room else iter(())
    for pod_set, member in info.members if holds_room else ():
        pod = member.pod
        for rank, (state, slot, started, preemptor, flags, cards) in zip(member.ranks, found, strict=False):
            if state < records.LEAVING:
                continue
            node = arrays.node_names[slot]
            if pod and cards:
                is_known = state > records.BOUND or bool(flags & records.PINNED)
                assumptions.cards[id_of(pod)] = PodCards(pod.uid, node, cards, is_known)
            if state == records.BOUND:
                continue
            assumed = AssumedPod(
                node=node,
                state=state,
                shape=member.shape,
                uid=pod.uid if pod else None,
                started=started,
                preemptor=preemptor,
                unannounced=bool(flags & records.UNANNOUNCED),
                cards=cards,
            )
            if pod is None:
                previous.placeholders[pod_set, rank] = assumed
            elif state != records.LEAVING or pod.state == "active" or preemptor >= 0:
                assumptions.pods[id_of(pod)] = assumed
    if gang_status := info.gang_status:
        gang = arrays.gangs.rows[info.index]
        previous.index, previous.expected_start = info.index, float(gang["expected_start"])
        previous.uid, previous.succeeded = gang_status.row.uid, info.succeeded * holds_room
        previous.waiting_since, previous.short_since = float(gang["waiting_since"]), float(gang["short_since"])
        previous.is_revoked = bool(gang["traits"] & records.REVOKED)
        previous.evicted_by, previous.priority = int(gang["evicted_by"]), int(gang["priority"])
        previous.never_fits = bool(arrays.outcomes["never"][info.index])
        previous.flavors = info.flavors if holds_room else {}
        if holds_room and gang_status.admission.groups and (gang["touched_in"] or gang["promised"]):
            picked = zip(gang_status.pod_sets, gang_status.options.options[gang["option"]].picked, strict=True)
            previous.flavors = info.flavors | {
                name: tuple(each.reference for each in offers if each) for name, offers in picked
            }
        assumptions.gangs[info.id] = previous
