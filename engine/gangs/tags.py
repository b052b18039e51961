"""Rules between pods, as tags: a pod carries some, and its rules avoid, need or spread over the carriers of others."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...kernels import records
from ..model.rows import Gang, Labels, NodeLimit, Port, Requirement, Shape, Spreading, Term
from ..model.selectors import matches
from ..nodes.cards import demand_of
from ..storage.arrays import Array, Arrays
from ..storage.by_selector import BySelector
from ..storage.forking import Mutable
from ..storage.runs import Interned, Sweep
from ..volumes.needs import ClaimRule, needs_of

_WILDCARD = "0.0.0.0"
#: With more marks than this for each pod, matchers that no rule needs are given up although pods match them.
_MOST_MARKS = 8


class Matcher(NamedTuple):
    """The pods that meet all of some terms, or whose gangs do."""

    terms: tuple[Term, ...]
    of_gangs: bool = False
    #: Spread does not count pods that are terminating.
    staying: bool = False
    #: Stands for the owners of the term, whom the pods that it matches have to avoid.
    owners: bool = False
    #: The owners' terms each leave out the pods with one value of this label, which `terms` does not say.
    except_by: str | None = None


class Link(NamedTuple):
    """A rule, before its level and nodes are looked up."""

    kind: int
    tag: int
    #: A label or tier; null is the node itself, and empty the whole cluster.
    level: str | None
    #: A skew or a weight. Between gangs, 1 marks the gang's own term rather than another's.
    amount: int = 0
    #: For a spread, its place in the shape's list.
    spread: int = -1
    #: A tag for some of the carriers of `tag`, which do not count.
    exempt: int = -1
    #: A queue's limit, and what the pod adds to its use in the units of quota.
    limit: tuple[NodeLimit, int] | None = None


class Tagging(NamedTuple):
    carried: tuple[int, ...] = ()
    links: tuple[Link, ...] = ()
    #: It starts alone, so that the other pods of its gang count for its share.
    is_alone: bool = False

    def includes_self(self, link: Link) -> bool:
        """Whether the pod is one of those that a link of its own counts."""
        if link.kind == records.SHARE and not self.is_alone:
            return False
        return link.tag in self.carried and link.exempt not in self.carried


UNTAGGED = Tagging()


def _plain(term: Term) -> Term:
    return Term("", term.selector, term.namespaces, term.namespace_selector)


def _split(term: Term) -> tuple[Term, Requirement | None]:
    """A term that leaves out one value of a label, as the term without that and the requirement that finds those pods.

    Groups that each avoid all the others then share one tag. With a tag per term, each pod would carry them all.
    """
    for each in reversed(term.selector):
        if each.operator == "NotIn" and len(each.values) == 1:
            rest = tuple(other for other in term.selector if other != each)
            return replace(term, selector=rest), Requirement(each.key, "In", each.values)
    return term, None


def _selected_by(term: Term, of_gangs: bool) -> tuple[Matcher, ...]:
    """The matcher for a term's pods, followed by one for those that it leaves out, if it has such."""
    wider, left_out = _split(_plain(term))
    terms = (wider,) if left_out is None else (wider, replace(wider, selector=(*wider.selector, left_out)))
    return tuple(Matcher((each,), of_gangs) for each in terms)


def _owners_of(term: Term, of_gangs: bool) -> tuple[Matcher, str | None]:
    """The matcher for a term's owners, and the value of its label that this term leaves out."""
    wider, left_out = _split(term)
    if left_out is None:
        return Matcher((term,), of_gangs, owners=True), None
    return Matcher((wider,), of_gangs, owners=True, except_by=left_out.key), left_out.values[0]


def _matchers_of_terms(avoided: Iterable[Term], preferred: Iterable[Term], of_gangs: bool) -> Iterator[Matcher]:
    for term in avoided:
        yield from _selected_by(term, of_gangs)
        yield _owners_of(term, of_gangs)[0]
    for term in preferred:
        yield from _selected_by(term, of_gangs)


