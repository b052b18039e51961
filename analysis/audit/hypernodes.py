"""Checks that Domain rows form a tree. Planning stops at the first such fault; this finds them all."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from ...engine.model.rows import Domain
from ...engine.nodes.tiers import members_of
from ...engine.plan.words import counted, some
from .findings import Finding, grouped
from .survey import Survey


def check_hypernodes(survey: Survey) -> Iterator[Finding]:
    rows = list(survey.engine.store.all(Domain))
    yield from (_finding(row, row.problem.message) for row in rows if row.problem)
    domains = {row.name: row for row in rows if not row.problem}
    if not domains:
        return
    parents: dict[str, list[str]] = {name: [] for name in domains}
    for row in domains.values():
        for child in row.children:
            parents.get(child, []).append(row.name)
    loops = list(_loops(parents))
    for loop in loops:
        yield Finding("loop", f"HyperNode {loop[0]}", f"it is inside itself: {' > '.join((*loop, loop[0]))}")
    holders = _holders(survey, domains)
    above = {name: _ancestors(name, parents) for name in domains}
    known, looping = {row.name for row in rows}, {name for loop in loops for name in loop}
    for row in domains.values():
        if unknown := [f"node {each}" for each in row.nodes if each not in survey.nodes] + [
            f"HyperNode {each}" for each in row.children if each not in known
        ]:
            yield _finding(row, f"it lists what does not exist: {some(unknown)}")
        if row.name not in looping and (
            high := [each for each in row.children if each in domains and domains[each].tier >= row.tier]
        ):
            yield _finding(row, f"its tier is not above that of {some(high)}")
        if len(parents[row.name]) > 1:
            inside = [node for node, names in holders.items() if any(row.name in above[each] for each in names)]
            yield Finding("two-parents", f"HyperNode {row.name}", f"it is under {some(parents[row.name])}", inside)
    for names, nodes in grouped(holders, lambda node: tuple(holders[node])).items():
        if not any(above[each].issuperset(names) for each in names):
            yield Finding("overlap", f"HyperNodes {some(names)}", f"they share {counted(len(nodes), 'node')}", nodes)
    if outside := [name for name in survey.nodes if survey.gpus[name] and name not in holders]:
        yield Finding("missing-level", "HyperNodes", f"they leave out {counted(len(outside), 'GPU node')}", outside)


def _finding(row: Domain, message: str) -> Finding:
    return Finding("bad-hypernode", f"HyperNode {row.name}", message)


def _holders(survey: Survey, domains: dict[str, Domain]) -> dict[str, list[str]]:
    """For each node, the domains that select it themselves."""
    nodes, holders = survey.engine.cache.cluster.nodes, dict[str, list[str]]()
    for row in domains.values():
        for slot in members_of(row, nodes, {}).tolist():
            if slot not in nodes.absent:
                holders.setdefault(nodes.rows[slot].name, []).append(row.name)
    return holders


def _ancestors(name: str, parents: dict[str, list[str]]) -> set[str]:
    """The domain itself is among them."""
    found, fresh = {name}, {name}
    while fresh := {parent for each in fresh for parent in parents[each]} - found:
        found |= fresh
    return found


def _loops(parents: dict[str, list[str]]) -> Iterator[list[str]]:
    """Each from parent to child, beginning at its first name."""
    graph = dict(parents)
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            loop = error.args[1][:-1]
        else:
            return
        first = loop.index(min(loop))
        yield loop[first:] + loop[:first]
        graph |= {name: [] for name in loop}
