"""Rules between pods, as tags: a pod carries some, and its rules avoid, need or spread over the carriers of others."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from ...kernels import records
from ..model.rows import Gang, Labels, Port, Selector, Shape, Term
from ..model.selectors import matches
from ..storage.arrays import Arrays
from ..storage.forking import Mutable

_WILDCARD = "0.0.0.0"
Item = TypeVar("Item")


class Matcher(NamedTuple):
    """The pods that meet all of some terms, or whose gangs do."""

    terms: tuple[Term, ...]
    of_gangs: bool = False
    #: Spread does not count pods that are terminating.
    staying: bool = False
    #: Stands for the owners of the term, whom the pods that it matches have to avoid.
    owners: bool = False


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


class Tagging(NamedTuple):
    carried: tuple[int, ...] = ()
    links: tuple[Link, ...] = ()


UNTAGGED = Tagging()


def _plain(term: Term) -> Term:
    return Term("", term.selector, term.namespaces, term.namespace_selector)


def matchers_of_shape(shape: Shape) -> Iterator[Matcher]:
    if shape.affinity:
        yield Matcher(tuple(map(_plain, shape.affinity)))
    for term in shape.anti_affinity:
        yield Matcher((_plain(term),))
        yield Matcher((term,), owners=True)
    yield from (Matcher((_plain(each.term),), staying=True) for each in shape.spread)
    yield from (Matcher((_plain(each.term),)) for each in shape.pod_preferences)


def matchers_of_gang(row: Gang) -> Iterator[Matcher]:
    for term in row.anti_affinity:
        yield Matcher((_plain(term),), of_gangs=True)
        yield Matcher((term,), of_gangs=True, owners=True)
    yield from (Matcher((_plain(each.term),), of_gangs=True) for each in row.preferences)


def has_terms(shape: Shape) -> bool:
    return bool(shape.affinity or shape.anti_affinity or shape.spread or shape.pod_preferences)


class BySelector(Mutable, Generic[Item]):
    """Finds the few items whose selectors might match some labels, by one pair that each selector demands."""

    def __init__(self) -> None:
        self._by_pair: dict[tuple[str, str], list[Item]] = {}
        self._others: list[Item] = []

    def add(self, selector: Selector, item: Item) -> None:
        choices = [[(each.key, value) for value in set(each.values)] for each in selector if each.operator == "In"]
        if not choices:
            self._others.append(item)
        for pair in min(choices, key=self._crowding, default=()):
            self._by_pair.setdefault(pair, []).append(item)

    def _crowding(self, pairs: list[tuple[str, str]]) -> int:
        return sum(len(self._by_pair.get(pair, ())) for pair in pairs)

    def candidates(self, labels: Labels) -> list[Item]:
        return [*self._others, *(item for pair in labels.items() for item in self._by_pair.get(pair, ()))]


class Tags(Mutable):
    def __init__(self, arrays: Arrays) -> None:
        self.matchers: dict[Matcher, int] = {}
        self._arrays = arrays
        self._others: dict[Hashable, int] = {}
        self._of_pods: BySelector[Matcher] = BySelector()
        self._of_gangs: BySelector[Matcher] = BySelector()

    def register(self, matchers: Iterable[Matcher]) -> list[Matcher]:
        """Returns those that are new, which pods that are already loaded know nothing of."""
        new = [matcher for matcher in dict.fromkeys(matchers) if matcher not in self.matchers]
        for matcher in new:
            self.matchers[matcher] = self._arrays.tags.add((-1, 0))
            (self._of_gangs if matcher.of_gangs else self._of_pods).add(matcher.terms[0].selector, matcher)
        return new

    def might_select(self, labels: Labels) -> bool:
        candidates = self._of_pods.candidates(labels) + self._of_gangs.candidates(labels)
        return any(matches(each.terms[0].selector, labels) for each in candidates)

    def _tag(self, name: Hashable) -> int:
        if (tag := self._others.get(name)) is None:
            tag = self._others[name] = self._arrays.tags.add((-1, 0))
        return tag

    def tagging(
        self, shape: Shape, labels: Labels, gang: Gang, claims: tuple[Hashable, ...], scope: "Scope", staying: bool
    ) -> Tagging:
        if not (self.matchers or shape.ports or claims):
            return UNTAGGED
        carried: set[int] = set()
        links = set(self._own_links(shape, gang, carried))
        for port in shape.ports:
            links.update(self._port_links(port, carried))
        for claim in claims:
            carried.add(self._tag(claim))
            links.add(Link(records.AVOID, self._tag(claim), ""))
        for index, seen in ((self._of_pods, labels), (self._of_gangs, gang.labels)):
            for matcher in index.candidates(seen):
                if (matcher.staying and not staying) or not is_matched(matcher, seen, scope):
                    continue
                if matcher.owners:
                    kind = records.AVOID_STRANGERS if matcher.of_gangs else records.AVOID
                    links.add(Link(kind, self.matchers[matcher], matcher.terms[0].level))
                else:
                    carried.add(self.matchers[matcher])
        return Tagging(
            tuple(sorted(carried)), tuple(sorted(links, key=lambda link: (link.kind, link.tag, link.level or "")))
        )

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
            for term in terms:
                carried.add(tags[Matcher((term,), of_gangs, owners=True)])
                kind = records.AVOID_STRANGERS if of_gangs else records.AVOID
                yield Link(kind, tags[Matcher((_plain(term),), of_gangs)], term.level, of_gangs)
        for place, spread in enumerate(shape.spread):
            tag = tags[Matcher((_plain(spread.term),), staying=True)]
            yield Link(records.SPREAD, tag, spread.term.level, spread.max_skew, place)
        for preferences, of_gangs in ((shape.pod_preferences, False), (gang.preferences, True)):
            for each in preferences:
                kind = records.PREFER_STRANGERS if of_gangs else records.PREFER
                yield Link(kind, tags[Matcher((_plain(each.term),), of_gangs)], each.term.level, each.weight)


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
