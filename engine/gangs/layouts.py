"""Works out which nodes, levels and rules each part of a gang has, once for each choice of flavors."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ...kernels import records
from ..model.rows import NODE_NAME, NodeLimit, Requirement, Shape
from ..model.status import Status, first_status
from ..nodes.cluster import Cluster, KeyName, NodePreferences, NodeRule
from ..nodes.levels import Levels, Named, Question
from ..queues.admission import Admission
from ..storage.arrays import Array, Arrays
from ..storage.forking import Mutable
from ..storage.memo import Dependencies
from ..storage.resources import LARGEST, Resources
from ..storage.runs import Interned, Sweep
from .costs import Costs
from .flavors import MOST_OPTIONS, Picked, choices_for, combinations
from .outline import Outline, PartSpec
from .references import References
from .tags import Link

_BETWEEN_GANGS = (records.AVOID_OTHER_GANGS, records.PREFER_OTHER_GANGS)


class Option(NamedTuple):
    tree: int
    #: For each of the outline's `wants`.
    picked: tuple[Picked, ...]
    #: For each part, the nodes that it may use.
    masks: tuple[int, ...]
    #: For each part, what it asks of a node, leaving its levels aside.
    rules: tuple[NodeRule, ...] = ()


class _Rule(NamedTuple):
    """The fields of a rule record."""

    kind: int
    tag: int
    key: int
    own: bool
    amount: int
    min_domains: int
    mask: int
    exempt: int
    resource: int = 0
    limit: int = 0


class Layout(NamedTuple):
    """All of a gang's options that its queue and its amounts have no part in."""

    options: tuple[Option, ...]
    #: For each option and part, a fit without its request and charge. `signature` is their bytes.
    fits: Array
    signature: bytes
    traits: int
    asked: Dependencies


class _Ask(NamedTuple):
    """What a part asks, in the terms that the parts around it can have in common."""

    rule: NodeRule
    keys: tuple[KeyName, ...]
    rules: tuple[_Rule, ...]


def _named(spec: PartSpec) -> Iterator[Named]:
    if spec.locality and spec.locality.required:
        yield Named(spec.locality.tree, spec.locality.required, True)
    if spec.locality and spec.locality.preferred:
        yield Named(spec.locality.tree, spec.locality.preferred, False)
    yield from (Named(spec.slice_tree, each.level, True) for each in spec.slices)


