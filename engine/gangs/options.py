"""Writes what each part of a gang asks of nodes, once for each choice of flavors. Equal gangs share the records."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ...kernels import records
from ..model.rows import NODE_NAME, Amounts, Locality, Requirement, Selector, Shape, Slice
from ..model.status import Status, first_status
from ..nodes.cluster import Cluster, KeyName, NodePreferences, NodeRule
from ..nodes.levels import Levels, Named, Question
from ..queues.admission import Admission
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.memo import Dependencies
from ..storage.resources import Resources
from .costs import Costs
from .flavors import MOST_OPTIONS, Picked, Wants, charge_for, choices_for, combinations
from .references import References
from .tags import Link, Tagging

_BETWEEN_GANGS = (records.AVOID_STRANGERS, records.PREFER_STRANGERS)


class PartSpec(NamedTuple):
    """A part without its pods and counts."""

    parent: int
    locality: Locality | None
    #: For a leaf with pods to place: their shape and tags, other limits on nodes, and their place in the `wants`.
    shape: Shape | None = None
    tagging: Tagging | None = None
    choices: tuple[tuple[Selector, ...], ...] = ()
    wants: int = -1
    slices: tuple[Slice, ...] = ()
    slice_tree: str = "topology"
    balanced: bool = False


class Outline(NamedTuple):
    specs: tuple[PartSpec, ...]
    wants: tuple[Wants, ...]
    checks_passed: bool
    #: It has lost members and names no level, so that replacements should stay near the rest.
    stay_close: bool


class Option(NamedTuple):
    tree: int
    #: For each of the outline's `wants`.
    picked: tuple[Picked, ...]
    #: For each part, the nodes that it may use.
    masks: tuple[int, ...]


class Options(NamedTuple):
    first: int
    options: tuple[Option, ...]
    traits: int
    asked: Dependencies


class _Ask(NamedTuple):
    """What a part asks, in the terms that the parts around it can have in common."""

    requests: Amounts
    rule: NodeRule
    keys: tuple[KeyName, ...]
    rules: tuple[tuple[int, ...], ...]


def _named(spec: PartSpec) -> Iterator[Named]:
    if spec.locality and spec.locality.required:
        yield Named(spec.locality.tree, spec.locality.required, True)
    if spec.locality and spec.locality.preferred:
        yield Named(spec.locality.tree, spec.locality.preferred, False)
    yield from (Named(spec.slice_tree, each.level, True) for each in spec.slices)


class OptionWriter(Mutable):
    def __init__(
        self,
        arrays: Arrays,
        cluster: Cluster,
        resources: Resources,
        costs: Costs,
        quota_nodes: QuotaNodes,
        references: References,
        suspects: tuple[str, ...],
    ) -> None:
        self._unsuspected = (Requirement(NODE_NAME, "NotIn", suspects),) if suspects else ()
        self._arrays = arrays
        self._cluster = cluster
        self._resources = resources
        self._costs = costs
        self._quota_nodes = quota_nodes
        self._references = references
        self._rules: dict[tuple[tuple[int, ...], ...], int] = {}
        self._known: dict[tuple[int, Outline], tuple[Admission, Options]] = {}
        #: For gangs that have nothing to place.
        self.idle = Options(arrays.options.add((0, 0)), (Option(0, (), ()),), 0, set())

    def forget(self) -> None:
        """Call this when levels may have changed."""
        self._known.clear()

    def options(self, admission: Admission, outline: Outline, asked: Dependencies) -> Options | Status:
        if known := self._known.get((id(admission), outline)):
            asked |= known[1].asked
            return known[1]
        mine: Dependencies = set()
        result = self._write(admission, outline, mine)
        asked |= mine
        if isinstance(result, Options):
            self._known[id(admission), outline] = (admission, result)
        return result

    def _write(self, admission: Admission, outline: Outline, asked: Dependencies) -> Options | Status:
        if any(self._costs.is_mixed(shape) for wants in outline.wants for shape in wants.shapes):
            return Status("Unsupported", "a pod asks both for whole GPUs and for a part of one")
        per_set = []
        for wants in outline.wants:
            choices = choices_for(admission, wants, outline.checks_passed, self._resources.names[0])
            if isinstance(choices, Status):
                return choices
            per_set.append(list(islice(choices, MOST_OPTIONS + 1)))
        choices_of_all, more = combinations(per_set)
        named = tuple(dict.fromkeys(each for spec in outline.specs for each in _named(spec)))
        written, options, refusals = [], [], []
        for picked in choices_of_all:
            levels = self._levels(outline, picked, named, asked)
            if isinstance(levels, Status):
                refusals.append(levels)
                continue
            fits = self._fits(admission, outline, picked, levels, named, asked)
            written.append((levels.tree, self._arrays.fits.extend(fits)))
            options.append(Option(levels.tree, picked, tuple(fit[1] for fit in fits)))
        if status := self._unknown_tier(outline, asked) or (None if options else first_status(refusals)):
            return status
        traits = _traits(outline, bool(named)) | (records.MORE_OPTIONS if more else 0)
        return Options(self._arrays.options.extend(written), tuple(options), traits, asked)

    def _levels(
        self, outline: Outline, picked: tuple[Picked, ...], named: tuple[Named, ...], asked: Dependencies
    ) -> Levels | Status:
        def topologies(only_named: bool) -> list[tuple[str, ...]]:
            sets = (
                each for each, wants in zip(picked, outline.wants, strict=True) if wants.names_levels or not only_named
            )
            return list(dict.fromkeys(offer.levels for each in sets for offer in each if offer and offer.levels))

        found = topologies(True)
        if len(found) > 1 and named:
            return Status("Unsupported", "its pod sets name levels in flavors whose topologies differ")
        return self._references.levels.ask(Question(next(iter(found or topologies(False)), None), named), asked)

    def _unknown_tier(self, outline: Outline, asked: Dependencies) -> Status | None:
        for spec in outline.specs:
            for link in spec.tagging.links if spec.tagging else ():
                if link.kind == records.AVOID_STRANGERS and link.amount:
                    level = self._references.tiers.ask(link.level or "", asked)
                    if not isinstance(level, int):
                        return level or Status(
                            "Invalid", f"no HyperNode has the tier {link.level} of its anti-affinity"
                        )
        return None

    def _fits(
        self,
        admission: Admission,
        outline: Outline,
        picked: tuple[Picked, ...],
        levels: Levels,
        named: tuple[Named, ...],
        asked: Dependencies,
    ) -> list[tuple[Any, ...]]:
        specs, cluster = outline.specs, self._cluster
        numbers, keys = dict(zip(named, levels.numbers, strict=True)), dict(zip(named, levels.keys, strict=True))
        needed: list[tuple[KeyName, ...]] = []
        under: list[list[_Ask]] = [[] for _ in specs]
        for index, spec in enumerate(specs):
            own = (key for each in _named(spec) if each.required and (key := keys[each]) is not None)
            needed.append((*(needed[spec.parent] if index else ()), *own))
            if spec.shape and spec.tagging:
                ask = self._ask(admission, spec, picked[spec.wants], needed[index], asked)
                outer = index
                while outer >= 0:
                    under[outer].append(ask)
                    outer = specs[outer].parent
        fits = []
        for index, spec in enumerate(specs):
            ask = _in_common(under[index])
            trusted = self._unsuspected if needed[index] else ()
            charge = score = -1
            if spec.shape:
                charge = charge_for(
                    self._quota_nodes, admission, picked[spec.wants], self._costs.quota(spec.shape, asked)
                )
                score = cluster.score(
                    NodePreferences(spec.shape.node_preferences + admission.preferences, ask.rule.tolerations or ())
                )
            stated = {each.required: numbers[each] for each in _named(spec._replace(slices=()))}
            if index == 0 and outline.stay_close:
                stated[False] = levels.deepest
            slices = [(numbers[Named(spec.slice_tree, each.level, True)], each.size) for each in spec.slices]
            layers = slices + [(0, 1)] * (records.MAX_SLICES - len(slices))
            fits.append((
                self._costs.request(spec.shape, asked) if spec.shape else self._resources.pod_request(ask.requests),
                cluster.mask(ask.rule._replace(selector=ask.rule.selector + trusted, keys=ask.rule.keys + ask.keys)),
                cluster.mask(ask.rule),
                charge,
                self._first_rule(ask.rules),
                len(ask.rules),
                score,
                stated.get(True, 0),
                stated.get(False, 0),
                spec.balanced,
                len(slices),
                *zip(*layers, strict=True),
            ))  # fmt: skip
        return fits

    def _ask(
        self, admission: Admission, spec: PartSpec, picked: Picked, keys: tuple[KeyName, ...], asked: Dependencies
    ) -> _Ask:
        assert spec.shape
        assert spec.tagging
        shape, offers = spec.shape, [offer for offer in picked if offer]
        selector = tuple(dict.fromkeys((*shape.selector, *(each for offer in offers for each in offer.selector))))
        tolerations = shape.tolerations + tuple(each for offer in offers for each in offer.tolerations)
        own_choices = () if shape.any_of is None else (shape.any_of,)
        choices = (*own_choices, *spec.choices, *(() if admission.nodes is None else (admission.nodes,)))
        # As in Kueue, a flavor with a topology takes only nodes that have a place in it.
        placed: tuple[KeyName, ...] = tuple(dict.fromkeys(key for offer in offers for key in offer.levels or ()))
        rules = []
        for link in spec.tagging.links:
            key = self._key(link, asked)
            if key is None:
                continue
            if link.kind == records.AVOID_STRANGERS and link.amount and key[1]:
                keys += (key[1],)
            mask, domains = -1, 0
            if link.kind == records.SPREAD:
                spread = shape.spread[link.spread]
                selecting = (selector, own_choices) if spread.honor_selectors else ((), ())
                counted = tuple(each.term.level for each in shape.spread)
                mask = self._cluster.mask(
                    NodeRule(*selecting, tolerations if spread.honor_taints else None, counted, False)
                )
                domains = spread.min_domains
            own = link.tag in spec.tagging.carried and link.kind not in _BETWEEN_GANGS
            rules.append((link.kind, link.tag, key[0], own, link.amount, domains, mask))
        keys = tuple(key for key in dict.fromkeys(keys) if key not in placed)
        return _Ask(shape.requests, NodeRule(selector, choices, tolerations, placed), keys, tuple(rules))

    def _key(self, link: Link, asked: Dependencies) -> tuple[int, int] | None:
        """The kernels' key for a link, and its level in the tier tree if it has one."""
        if not link.level:
            return records.NODE_KEY if link.level is None else records.CLUSTER_KEY, 0
        if link.kind not in _BETWEEN_GANGS:
            return self._cluster.key(link.level), 0
        level = self._references.tiers.ask(link.level, asked)
        if not isinstance(level, int):
            return None
        return self._cluster.key(-level) if level else records.CLUSTER_KEY, -level

    def _first_rule(self, rules: tuple[tuple[int, ...], ...]) -> int:
        if (first := self._rules.get(rules)) is None:
            first = self._rules[rules] = self._arrays.rules.extend(list(rules))
        return first


