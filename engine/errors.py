"""The error that bad input raises."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. `problems` has one line per bad object, naming its file, object and field."""

    def __init__(self, problems: str | Iterable[str]) -> None:
        self.problems: tuple[str, ...] = (problems,) if isinstance(problems, str) else tuple(problems)
        super().__init__("\n".join(self.problems))
