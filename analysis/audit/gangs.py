"""Checks that running gangs still have what they were promised."""

from collections.abc import Iterator
from functools import partial

from ...engine.cache.cache import State
from ...engine.gangs.flavors import flavors_of_running
from ...engine.gangs.info import Loaded, Summary
from ...engine.gangs.members import Member
from ...engine.gangs.structure import Part
from ...engine.model.rows import short_kind
from ...engine.nodes.levels import Levels, Named, Question
from ...engine.plan.messages import level_title
from ...engine.plan.words import counted, some
from ..partition import Partition
from .findings import Finding, grouped


def check_gangs(state: State) -> Iterator[Finding]:
    partitions: dict[tuple[int, int], Partition] = {}
    for _, loaded in sorted(state.loader.loaded.items()):
        summary = loaded.summary
        if not summary or summary.row.finished or not summary.parts or not (root := summary.parts[0][0]).held():
            continue
        subject = f"{short_kind(summary.row.kind)} {summary.row.namespace}/{summary.row.name}"
        for message in dict.fromkeys(_broken_levels(state, loaded, summary, partitions)):
            yield Finding("broken-level", subject, message)
        if not summary.row.independent and not root.is_met(Part.held):
            yield Finding("under-minimum", subject, _shortfall(root))


def _shortfall(root: Part) -> str:
    if root.held() < root.least():
        return f"it runs {root.held()} of the {counted(root.least(), 'pod')} that it needs"
    for part, _ in root.walk():
        if part.name and part.held() < part.minimum:
            return f"it runs {part.held()} of the {counted(part.minimum, 'pod')} that pod set {part.name} needs"
    return "too few of its groups run all the pods that they need"


def _promises(summary: Summary) -> Iterator[tuple[str, Named, Part, list[Member]]]:
    """Each set of pods that must share a domain: its title, the level, and the part that it belongs to."""
    for part, parent in summary.parts:
        members = [member for leaf, _ in part.walk() for member in leaf.members if member.node]
        if part.locality and part.locality.required:
            title = f"pods of pod set {part.name}" if part.name and parent >= 0 else "pods"
            yield title, Named(part.locality.tree, part.locality.required, True), part, members
        for layer in part.slices:
            assert part.crew and part.crew.locality
            # Pods that state no index were ranked here, and may have been ranked otherwise when they were placed.
            slices = {each: each.ranks[0] // layer.size for each in members if each.pod and each.pod.index is not None}
            for number, run in grouped(slices, slices.get).items():
                title = f"ranks {number * layer.size} to {(number + 1) * layer.size - 1} of pod set {part.name}"
                yield title, Named(part.crew.locality.tree, layer.level, True), part, run


def _broken_levels(
    state: State, loaded: Loaded, summary: Summary, partitions: dict[tuple[int, int], Partition]
) -> Iterator[str]:
    nodes = state.cluster.nodes
    for title, named, part, members in _promises(summary):
        slots = [nodes.slots[each.node] for each in members if each.node and nodes.exists(each.node)]
        if len(set(slots)) < 2:
            continue
        levels = state.references.finder.resolve(Question(_topology_of(state, loaded, summary, part), (named,)))
        if not isinstance(levels, Levels):
            yield f"its required level cannot be checked: {levels.message}"
            continue
        key = levels.tree, levels.numbers[0]
        level = partitions[key] = partitions.get(key) or Partition(state.cluster.trees[key[0]], key[1])
        domains = dict(zip(level.of_node[slots].tolist(), slots, strict=True))
        if len(domains) > 1:
            paths = {level.path(each) if level.placed[slot] else "none" for each, slot in domains.items()}
            yield f"its {title} must share one {level_title(named.level)}, and are in {some(sorted(paths))}"


def _topology_of(state: State, loaded: Loaded, summary: Summary, part: Part) -> tuple[str, ...] | None:
    """That of the flavor in which the part runs."""
    crew, node = next((leaf.crew, each.node) for leaf, _ in part.walk() for each in leaf.members if each.node)
    assert crew
    labels = partial(state.references.nodes.ask, node, set())
    offers = flavors_of_running(summary.admission, summary.row, crew.name, loaded.flavors.get(crew.name, ()), labels)
    return next((offer.levels for offer in offers if offer and offer.levels), None)