def matchers_of_shape(shape: Shape) -> Iterator[Matcher]:
    if shape.affinity:
        yield Matcher(tuple(map(_plain, shape.affinity)))
    yield from _matchers_of_terms(shape.anti_affinity, (each.term for each in shape.pod_preferences), False)
    yield from (Matcher((_plain(each.term),), staying=True) for each in shape.spread)


def matchers_of_gang(row: Gang) -> tuple[Matcher, ...]:
    if not (row.anti_affinity or row.preferences or row.spreading):
        return ()
    between = _matchers_of_terms(row.anti_affinity, (each.term for each in row.preferences), True)
    return (*between, *(_counted_by(row, each) for each in row.spreading))


def _counted_by(row: Gang, spreading: Spreading) -> Matcher:
    return Matcher((Term("", spreading.selector, (row.namespace,)),), of_gangs=True, staying=True)


def has_terms(shape: Shape) -> bool:
    return bool(shape.affinity or shape.anti_affinity or shape.spread or shape.pod_preferences)


class Tags(Mutable):
    """Owns the tag records: one for each matcher, port and shared claim that a loaded pod has named."""

    def __init__(self, arrays: Arrays) -> None:
        self.matchers: dict[Matcher, int] = {}
        self._arrays = arrays
        #: A matcher's tag has a key of its own, as pods may still carry it after the matcher has been given up.
        self._tags: Interned[Hashable] = Interned(arrays.tags)
        self._of_pods: BySelector[Matcher] = BySelector()
        self._of_gangs: BySelector[Matcher] = BySelector()

    def register(self, matchers: Iterable[Matcher]) -> list[Matcher]:
        """Returns those that are new, which pods that are already loaded know nothing of."""
        new = [matcher for matcher in dict.fromkeys(matchers) if matcher not in self.matchers]
        for matcher in new:
            self.matchers[matcher] = self._tag(object())
            self._index_of(matcher).add(matcher.terms[0].selector, matcher)
        return new

    def _index_of(self, matcher: Matcher) -> BySelector[Matcher]:
        return self._of_gangs if matcher.of_gangs else self._of_pods

    def _tag(self, name: Hashable) -> int:
        if (tag := self._tags.first.get(name)) is None:
            tag, table = self._tags.add(name), self._arrays.tags
            table.rows[tag] = table.record(head=-1)
        return tag

    def footprint(self) -> int:
        return len(self._tags)

    def sweep(self, sweep: Sweep, in_rules: Array, carried: Array, pods: int) -> None:
        """Free the tags that are in no rule and that none of the pods carries, and give up their matchers."""
        unneeded = {tag for _, tag in self._tags.sweep(sweep, in_rules, carried)}
        if len(carried) > _MOST_MARKS * pods:
            selecting = np.array([tag for matcher, tag in self.matchers.items() if not matcher.owners], np.intp)
            unneeded.update(sweep.unused(selecting, in_rules))
        for matcher in [matcher for matcher, tag in self.matchers.items() if tag in unneeded]:
            del self.matchers[matcher]
            self._index_of(matcher).remove(matcher.terms[0].selector, matcher)

    def tagging(self, shape: Shape, labels: Labels, gang: Gang, scope: "Scope", staying: bool) -> Tagging:
        shared = needs_of(shape).rules
        if (demand := demand_of(shape)) and demand.group:
            shared += (ClaimRule(records.NEED, ("devices", demand.group), None),)
        if not (self.matchers or shape.ports or shared):
            return UNTAGGED
        carried: set[int] = set()
        links = set(self._own_links(shape, gang, carried))
        for port in shape.ports:
            links.update(self._port_links(port, carried))
        for rule in shared:
            tag, exempt = self._tag(rule.tag), -1 if rule.exempt is None else self._tag(rule.exempt)
            carried.update({tag, exempt} - {-1})
            links.add(Link(rule.kind, tag, rule.level, rule.kind == records.NEED, exempt=exempt))
        for index, seen in ((self._of_pods, labels), (self._of_gangs, gang.labels)):
            for matcher in index.candidates(seen):
                if (matcher.staying and not staying) or not is_matched(matcher, seen, scope):
                    continue
                if matcher.owners:
                    kind = records.AVOID_OTHER_GANGS if matcher.of_gangs else records.AVOID
                    value = None if matcher.except_by is None else seen.get(matcher.except_by)
                    exempt = -1 if value is None else self._tag((matcher, value))
                    links.add(Link(kind, self.matchers[matcher], matcher.terms[0].level, exempt=exempt))
                else:
                    carried.add(self.matchers[matcher])
        return Tagging(
            tuple(sorted(carried)),
            tuple(sorted(links, key=lambda link: (link.kind, link.tag, link.level or "", link.exempt))),
        )

    def spread_out(self, tagging: Tagging, gang: Gang) -> Tagging:
        """The same for a pod of a gang that has yet to start, under its `spreading`."""
        links = (
            Link(kind, self.matchers[_counted_by(gang, each)], each.level, each.max_share if each.required else -1)
            for each in gang.spreading
            for kind in [records.SHARE if each.required else records.PREFER]
        )
        return tagging._replace(links=(*tagging.links, *links), is_alone=gang.independent)

    def limited(
        self, tagging: Tagging, queue: Hashable, limits: tuple[NodeLimit, ...], amounts: dict[str, int]
    ) -> Tagging:
        """The same for a pod in a queue that has limits on some nodes."""
        tag = self._tag(("queue", queue))
        links = (Link(records.LIMIT, tag, None, limit=(each, amounts.get(each.resource, 0))) for each in limits)
        return tagging._replace(carried=(*tagging.carried, tag), links=(*tagging.links, *links))

    def _port_links(self, port: Port, carried: set[int]) -> Iterator[Link]:
        exact, on_any = (self._tag((port.protocol, port.port, ip)) for ip in (port.ip, None))
        carried.update((exact, on_any))
        if port.ip == _WILDCARD:
            yield Link(records.AVOID, on_any, None)
        else:
            yield Link(records.AVOID, exact, None)
            yield Link(records.AVOID, self._tag((port.protocol, port.port, _WILDCARD)), None)

    def _own_links(self, shape: Shape, gang: Gang, carried: set[int]) -> Iterator[Link]:
        tags = self.matchers
        for term in shape.affinity:
            yield Link(records.NEED, tags[Matcher(tuple(map(_plain, shape.affinity)))], term.level)
        for terms, of_gangs in ((shape.anti_affinity, False), (gang.anti_affinity, True)):
            carried.update(self._owner_tags(terms, of_gangs))
            kind = records.AVOID_OTHER_GANGS if of_gangs else records.AVOID
            yield from (self._link(kind, term, of_gangs, of_gangs) for term in terms)
        for place, spread in enumerate(shape.spread):
            tag = tags[Matcher((_plain(spread.term),), staying=True)]
            yield Link(records.SPREAD, tag, spread.term.level, spread.max_skew, place)
        for preferences, of_gangs in ((shape.pod_preferences, False), (gang.preferences, True)):
            for each in preferences:
                kind = records.PREFER_OTHER_GANGS if of_gangs else records.PREFER
                yield self._link(kind, each.term, of_gangs, each.weight)

    def _link(self, kind: int, term: Term, of_gangs: bool, amount: int) -> Link:
        tag, *exempt = (self.matchers[each] for each in _selected_by(term, of_gangs))
        return Link(kind, tag, term.level, amount, exempt=exempt[0] if exempt else -1)

    def _owner_tags(self, terms: Iterable[Term], of_gangs: bool) -> Iterator[int]:
        left_out: dict[Matcher, set[str | None]] = {}
        for term in terms:
            matcher, value = _owners_of(term, of_gangs)
            left_out.setdefault(matcher, set()).add(value)
        for matcher, values in left_out.items():
            yield self.matchers[matcher]
            # Two terms that leave out different values leave out no pod between them.
            if matcher.except_by is not None and len(values) == 1:
                yield self._tag((matcher, *values))


class Scope(NamedTuple):
    namespace: str
    #: Looks up the namespace's labels.
    labels: Callable[[], Labels]


def is_matched(matcher: Matcher, labels: Labels, scope: Scope) -> bool:
    return all(
        matches(term.selector, labels)
        and (
            scope.namespace in term.namespaces
            or (term.namespace_selector is not None and matches(term.namespace_selector, scope.labels()))
        )
        for term in matcher.terms
    )
