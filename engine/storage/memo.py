"""Answers that gangs depend on, remembered together with who asked, so that a change reloads only those gangs."""

from collections.abc import Callable, Hashable
from itertools import count
from typing import Generic, TypeVar

from .forking import Mutable
from .store import Id

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")

#: The tickets of the answers that one gang depends on.
Asked = set[int]
#: The gangs that depend on each ticket.
Askers = dict[int, set[Id]]

_TICKETS = count()


class Lookup(Mutable, Generic[Question, Answer]):
    def __init__(self, resolve: Callable[[Question], Answer], askers: Askers) -> None:
        self._resolve = resolve
        self._askers = askers
        self._entries: dict[Question, tuple[Answer, int]] = {}

    def ask(self, question: Question, asked: Asked) -> Answer:
        if (entry := self._entries.get(question)) is None:
            entry = self._entries[question] = (self._resolve(question), next(_TICKETS))
            self._askers[entry[1]] = set()
        asked.add(entry[1])
        return entry[0]

    def refresh(self, only: set[Question] | None = None) -> set[Id]:
        """Ask every question again. Returns the gangs whose answer changed."""
        affected: set[Id] = set()
        for question in list(self._entries if only is None else only & self._entries.keys()):
            answer, ticket = self._entries[question]
            if not self._askers[ticket] or self._resolve(question) != answer:
                affected |= self._askers.pop(ticket)
                del self._entries[question]
        return affected

    def __len__(self) -> int:
        return len(self._entries)
