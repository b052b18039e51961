"""Structured logs: one JSON object a line, so that users' text stays text."""

import json
import logging
import sys
from datetime import UTC, datetime

_LOGGER = logging.getLogger("gangpack")
_ENCODER = json.JSONEncoder(default=str)


def info(message: str, **fields: object) -> None:
    _log(logging.INFO, message, fields)


def warning(message: str, **fields: object) -> None:
    _log(logging.WARNING, message, fields)


def _log(level: int, message: str, fields: dict[str, object]) -> None:
    """There is a line for each gang, so this skips the search for the caller."""
    if _LOGGER.isEnabledFor(level):
        _LOGGER.handle(_LOGGER.makeRecord(_LOGGER.name, level, "", 0, message, (), None, extra={"fields": fields}))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return _ENCODER.encode(line)


def to_standard_error() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _LOGGER.setLevel(logging.INFO)
