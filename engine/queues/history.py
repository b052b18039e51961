"""Past use of each queue by each namespace, in resource-seconds that decay exponentially."""

import math
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..storage.forking import Mutable
from ..storage.runs import Indexes, Interned, Runs, Sweep

_VERSION = 1
#: In resource-seconds.
_NEGLIGIBLE = 1e-6


class _Header(msgspec.Struct):
    version: int


class _Account(msgspec.Struct, forbid_unknown_fields=True):
    queue: str
    namespace: str
    usage: Annotated[float, msgspec.Meta(ge=0)]


class _Saved(_Header, forbid_unknown_fields=True):
    time: float | None
    accounts: list[_Account]


class History(Mutable):
    """Owns the accounts, one for each queue and namespace, and their usage."""

    def __init__(self, half_life: float) -> None:
        self.half_life = half_life
        #: The moment that `usage` describes. Null until time is first given.
        self.time: float | None = None
        self._indexes = Runs()
        self._accounts: Interned[tuple[str, str]] = Interned(self._indexes)
        self._usage = np.zeros(16)

    @property
    def half_life(self) -> float:
        """In seconds. A new value applies from the last `advance` on."""
        return self._half_life

    @half_life.setter
    def half_life(self, seconds: float) -> None:
        if not seconds > 0:
            raise InputError(f"history: a half-life of {seconds} seconds is not positive")
        self._half_life = seconds

    @property
    def usage(self) -> NDArray[np.float64]:
        """Indexed by account. Read it anew after opening an account, which may move it."""
        return self._usage[: self._indexes.size]

    def account(self, queue: str, namespace: str) -> int:
        """The account's index in `usage`."""
        if (index := self._accounts.first.get((queue, namespace))) is None:
            index = self._accounts.add((queue, namespace))
            if index == len(self._usage):
                self._usage = np.concatenate((self._usage, np.zeros(index)))
        return index

    def footprint(self) -> int:
        return len(self._accounts)

    def sweep(self, sweep: Sweep, *used: Indexes) -> None:
        """Close the accounts that are not used and whose usage has decayed away."""
        for _, index in self._accounts.sweep(sweep, *used, np.flatnonzero(self.usage >= _NEGLIGIBLE)):
            self._usage[index] = 0

    def advance(self, now: float, allocated: NDArray[np.int64] | NDArray[np.float64]) -> None:
        """Charges each account for what it held since the last call. Accounts past the array's end held nothing."""
        if not math.isfinite(now) or (self.time is not None and now <= self.time):
            return
        if self.time is not None:
            elapsed = now - self.time
            exponent = elapsed / self._half_life * math.log(2)
            # Use within the interval decays too. Integrating it makes the result independent of the cycle's length.
            counted = elapsed * (-math.expm1(-exponent) / exponent) if exponent else elapsed
            usage = self.usage
            usage *= math.exp(-exponent)
            usage[: len(allocated)] += allocated * counted
        self.time = now

    def dump(self) -> bytes:
        usage = self.usage.tolist()
        accounts = [_Account(*key, usage[index]) for key, index in sorted(self._accounts.first.items()) if usage[index]]
        return msgspec.json.encode(_Saved(_VERSION, None if self.time is None else float(self.time), accounts))

    def restore(self, data: bytes) -> None:
        """Replaces all usage and the time with a `dump`'s. Bad data changes nothing."""
        try:
            version = msgspec.json.decode(data, type=_Header).version
            if version != _VERSION:
                raise InputError(f"history: version {version} is unknown; this release reads version {_VERSION}")
            saved = msgspec.json.decode(data, type=_Saved)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"history: {error}") from None
        if len({(account.queue, account.namespace) for account in saved.accounts}) < len(saved.accounts):
            raise InputError("history: accounts: a queue and namespace are listed twice")
        indexes = [self.account(account.queue, account.namespace) for account in saved.accounts]
        self._usage[:] = 0
        self._usage[indexes] = [account.usage for account in saved.accounts]
        self.time = saved.time
