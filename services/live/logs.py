"""Log records whose details are in the attribute `fields`. The command decides where they go."""

import logging

_LOGGER = logging.getLogger("gangpack")


def info(message: str, **fields: object) -> None:
    _log(logging.INFO, message, fields)


def warning(message: str, **fields: object) -> None:
    _log(logging.WARNING, message, fields)


def _log(level: int, message: str, fields: dict[str, object]) -> None:
    """There is a line for each gang, so this skips the search for the caller."""
    if _LOGGER.isEnabledFor(level):
        _LOGGER.handle(_LOGGER.makeRecord(_LOGGER.name, level, "", 0, message, (), None, extra={"fields": fields}))
