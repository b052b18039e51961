"""Checks that node labels form a tree."""

from collections.abc import Iterator

from ...engine.plan.messages import level_title
from ...engine.plan.words import counted, some
from .findings import Finding, grouped, outvoted, tally
from .survey import Layout


def check_labels(layout: Layout) -> Iterator[Finding]:
    for depth, level in enumerate(layout.levels):
        # An empty value is one domain to a scheduler, but no more than a gap to whoever labels nodes.
        if missing := [name for name, path in layout.paths.items() if not path[depth]]:
            yield Finding("missing-level", level, f"it is missing or empty on {counted(len(missing), 'node')}", missing)
        if depth:
            yield from _parents(layout, depth)


def _parents(layout: Layout, depth: int) -> Iterator[Finding]:
    level, paths = layout.levels[depth], layout.paths
    title, upper = level_title(level), level_title(layout.levels[depth - 1])
    domains = grouped(paths, lambda name: paths[name][depth] or None)
    split = {
        value: parents
        for value, names in sorted(domains.items())
        if len(parents := grouped(names, lambda name: paths[name][depth - 1] or None)) > 1
    }
    # Stray nodes are a small part of a domain. Names that each parent counts from the start are shared about evenly.
    reused = [value for value, parents in split.items() if 3 * len(outvoted(parents)) >= len(domains[value])]
    if len(reused) > max(1, len(domains) // 2):
        message = f"{some(reused)} are each in more than one {upper}; a rule that goes by the value alone joins them"
        yield Finding("reused-names", level, message)
        return
    for value, parents in split.items():
        message = f"it is in more than one {upper}: {tally(parents)}"
        yield Finding("two-parents", f"{title} {value}", message, outvoted(parents))
