"""Resource names and requests, as indexes into the kernels' arrays."""

from collections.abc import Hashable

import numpy as np

from ...kernels import records
from ..model.rows import Amounts
from .arrays import Array, Arrays
from .forking import Mutable
from .runs import Interned, Runs, Sweep, indexes_in

#: Kernels count in doubles, which are exact up to here (4 PiB). A node offers less; a request stops at it.
LARGEST = 2**52
_Needs = tuple[tuple[int, int], ...]
#: Claims, each with amounts that a node gives once to all its pods that have the claim.
Shared = tuple[tuple[Hashable, Amounts], ...]
#: Each is a resource, an amount and a claim.
_SharedNeeds = tuple[tuple[int, int, int], ...]


class Resources(Mutable):
    """Owns the index of each resource name and shared claim, and the request records with their needs."""

    def __init__(self, arrays: Arrays, gpu: str) -> None:
        #: By index. Plans share this list, so it is replaced and never changed.
        self.names: list[str] = []
        self._arrays = arrays
        self._indexes: Interned[str] = Interned(Runs())
        self._requests: Interned[tuple[_Needs, int, int, _SharedNeeds]] = Interned(arrays.requests)
        self._claims: Interned[Hashable] = Interned(Runs())
        self._of_pods: dict[Amounts, int] = {}
        for name in (gpu, "cpu", "memory", "pods"):
            self.index(name)
        self.request(((gpu, 1),))

    def index(self, name: str) -> int:
        if (index := self._indexes.first.get(name)) is None:
            index = self._indexes.add(name)
            self.names = [*self.names[:index], name, *self.names[index + 1 :]]
            self._arrays.make_row("free", index)
            self._arrays.make_row("allocatable", index)
        return index

    def request(self, amounts: Amounts, ask: int = -1, thousandths: int | None = None, shared: Shared = ()) -> int:
        needs = tuple(sorted([(self.index(name), min(amount, LARGEST)) for name, amount in amounts if amount]))
        once = tuple([(self.index(name), each, self._claim(claim)) for claim, taken in shared for name, each in taken])
        if thousandths is None:
            thousandths = 1000 * dict(needs).get(records.GPU, 0)
        return self._intern(needs, ask, thousandths, once)

    def _claim(self, name: Hashable) -> int:
        claim = self._claims.first.get(name)
        return self._claims.add(name) if claim is None else claim

    def pod_request(self, amounts: Amounts) -> int:
        if (request := self._of_pods.get(amounts)) is None:
            request = self._of_pods[amounts] = self.request(with_pod(amounts))
        return request

    def _intern(self, needs: _Needs, ask: int, thousandths: int, shared: _SharedNeeds) -> int:
        if (request := self._requests.first.get((needs, ask, thousandths, shared))) is not None:
            return request
        requests, amounts = self._arrays.requests, dict(needs)
        others = tuple([need for need in needs if need[0] not in (records.CPU, records.MEMORY)])
        gpu_only = self._intern(others, ask, thousandths, shared) if thousandths and others != needs else None
        request = self._requests.add((needs, ask, thousandths, shared))
        table = self._arrays.needs
        listed = [table.record(index=index, amount=amount) for index, amount in needs]
        listed += [table.record(index=index, amount=amount, claim=claim) for index, amount, claim in shared]
        requests.rows[request] = requests.record(
            gpus=amounts.get(records.GPU, 0),
            cpu=amounts.get(records.CPU, 0),
            memory=amounts.get(records.MEMORY, 0),
            thousandths=min(thousandths, LARGEST),
            ask=ask,
            first=table.extend(listed),
            count=len(needs),
            shared=len(shared),
            gpu_only_request=request if gpu_only is None else gpu_only,
        )
        return request

    def footprint(self) -> int:
        return (
            len(self._requests) + len(self._of_pods) + 8 * len(self._indexes) * (1 + self._arrays.free.shape[1] // 256)
        )

    def sweep(self, sweep: Sweep, requests: list[Array], resources: Array) -> Array:
        """Free all but these requests and resources, and those that they or nodes need. Returns the asks in use."""
        arrays, known = self._arrays, self._requests.firsts()
        rows, self._of_pods = arrays.requests.rows, {}
        gpu_only = rows["gpu_only_request"][known]
        always = np.array([records.ONE_GPU])
        for (needs, _, _, shared), index in self._requests.sweep(sweep, *requests, gpu_only[gpu_only != known], always):
            arrays.needs.give_back(int(rows["first"][index]), len(needs) + len(shared))
        known = self._requests.firsts()
        first, own, once = (rows[field][known] for field in ("first", "count", "shared"))
        self._claims.sweep(sweep, arrays.needs.rows["claim"][indexes_in(first + own, once)])
        needed = arrays.needs.rows["index"][indexes_in(first, own + once)]
        offered = np.flatnonzero(arrays.allocatable.any(axis=1))
        freed = {
            index for _, index in self._indexes.sweep(sweep, resources, needed, offered, np.arange(records.PODS + 1))
        }
        self.names = ["" if index in freed else name for index, name in enumerate(self.names)]
        asks: Array = rows["ask"][known]
        return asks


def with_pod(amounts: Amounts) -> Amounts:
    """A pod's requests, and the one `pods` that it takes."""
    return (*(pair for pair in amounts if pair[0] != "pods"), ("pods", 1))
