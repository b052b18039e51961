"""An engine as bytes, and back: its config, its rows, and what cycles have decided that no row shows.

The rows are Batch tables in Arrow's IPC format, so they are checked on the way in like any others.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec
import pyarrow as pa
from msgspec import Meta, Struct

from ..kernels import records
from .config import Config
from .engine import Engine
from .errors import InputError
from .gangs.assumptions import AssumedPod, Assumptions, Flavors, GangState, PodCards
from .model.arrow.read import rows_of_tables
from .model.arrow.write import table_of_rows
from .model.rows import TABLES, Pod, Row
from .storage.store import Id

FORMAT, VERSION = "gangpack-state", 1

_Index = Annotated[int, Meta(ge=0, lt=2**31)]
#: A bit for each device, in hexadecimal.
_Cards = Annotated[str, Meta(pattern="^[0-9a-f]{1,160}$")]
_State = Literal["leaving", "assumed", "nominated", "reserved"]
_STATES: dict[_State, int] = {
    "leaving": records.LEAVING,
    "assumed": records.ASSUMED,
    "nominated": records.NOMINATED,
    "reserved": records.RESERVED,
}
_STATE_NAMES = {number: name for name, number in _STATES.items()}


class _Header(Struct):
    format: str
    version: int


class _Pod(Struct, array_like=True):
    node: str
    state: _State
    uid: str | None
    started: float
    #: In `gangs`.
    preemptor: _Index | None
    unannounced: bool
    cards: _Cards


class _Gang(Struct):
    id: Id
    uid: str | None
    placeholders: list[tuple[str, _Index, _Pod]]
    flavors: Flavors
    waiting_since: float
    short_since: float
    expected_start: float
    succeeded: _Index
    is_revoked: bool
    #: In `gangs`.
    evicted_by: _Index | None
    priority: int
    never_fits: bool = False


class _Saved(_Header):
    config: Config
    partial: bool
    now: float
    tables: dict[str, bytes]
    gangs: list[_Gang]
    pods: list[tuple[Id, _Pod]]
    cards: list[tuple[Id, str | None, str, _Cards, bool]]
    history: bytes
    #: A table of pods, whose shapes the scorer has seen as often as their `index` says.
    mix: bytes
    #: Its owner's own.
    extra: bytes


def _ipc(row_type: type[Row], rows: Sequence[Row]) -> bytes:
    table, sink = table_of_rows(row_type, list(rows)), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def _rows(tables: dict[str, bytes]) -> list[Row]:
    if unknown := sorted(tables.keys() - TABLES.keys()):
        raise InputError(f"it has the table {unknown[0]}, which this release does not know")
    return rows_of_tables({name: pa.ipc.open_stream(data).read_all() for name, data in tables.items()})


def _tables(rows: Iterable[Row]) -> dict[str, bytes]:
    by_type = defaultdict(list)
    for row in rows:
        by_type[type(row)].append(row)
    return {name: _ipc(row_type, by_type[row_type]) for name, row_type in TABLES.items() if row_type in by_type}


def dump(engine: Engine, extra: bytes = b"") -> bytes:
    assumptions = engine.cache.loader.all_assumptions()
    states = sorted(assumptions.gangs.items(), key=lambda each: each[1].index)
    places = {state.index: place for place, (_, state) in enumerate(states)}

    def saved_pod(pod: AssumedPod) -> _Pod:
        state, preemptor = _STATE_NAMES[pod.state], places.get(pod.preemptor)
        return _Pod(pod.node, state, pod.uid, pod.started, preemptor, pod.unannounced, f"{pod.cards:x}")

    gangs = [
        _Gang(
            id=root,
            uid=state.uid,
            placeholders=[(*key, saved_pod(pod)) for key, pod in state.placeholders.items()],
            flavors=state.flavors,
            waiting_since=state.waiting_since,
            short_since=state.short_since,
            expected_start=state.expected_start,
            succeeded=state.succeeded,
            is_revoked=state.is_revoked,
            evicted_by=places.get(state.evicted_by),
            priority=state.priority,
            never_fits=state.never_fits,
        )
        for root, state in states
    ]
    pods = [(identity, saved_pod(pod)) for identity, pod in assumptions.pods.items()]
    mix = [
        Pod(name=str(at), shape=shape, index=min(n, 2**31 - 1)) for at, (shape, n) in enumerate(engine.mix().items())
    ]
    saved = _Saved(
        format=FORMAT,
        version=VERSION,
        config=engine.config,
        partial=engine.partial,
        now=float(engine.now),
        tables=_tables(engine.given_rows()),
        gangs=gangs,
        pods=pods,
        cards=[(pod, x.uid, x.node, f"{x.cards:x}", x.is_known) for pod, x in assumptions.cards.items()],
        history=engine.history.dump(),
        mix=_ipc(Pod, mix),
        extra=extra,
    )
    return msgspec.msgpack.encode(saved)


def _assumptions(saved: _Saved) -> Assumptions:
    def gang_at(place: int | None) -> int:
        return -1 if place is None else range(len(saved.gangs))[place]

    def assumed(pod: _Pod) -> AssumedPod:
        return AssumedPod(
            node=pod.node,
            state=_STATES[pod.state],
            shape=None,
            uid=pod.uid,
            started=pod.started,
            preemptor=gang_at(pod.preemptor),
            unannounced=pod.unannounced,
            cards=int(pod.cards, 16),
        )

    gangs = {
        gang.id: GangState(
            placeholders={(pod_set, rank): assumed(pod) for pod_set, rank, pod in gang.placeholders},
            flavors=gang.flavors,
            waiting_since=gang.waiting_since,
            short_since=gang.short_since,
            expected_start=gang.expected_start,
            index=index,
            uid=gang.uid,
            succeeded=gang.succeeded,
            is_revoked=gang.is_revoked,
            evicted_by=gang_at(gang.evicted_by),
            priority=gang.priority,
            never_fits=gang.never_fits,
        )
        for index, gang in enumerate(saved.gangs)
    }
    cards = {identity: PodCards(uid, node, int(held, 16), known) for identity, uid, node, held, known in saved.cards}
    return Assumptions({identity: assumed(pod) for identity, pod in saved.pods}, gangs, cards)


def load(data: bytes, origin: str) -> tuple[Engine, bytes]:
    """Returns the engine, and what `dump` was given as `extra`."""
    try:
        header = msgspec.msgpack.decode(data, type=_Header)
        if (header.format, header.version) != (FORMAT, VERSION):
            raise InputError(f"it is {header.format} {header.version}, and this release reads {FORMAT} {VERSION}")
        saved = msgspec.msgpack.decode(data, type=_Saved)
        rows, assumptions = _rows(saved.tables), _assumptions(saved)
        mix = {row.shape: row.index or 0 for row in _rows({"pods": saved.mix}) if type(row) is Pod}
        engine = Engine(saved.config.checked(), saved.partial)
        engine.history.restore(saved.history)
    except InputError as error:
        raise InputError([f"{origin}: {problem}" for problem in error.problems]) from None
    except (msgspec.DecodeError, pa.ArrowException, OSError, UnicodeError, IndexError) as error:
        raise InputError(f"{origin}: it is not a saved scheduler, or is damaged: {error}") from None
    engine.resume(rows, assumptions, mix, saved.now if math.isfinite(saved.now) else math.nan)
    return engine, saved.extra
