"""Reads a config file."""

from os import PathLike
from pathlib import Path

import msgspec

from ..engine.config import Config
from ..engine.errors import InputError


def read_config(path: str | PathLike[str]) -> Config:
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=Config).checked()
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from None
