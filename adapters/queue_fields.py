"""Fields that the objects of Kueue and Volcano have in common. Errors start with the field."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from ..engine.errors import InputError
from ..engine.model.quantity import amount
from ..engine.model.rows import MAX_AMOUNT, Notice, Row

T = TypeVar("T")


def quota_amount(resource: str, value: object, field: str) -> int:
    """People write a huge quota to mean no limit, so one that is too large to hold is the largest there is."""
    try:
        return amount(resource, value)
    except InputError as error:
        if str(error).endswith(f"is more than {MAX_AMOUNT}"):
            return MAX_AMOUNT
        raise InputError(f"{field}: {error}") from None


def choice(text: str, meanings: Mapping[str, T], field: str) -> T:
    """What one of a field's values means. The first is its default."""
    if not text:
        return next(iter(meanings.values()))
    if text not in meanings:
        raise InputError(f"{field}: {text!r:.60} is none of {', '.join(meanings)}")
    return meanings[text]


def with_notices(row: Row, messages: Iterable[str]) -> list[Row]:
    message = "; ".join(messages)
    return [row, Notice(kind=row.kind, namespace=row.namespace, name=row.name, message=message)] if message else [row]
