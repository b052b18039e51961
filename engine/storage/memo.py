"""Answers that gangs depend on, remembered together with who asked, so that a change reloads only those gangs."""

from collections.abc import Callable, Hashable
from itertools import count
from typing import Generic, TypeVar

from .forking import Mutable
from .store import Id

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")

#: The ids of the answers that one gang depends on.
Dependencies = set[int]
#: The gangs that depend on each dependency.
Dependents = dict[int, set[Id]]

_DEPENDENCY_IDS = count()


class Memo(Mutable, Generic[Question, Answer]):
    def __init__(self, resolve: Callable[[Question], Answer], dependents: Dependents) -> None:
        self._resolve = resolve
        self._dependents = dependents
        self._entries: dict[Question, tuple[Answer, int]] = {}

    def ask(self, question: Question, asked: Dependencies) -> Answer:
        if (entry := self._entries.get(question)) is None:
            entry = self._entries[question] = (self._resolve(question), next(_DEPENDENCY_IDS))
            self._dependents[entry[1]] = set()
        asked.add(entry[1])
        return entry[0]

    def refresh(self, only: set[Question] | None = None) -> set[Id]:
        """Ask every question again. Returns the gangs whose answer changed."""
        affected: set[Id] = set()
        for question in list(self._entries if only is None else only & self._entries.keys()):
            answer, dependency = self._entries[question]
            if not self._dependents[dependency] or self._resolve(question) != answer:
                affected |= self._dependents.pop(dependency)
                del self._entries[question]
        return affected

    def __len__(self) -> int:
        return len(self._entries)
