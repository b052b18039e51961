"""Answers that gangs depend on, remembered together with who asked, so that a change reloads only those gangs."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from .store import Id

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")


class Entry(Generic[Answer]):
    __slots__ = ("answer", "askers")

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.askers: set[Id] = set()


#: Everything that one gang has asked.
Asked = list[Entry[Any]]


class Lookup(Generic[Question, Answer]):
    def __init__(self, resolve: Callable[[Question], Answer]) -> None:
        self._resolve = resolve
        self._entries: dict[Question, Entry[Answer]] = {}

    def ask(self, question: Question, asked: Asked) -> Answer:
        if (entry := self._entries.get(question)) is None:
            entry = self._entries[question] = Entry(self._resolve(question))
        asked.append(entry)
        return entry.answer

    def refresh(self, only: set[Question] | None = None) -> set[Id]:
        """Ask every question again. Returns the gangs whose answer changed."""
        affected: set[Id] = set()
        for question in list(self._entries if only is None else only & self._entries.keys()):
            entry = self._entries[question]
            if not entry.askers or self._resolve(question) != entry.answer:
                affected |= entry.askers
                del self._entries[question]
        return affected

    def __len__(self) -> int:
        return len(self._entries)