class Layouts(Mutable):
    """Owns the layouts that have been worked out, and the rule records that they refer to."""

    def __init__(
        self,
        arrays: Arrays,
        cluster: Cluster,
        resources: Resources,
        costs: Costs,
        references: References,
        suspects: tuple[str, ...],
    ) -> None:
        self._unsuspected = (Requirement(NODE_NAME, "NotIn", suspects),) if suspects else ()
        self._arrays = arrays
        self._cluster = cluster
        self._resources = resources
        self._costs = costs
        self._references = references
        self._known: dict[tuple[object, ...], Layout] = {}
        self._rules: Interned[tuple[_Rule, ...]] = Interned(arrays.rules)

    def forget(self) -> None:
        """Call this when an answer about levels or tiers has been dropped."""
        self._known.clear()

    def footprint(self) -> int:
        return len(self._known) + len(self._rules)

    def sweep(self, sweep: Sweep, fits: Array) -> Array:
        """Free all but the rules of these fits, and return those."""
        self.forget()
        self._rules.sweep(sweep, fits["first_rule"][fits["rules"] > 0])
        return self._arrays.rules.rows.take(self._rules.indexes())

    def layout(self, admission: Admission, outline: Outline, asked: Dependencies) -> Layout | Status:
        of_queue = (admission.groups, admission.accounting, admission.nodes, admission.preferences)
        key = (*of_queue, _without_amounts(outline))
        if (layout := self._known.get(key)) is None:
            made = self._lay_out(admission, outline, mine := set[int]())
            if isinstance(made, Status):
                asked |= mine
                return made
            layout = self._known[key] = made
        return layout

    def _lay_out(self, admission: Admission, outline: Outline, asked: Dependencies) -> Layout | Status:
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
            fits = self._fits_for(admission, outline, picked, levels, named, asked)
            written += [self._arrays.fits.record(**fit) for fit in fits]
            rules = tuple(self._cluster.rule_of(fit["base_mask"]) for fit in fits)
            options.append(Option(levels.tree, picked, tuple(fit["mask"] for fit in fits), rules))
        if status := self._unknown_tier(outline, asked) or (None if options else first_status(refusals)):
            return status
        traits = _traits(outline, bool(named)) | (records.MORE_OPTIONS if more else 0)
        offers = (offer for option in options for picked in option.picked for offer in picked if offer)
        traits |= records.IN_TOPOLOGY * any(offer.levels for offer in offers)
        table = np.array(written, records.FIT_DTYPE)
        return Layout(tuple(options), table, table.tobytes(), traits, asked)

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
                if link.kind == records.AVOID_OTHER_GANGS and link.amount:
                    level = self._references.tiers.ask(link.level or "", asked)
                    if not isinstance(level, int):
                        return level or Status(
                            "Invalid", f"no HyperNode has the tier {link.level} of its anti-affinity"
                        )
        return None

    def _fits_for(
        self,
        admission: Admission,
        outline: Outline,
        picked: tuple[Picked, ...],
        levels: Levels,
        named: tuple[Named, ...],
        asked: Dependencies,
    ) -> list[dict[str, Any]]:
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
            score = -1
            if spec.shape:
                score = cluster.score(
                    NodePreferences(spec.shape.node_preferences + admission.preferences, ask.rule.tolerations or ())
                )
            stated = {each.required: numbers[each] for each in _named(spec._replace(slices=()))}
            if index == 0 and outline.stay_close:
                stated[False] = levels.deepest
            unused = records.MAX_SLICES - len(spec.slices)
            fits.append(
                {
                    "mask": cluster.mask(
                        ask.rule._replace(selector=ask.rule.selector + trusted, keys=ask.rule.keys + ask.keys)
                    ),
                    "base_mask": cluster.mask(ask.rule),
                    "first_rule": self._first_rule(ask.rules) if ask.rules else 0,
                    "rules": len(ask.rules),
                    "score": score,
                    "required": stated.get(True, 0),
                    "preferred": stated.get(False, 0),
                    "balanced": spec.balanced,
                    "slices": len(spec.slices),
                    "slice_level": [numbers[Named(spec.slice_tree, each.level, True)] for each in spec.slices]
                    + [0] * unused,
                    "slice_size": [each.size for each in spec.slices] + [1] * unused,
                }
            )
        return fits

    def _ask(
        self, admission: Admission, spec: PartSpec, picked: Picked, keys: tuple[KeyName, ...], asked: Dependencies
    ) -> _Ask:
        assert spec.shape
        assert spec.tagging
        shape, offers = spec.shape, [offer for offer in picked if offer]
        selector = tuple(dict.fromkeys((*shape.selector, *(each for offer in offers for each in offer.selector))))
        tolerations = shape.tolerations + tuple(each for offer in offers for each in offer.tolerations)
        of_shape = NodeRule.of(shape)
        choices = (*of_shape.choices, *spec.choices, *(() if admission.nodes is None else (admission.nodes,)))
        # As in Kueue, a flavor with a topology takes only nodes that have a place in it.
        placed: tuple[KeyName, ...] = tuple(dict.fromkeys(key for offer in offers for key in offer.levels or ()))
        rules = []
        for link in spec.tagging.links:
            if link.limit:
                rules.append(self._limit_rule(link.tag, *link.limit))
                continue
            key = self._key(link, asked)
            if key is None:
                continue
            if link.kind == records.AVOID_OTHER_GANGS and link.amount and key[1]:
                keys += (key[1],)
            mask, domains = -1, 0
            if link.kind == records.SPREAD:
                spread = shape.spread[link.spread]
                selecting = (selector, of_shape.choices) if spread.honor_selectors else ((), ())
                counted = tuple(each.term.level for each in shape.spread)
                mask = self._cluster.mask(
                    NodeRule(*selecting, tolerations if spread.honor_taints else None, counted, False)
                )
                domains = spread.min_domains
            own = spec.tagging.includes_self(link) and link.kind not in _BETWEEN_GANGS
            rules.append(_Rule(link.kind, link.tag, key[0], own, link.amount, domains, mask, link.exempt))
        keys = tuple(key for key in dict.fromkeys(keys) if key not in placed)
        rule = of_shape._replace(selector=selector, choices=choices, tolerations=tolerations, keys=placed)
        return _Ask(rule, keys, tuple(rules))

    def _limit_rule(self, tag: int, limit: NodeLimit, added: int) -> _Rule:
        mask = self._cluster.mask(NodeRule((Requirement(limit.key, "In", (limit.value,)),), ready=False))
        resource = self._resources.index(limit.resource)
        most = min(limit.amount * (1000 if resource == records.GPU else 1), LARGEST) - min(added, 2 * LARGEST)
        return _Rule(records.LIMIT, tag, records.NODE_KEY, True, 0, 0, mask, -1, resource, most)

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

    def _first_rule(self, rules: tuple[_Rule, ...]) -> int:
        if (first := self._rules.first.get(rules)) is None:
            first, table = self._rules.add(rules, len(rules)), self._arrays.rules
            table.rows[first : first + len(rules)] = [table.record(**rule._asdict()) for rule in rules]
        return first


def _without_amounts(outline: Outline) -> tuple[object, ...]:
    """A key that is the same for outlines that ask for the same resources, however much of them."""
    specs = [(spec._replace(shape=None), _shape_without_amounts(spec.shape)) for spec in outline.specs]
    # The shapes of `wants` are those of the specs again.
    wants = [(each.names_levels, each.fixed, each.is_promised) for each in outline.wants]
    return (*specs, *wants, outline.checks_passed, outline.stay_close)


def _shape_without_amounts(shape: Shape | None) -> Shape | None:
    return shape and replace(shape, requests=tuple([(name, 1) for name, _ in shape.requests]))


def _in_common(asks: list[_Ask]) -> _Ask:
    """What all of several leaves ask."""
    if len(asks) <= 1:
        return asks[0] if asks else _Ask(NodeRule(), (), ())
    first, *rest = asks
    rule = first.rule
    if any(ask.rule != rule for ask in rest):
        rule = NodeRule(tuple(each for each in rule.selector if all(each in ask.rule.selector for ask in rest)))
    return _Ask(
        rule,
        tuple(key for key in first.keys if all(key in ask.keys for ask in rest)),
        tuple(
            each
            for each in first.rules
            if each.kind <= records.AVOID_OTHER_GANGS and all(each in ask.rules for ask in rest)
        ),
    )


def _traits(outline: Outline, names_levels: bool) -> int:
    kinds = {link.kind for spec in outline.specs if spec.tagging for link in spec.tagging.links}
    return (
        records.HAS_LEVELS * (names_levels or outline.stay_close or records.AVOID_OTHER_GANGS in kinds)
        | records.HAS_RULES * any(kind < records.PREFER for kind in kinds)
        | records.ORDER_MATTERS * any(kind in kinds for kind in (records.NEED, records.SPREAD, records.SHARE))
    )
