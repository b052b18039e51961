"""Checks that the tier tree and the labels describe the same network."""

from collections import Counter
from collections.abc import Iterator

from ...engine.model.rows import HOSTNAME
from ...engine.plan.messages import level_title
from ...engine.plan.words import counted
from .findings import Finding, grouped, outvoted, tally
from .survey import Layout, Survey

#: The domain of each node that both trees place.
_Places = dict[str, str]


def check_agreement(survey: Survey) -> Iterator[Finding]:
    """A node is reported once, where the domains are narrowest."""
    blamed: set[str] = set()
    for finding in _disagreements(survey, survey.by_tiers) if survey.by_tiers else ():
        if not blamed.issuperset(finding.suspects):
            blamed.update(finding.suspects)
            yield finding


def _disagreements(survey: Survey, tiers: Layout) -> Iterator[Finding]:
    known = {level for layout in survey.by_labels for level in layout.levels}
    others = survey.engine.cache.cluster.nodes.label_keys.intersection(tiers.levels) - known
    layouts = [*survey.by_labels, *(survey.labelled((key,), list(survey.nodes)) for key in sorted(others))]
    for tier in reversed(range(len(tiers.levels))):
        for layout in layouts:
            for depth, level in reversed(list(enumerate(layout.levels))):
                if level == HOSTNAME:
                    continue
                both = [name for name, path in tiers.paths.items() if path[tier] and layout.domain(name, depth)]
                homes = {name: f"HyperNode {tiers.paths[name][tier]}" for name in both}
                domains = {name: f"{level_title(level)} {layout.domain(name, depth)}" for name in both}
                if tiers.levels[tier] in (level, level_title(level)):
                    yield from (*_split(homes, domains), *_split(domains, homes))
                else:
                    yield from _crossing(homes, domains)


def _split(whole: _Places, other: _Places) -> Iterator[Finding]:
    """A tier that is named after a label has the same domains."""
    for subject, names in sorted(grouped(whole, whole.get).items()):
        if len(parts := grouped(names, other.get)) > 1:
            yield Finding("disagreement", subject, f"its nodes are in {tally(parts)}", outvoted(parts))


def _crossing(homes: _Places, domains: _Places) -> Iterator[Finding]:
    """Other tiers and levels may be wider or narrower than each other, but two domains never overlap in part."""
    in_home, in_domain = grouped(homes, homes.get), grouped(domains, domains.get)
    for (home, domain), shared in sorted(Counter(zip(homes.values(), domains.values(), strict=True)).items()):
        inside, labelled = in_home[home], in_domain[domain]
        if shared < min(len(inside), len(labelled)):
            message = (
                f"it has {shared} of the {counted(len(labelled), 'node')} of {domain},"
                f" and {len(inside) - shared} from elsewhere"
            )
            parts = ({*inside} & {*labelled}, {*inside} - {*labelled}, {*labelled} - {*inside})
            yield Finding("disagreement", home, message, min(parts, key=len))
