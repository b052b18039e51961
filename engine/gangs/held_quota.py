"""The quota that another controller has given to a gang, which it holds whether or not its pods run."""

from collections import Counter

from ...kernels import queue_ops
from ...kernels.core import Kernel
from ..queues.quota import Column, QuotaNodes
from ..storage.arrays import Arrays
from ..storage.resources import LARGEST
from .spec import GangSpec


def held_by(spec: GangSpec) -> Counter[Column]:
    amounts: Counter[Column] = Counter()
    for subgroup in spec.objects.subgroups() if spec.admission.lending else ():
        for each in subgroup.row.assignments if subgroup.stands_in else ():
            amounts[each.flavor, each.resource] += each.amount
    return +amounts


def write_held(arrays: Arrays, quota_nodes: QuotaNodes, spec: GangSpec) -> tuple[int, int]:
    """A gang record's `first_held` and `held`."""
    if not (queue := spec.admission.queue) or not (amounts := held_by(spec)):
        return 0, 0
    needs = [
        arrays.needs.record(
            amount=min(amount * quota_nodes.unit(column[1]), LARGEST), index=quota_nodes.quota_node(queue, column)
        )
        for column, amount in amounts.items()
    ]
    return arrays.needs.extend(needs), len(needs)


def release_held(arrays: Arrays, kernel: Kernel, index: int) -> None:
    """Call this once the gang's pods are dropped."""
    gang = arrays.gangs.rows[index]
    if gang["held"]:
        queue_ops.hold(kernel, index, -1)
        arrays.needs.give_back(int(gang["first_held"]), int(gang["held"]))
        gang["held"] = 0
