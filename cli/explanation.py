"""An explanation as text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..engine.plan.columns import rows, values
from ..engine.plan.messages import level_title
from ..engine.plan.words import counted, printable, qualified
from .output import Cell, write_table
from .tables import records

if TYPE_CHECKING:
    from ..analysis.explain.explain import Explanation

TABLES = ("gang", "bindings", "nominations", "evictions", "obstacles", "funnel", "domains", "changes", "warnings")
_MOST_NAMES = 3
_MOST_LINES = 20


def write_explanation(found: "Explanation") -> None:
    [gang] = records(found.gang)
    queue = f" in queue {gang.queue}" if gang.queue else ""
    state = {"Scheduled": "fits now", "Preempting": "starts by preempting"}.get(gang.state, "waits")
    pods = f"{gang.running + gang.placed} of {counted(gang.desired, 'pod')} running or placed, minimum {gang.minimum}"
    print(printable(f"{gang.kind} {qualified(gang.namespace, gang.name)}{queue} {state}: {pods}"))
    nodes = Counter(values(found.bindings, "node") + values(found.nominations, "node"))
    _section(f"Placement ({gang.spans})", ("NODE", "PODS"), _few(sorted(nodes.items())))
    victims = [(qualified(space, pod), node) for space, pod, node in rows(found.evictions, "namespace", "pod", "node")]
    _section("Evictions", ("POD", "NODE"), _few(victims))
    _section("Obstacles", ("REASON", "MESSAGE"), rows(found.obstacles, "reason", "message"))
    _write_funnels(found)
    _write_domains(found)
    _write_changes(found, has_started=bool(gang.placed) or gang.running >= gang.minimum)


def _write_domains(found: "Explanation") -> None:
    domains = [
        (each.pod_set, level_title(each.level), each.domain, each.nodes, f"{each.room}/{each.needed}", each.lacks)
        for each in records(found.domains)
    ]
    first_column = 0 if any(pod_set for pod_set, *_ in domains) else 1
    header = ("POD SET", "LEVEL", "DOMAIN", "NODES", "PODS", "LACKS")
    _section("Closest domains", header[first_column:], [line[first_column:] for line in domains])


def _write_changes(found: "Explanation", has_started: bool) -> None:
    titles = {
        "cycle": f"Each of these lets it {'grow' if has_started else 'start'}",
        "turn": "These make room for it, but other waiting gangs would take that first",
    }
    for confirmed, title in titles.items():
        changes = [
            (each.kind, each.change + (f" (it then evicts {counted(each.evictions, 'pod')})" if each.evictions else ""))
            for each in records(found.changes)
            if each.confirmed == confirmed
        ]
        _section(title, ("KIND", "CHANGE"), changes)
    if found.obstacles.num_rows and not found.changes.num_rows:
        print("\nNo single change was found that lets it start.")


def _write_funnels(found: "Explanation") -> None:
    funnels: dict[tuple[str, str | None], list[tuple[Cell, ...]]] = {}
    for each in records(found.funnel):
        funnels.setdefault((each.pod_set, each.flavor), []).append(
            (each.rule, each.removed or None, each.nodes, each.pods, _examples(each.examples, each.removed))
        )
    for (pod_set, flavor), lines in funnels.items():
        title = f"Nodes for pod set {pod_set}" + (f" in flavor {flavor}" if flavor else "")
        _section(title, ("RULE", "REMOVES", "LEFT", "ROOM FOR PODS", "REMOVED NODES"), lines)


def _examples(names: list[str], count: int) -> str | None:
    rest = f" and {count - _MOST_NAMES:,} more" if count > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + rest or None


def _few(lines: Sequence[tuple[Cell, Cell]]) -> list[tuple[Cell, Cell]]:
    rest = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], (f"({rest:,} more)", None)] if rest > 0 else list(lines)


def _section(title: str, header: Sequence[str], lines: Iterable[Sequence[Cell]]) -> None:
    if listed := list(lines):
        print(f"\n{printable(title)}")
        write_table(header, listed)
