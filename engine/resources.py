"""Resource names and requests, as indexes into the kernels' arrays."""

from ..kernels import records
from .arrays import Arrays
from .forking import Mutable
from .model import Amounts

#: Kernels count in doubles, which are exact up to here (4 PiB). A node offers less; a request stops at it.
LARGEST = 2**52


class Resources(Mutable):
    def __init__(self, arrays: Arrays, gpu: str) -> None:
        self.names = list(dict.fromkeys((gpu, "cpu", "memory", "pods")))
        self._arrays = arrays
        self._indexes = {name: index for index, name in enumerate(self.names)}
        self._requests: dict[tuple[tuple[int, int], ...], int] = {}
        self._of_pods: dict[Amounts, int] = {}
        self.request(((gpu, 1),))

    def index(self, name: str) -> int:
        if (index := self._indexes.get(name)) is None:
            index = self._indexes[name] = len(self.names)
            self.names.append(name)
            self._arrays.make_row("free", index)
            self._arrays.make_row("allocatable", index)
        return index

    def request(self, amounts: Amounts) -> int:
        return self._intern(
            tuple(sorted((self.index(name), min(amount, LARGEST)) for name, amount in amounts if amount))
        )

    def pod_request(self, amounts: Amounts) -> int:
        if (request := self._of_pods.get(amounts)) is None:
            request = self._of_pods[amounts] = self.request(with_pod(amounts))
        return request

    def _intern(self, needs: tuple[tuple[int, int], ...]) -> int:
        if (request := self._requests.get(needs)) is not None:
            return request
        amounts = dict(needs)
        gpus, cpu, memory = (amounts.get(index, 0) for index in (records.GPU, records.CPU, records.MEMORY))
        family = None
        if gpus and (cpu or memory):
            family = self._intern(tuple(need for need in needs if need[0] not in (records.CPU, records.MEMORY)))
        first = self._arrays.needs.extend([(amount, index) for index, amount in needs])
        request = self._requests[needs] = self._arrays.requests.take()
        self._arrays.requests.rows[request] = (
            gpus,
            cpu,
            memory,
            first,
            len(needs),
            request if family is None else family,
        )
        return request


def with_pod(amounts: Amounts) -> Amounts:
    """A pod's requests, and the one `pods` that it takes."""
    return (*(pair for pair in amounts if pair[0] != "pods"), ("pods", 1))