def _in_common(asks: list[_Ask]) -> _Ask:
    """A pod that any of several leaves' pods could stand in for, whose room bounds theirs together."""
    if len(asks) <= 1:
        return asks[0] if asks else _Ask((), NodeRule(), (), ())
    first, *rest = asks
    others = [dict(ask.requests) for ask in rest]
    least = ((name, min(amount, *(each.get(name, 0) for each in others))) for name, amount in first.requests)
    rule = first.rule
    if any(ask.rule != rule for ask in rest):
        rule = NodeRule(tuple(each for each in rule.selector if all(each in ask.rule.selector for ask in rest)))
    return _Ask(
        tuple(pair for pair in least if pair[1]),
        rule,
        tuple(key for key in first.keys if all(key in ask.keys for ask in rest)),
        tuple(
            each
            for each in first.rules
            if each[0] <= records.AVOID_STRANGERS and all(each in ask.rules for ask in rest)
        ),
    )


def _traits(outline: Outline, names_levels: bool) -> int:
    kinds = {link.kind for spec in outline.specs if spec.tagging for link in spec.tagging.links}
    return (
        records.HAS_LEVELS * (names_levels or outline.stay_close or records.AVOID_STRANGERS in kinds)
        | records.HAS_RULES * any(kind < records.PREFER for kind in kinds)
        | records.ORDER_MATTERS * (records.NEED in kinds or records.SPREAD in kinds)
    )
