"""Reads a study from a YAML or JSON file, or from a mapping."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import structs

from ....adapters.config_file import read_mapping
from ....adapters.files.objects import checked_size
from ....engine.errors import InputError
from ..study import POLICIES, Policy, Study


def _fault(error: msgspec.ValidationError) -> str:
    message, _, path = str(error).partition(" - at ")
    return ": ".join([*re.findall(r"\w+", path), message])


def policy_named(name: str) -> Policy:
    if name not in POLICIES:
        raise InputError(f"no policy is named {name!r}; those built in are {', '.join(POLICIES)}")
    return POLICIES[name]


def _policy(name: str, settings: object) -> Policy:
    """A name without settings is a built-in policy."""
    try:
        policy = policy_named(name) if settings is None else msgspec.convert(settings, Policy, strict=False)
        return structs.replace(policy, config=policy.config.checked())
    except msgspec.ValidationError as error:
        raise InputError(f"policies: {name}: {_fault(error)}") from None
    except InputError as error:
        raise InputError(f"policies: {name}: {error}") from None


def read_study(source: object) -> Study:
    if isinstance(source, Study):
        return source
    if isinstance(source, str | os.PathLike):
        name, settings = os.fspath(source), read_mapping(Path(source))
    elif source is None or isinstance(source, Mapping):
        name, settings = "study", dict(source or {})
        checked_size(settings, name)
    else:
        raise InputError(f"study: expected a path or a mapping, not {type(source).__name__}")
    policies = settings.pop("policies", None) or {}
    if isinstance(policies, list | tuple):
        policies = dict.fromkeys(policies) if all(isinstance(each, str) for each in policies) else None
    try:
        if not isinstance(policies, Mapping):
            raise InputError("policies: is neither a mapping nor a list of names")
        # YAML 1.1 takes 1e9 for text, so numbers may come as text.
        study = msgspec.convert(settings, Study, strict=False)
        return structs.replace(study, policies={str(key): _policy(key, each) for key, each in policies.items()})
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {_fault(error)}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
