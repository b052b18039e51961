"""Runs every check."""

from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa

from ...engine.engine import Engine
from ...engine.errors import InputError
from ...engine.plan import schemas
from ...engine.plan.columns import table_of
from .agreement import check_agreement
from .drift import check_since
from .findings import CHECKS
from .gangs import check_gangs
from .hardware import check_hardware
from .hypernodes import check_hypernodes
from .inventory import Inventory, check_inventory
from .labels import check_labels
from .survey import Survey


@dataclass(frozen=True)
class Audit:
    findings: pa.Table
    #: What could not be checked.
    warnings: pa.Table
    #: The nodes that any finding puts in doubt, for `Config.suspect_nodes`.
    suspects: tuple[str, ...]


def audit(fork: Engine, inventory: Inventory | None, earlier: Engine | None, ignored: Collection[str]) -> Audit:
    if unknown := [each for each in ignored if each not in CHECKS]:
        raise InputError(f"ignore: {each!r} is not one of {', '.join(CHECKS)}" for each in unknown)
    fork.cache.loader.stop_updating_in_place()
    fork.cache.sync()
    survey, notes = Survey(fork), []
    findings = [
        *(each for layout in survey.by_labels for each in check_labels(layout)),
        *check_hypernodes(survey),
        *check_agreement(survey),
        *check_hardware(survey),
        *check_gangs(fork.cache),
    ]
    if not survey.nodes:
        notes.append("the input has no nodes")
    elif fork.cache.cluster.tiers.fault:
        notes.append("the HyperNodes form no tree, so they were compared with nothing else")
    elif not survey.layouts:
        notes.append("no topology was found to check; list its node labels under `levels` in the config")
    if inventory:
        comparison = check_inventory(survey, inventory)
        findings += comparison.findings
        if comparison.ignored:
            notes.append(f"{inventory.name}: these columns were not compared: {', '.join(comparison.ignored)}")
    if earlier:
        if not (before := Survey(earlier)).nodes:
            raise InputError("since: the snapshot has no nodes")
        findings += check_since(survey, before)
    # Trees that share levels find the same faults.
    distinct = {(*each[:3], tuple(sorted(each.suspects))) for each in findings if each.check not in ignored}
    lines = sorted(distinct, key=lambda line: (CHECKS.index(line[0]), line))
    return Audit(
        table_of(schemas.FINDINGS, lines),
        table_of(schemas.WARNINGS, [("", "", "", each) for each in notes]),
        tuple(sorted({name for line in lines for name in line[3]})),
    )
