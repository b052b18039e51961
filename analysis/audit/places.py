"""Each node's place in one tree, as a table."""

import pyarrow as pa

from ...engine.engine import Engine
from ...engine.errors import InputError
from ...engine.model.rows import HOSTNAME
from ...engine.plan import schemas
from ...engine.plan.columns import table_of
from ...kernels import records
from .survey import Layout, Survey


def place_table(engine: Engine, tree: str | None) -> pa.Table:
    survey = Survey(engine)
    layout, slots = _chosen(survey, tree), engine.cache.cluster.nodes.slots
    free = engine.cache.arrays.free[records.GPU].tolist()
    lines = []
    for name in sorted(layout.paths, key=lambda name: [(each is None, each) for each in layout.paths[name]]):
        domains = dict(zip(layout.levels, layout.paths[name], strict=True))
        domains.pop(HOSTNAME, None)
        lines.append((name, domains, survey.gpus[name], max(0, free[slots[name]])))
    return table_of(schemas.PLACES, lines)


def _chosen(survey: Survey, tree: str | None) -> Layout:
    labels = next((each for each in survey.by_labels if set(each.levels) != {HOSTNAME}), None)
    fault = survey.engine.cache.cluster.tiers.fault
    if tree == "hypernodes" or (tree is None and not labels and (survey.by_tiers or fault)):
        if not survey.by_tiers:
            raise InputError(f"the HyperNodes form no tree: {fault.message}" if fault else "there is no HyperNode")
        return survey.by_tiers
    if tree in (None, "labels"):
        return labels or survey.labelled((), list(survey.nodes))
    named = {row.name: row.levels for row in survey.topologies}
    if tree not in named:
        raise InputError(f"tree: {tree!r} is not one of {', '.join(('labels', 'hypernodes', *named))}")
    return next(each for each in survey.by_labels if each.levels == named[tree])
