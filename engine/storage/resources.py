"""Resource names and requests, as indexes into the kernels' arrays."""

from ...kernels import records
from ..model.rows import Amounts
from .arrays import Arrays
from .forking import Mutable

#: Kernels count in doubles, which are exact up to here (4 PiB). A node offers less; a request stops at it.
LARGEST = 2**52
_Needs = tuple[tuple[int, int], ...]


class Resources(Mutable):
    def __init__(self, arrays: Arrays, gpu: str) -> None:
        self.names = list(dict.fromkeys((gpu, "cpu", "memory", "pods")))
        self._arrays = arrays
        self._indexes = {name: index for index, name in enumerate(self.names)}
        self._requests: dict[tuple[_Needs, int, int], int] = {}
        self._of_pods: dict[Amounts, int] = {}
        self.request(((gpu, 1),))

    def index(self, name: str) -> int:
        if (index := self._indexes.get(name)) is None:
            index = self._indexes[name] = len(self.names)
            self.names.append(name)
            self._arrays.make_row("free", index)
            self._arrays.make_row("allocatable", index)
        return index

    def request(self, amounts: Amounts, ask: int = -1, thousandths: int | None = None) -> int:
        needs = tuple(sorted((self.index(name), min(amount, LARGEST)) for name, amount in amounts if amount))
        return self._intern(needs, ask, 1000 * dict(needs).get(records.GPU, 0) if thousandths is None else thousandths)

    def pod_request(self, amounts: Amounts) -> int:
        if (request := self._of_pods.get(amounts)) is None:
            request = self._of_pods[amounts] = self.request(with_pod(amounts))
        return request

    def _intern(self, needs: _Needs, ask: int, thousandths: int) -> int:
        if (request := self._requests.get((needs, ask, thousandths))) is not None:
            return request
        arrays, amounts = self._arrays, dict(needs)
        gpus, cpu, memory = (amounts.get(index, 0) for index in (records.GPU, records.CPU, records.MEMORY))
        others = tuple(need for need in needs if need[0] not in (records.CPU, records.MEMORY))
        gpu_only_request = (
            self._intern(others, ask, thousandths) if thousandths and others != needs else arrays.requests.size
        )
        first = arrays.needs.extend([(amount, index) for index, amount in needs])
        request = arrays.requests.add(
            (gpus, cpu, memory, min(thousandths, LARGEST), ask, first, len(needs), gpu_only_request)
        )
        self._requests[needs, ask, thousandths] = request
        return request


def with_pod(amounts: Amounts) -> Amounts:
    """A pod's requests, and the one `pods` that it takes."""
    return (*(pair for pair in amounts if pair[0] != "pods"), ("pods", 1))
