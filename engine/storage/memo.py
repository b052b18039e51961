"""Remembers answers and who depends on them, so that a change redoes only the work that it affects."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from itertools import count
from typing import Generic, TypeVar

from .forking import Mutable

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")
Dependency = TypeVar("Dependency", bound=Hashable)
Dependent = TypeVar("Dependent", bound=Hashable)

#: The ids of the answers that one piece of work depends on.
Dependencies = set[int]

_DEPENDENCY_IDS = count()


class Dependents(Mutable, Generic[Dependency, Dependent]):
    """Owns the map from each dependency to its dependents. A dependency that has none takes no memory."""

    def __init__(self) -> None:
        self._dependents: dict[Dependency, set[Dependent]] = {}

    def add(self, dependent: Dependent, dependencies: Iterable[Dependency]) -> None:
        for dependency in dependencies:
            if (known := self._dependents.get(dependency)) is None:
                self._dependents[dependency] = {dependent}
            else:
                known.add(dependent)

    def remove(self, dependent: Dependent, dependencies: Iterable[Dependency]) -> None:
        for dependency in dependencies:
            if (known := self._dependents.get(dependency)) is not None:
                known.discard(dependent)
                if not known:
                    del self._dependents[dependency]

    def of(self, dependencies: Iterable[Dependency]) -> set[Dependent]:
        """Whatever depends on any of these."""
        found: set[Dependent] = set()
        for dependency in dependencies:
            found.update(self._dependents.get(dependency, ()))
        return found

    def __contains__(self, dependency: object) -> bool:
        return dependency in self._dependents

    def __len__(self) -> int:
        return len(self._dependents)


class Memo(Mutable, Generic[Question, Answer]):
    """Owns the answers of one function, each under a dependency id that is never used again once it is dropped.

    `used` holds the ids that something still depends on. `resolve` must not be a method of the Memo's owner, or the
    two form a reference cycle.
    """

    def __init__(self, resolve: Callable[[Question], Answer], used: Container[int]) -> None:
        self._resolve = resolve
        self._used = used
        self._entries: dict[Question, tuple[Answer, int]] = {}

    def ask(self, question: Question, asked: Dependencies) -> Answer:
        """The answer, whose id is added to `asked`."""
        if (entry := self._entries.get(question)) is None:
            entry = self._entries[question] = (self._resolve(question), next(_DEPENDENCY_IDS))
        asked.add(entry[1])
        return entry[0]

    def refresh(self, only: Iterable[Question] | None = None) -> Dependencies:
        """Ask every question again, or only these. Drops answers that are changed or unused, and returns their ids."""
        dropped: Dependencies = set()
        for question in list(self._entries) if only is None else filter(self._entries.__contains__, only):
            answer, dependency = self._entries[question]
            if dependency not in self._used or self._resolve(question) != answer:
                dropped.add(dependency)
                del self._entries[question]
        return dropped

    def items(self) -> Iterator[tuple[Question, Answer]]:
        return ((question, entry[0]) for question, entry in self._entries.items())

    def prune(self) -> None:
        """Drop the answers that nothing depends on."""
        self._entries = {question: entry for question, entry in self._entries.items() if entry[1] in self._used}

    def __len__(self) -> int:
        return len(self._entries)
