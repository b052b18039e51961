"""Reads a config file, in YAML or JSON."""

import difflib
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from ..engine.config import Config
from ..engine.errors import InputError
from .files import lenient, text
from .files.manifests import Manifest


def read_config(path: str | PathLike[str], **defaults: object) -> Config:
    """Raises an InputError that names the file and every bad key."""
    settings = read_mapping(Path(path))
    if problems := [f"{path}: {key}: {fault}" for key, value in settings.items() if (fault := _fault(key, value))]:
        raise InputError(problems)
    return msgspec.convert(defaults | settings, Config)


def read_mapping(path: Path) -> dict[str, Any]:
    # Imported here so that commands without a config file load no YAML parser.
    from .files.yaml_events import Parser

    name = str(path)
    try:
        with path.open("rb") as file:
            data = text.to_utf8(text.drain(file, name), name)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    documents = [parsed.value for parsed in Parser(name, len(data)).parse(data, 1) if parsed.value is not None]
    if len(documents) > 1:
        raise InputError(f"{name}: a config file holds one document, and this has {len(documents)}")
    body = msgspec.json.encode(documents[0] if documents else {})
    # Decoding to no particular type keeps nulls, which mean something here.
    settings = lenient.decode(Manifest("", "config", body, name, marked=True), msgspec.json.Decoder())
    if not isinstance(settings, dict):
        raise InputError(f"{name}: a config file holds a mapping of keys to values")
    return settings


def _fault(key: str, value: object) -> str | None:
    keys = Config.__struct_fields__
    if key not in keys:
        close = difflib.get_close_matches(key, keys, n=1)
        return f"no such key; did you mean {close[0]}?" if close else f"no such key; the keys are {', '.join(keys)}"
    try:
        msgspec.convert({key: value}, Config).checked()
    except msgspec.ValidationError as error:
        fault = str(error).partition(" - at ")[0]
        return f"{fault}; quote it" if fault.startswith("Expected `str`, got") else fault
    except InputError as error:
        return str(error).removeprefix(f"config: {key}: ")
    return None
