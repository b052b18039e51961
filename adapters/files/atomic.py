"""Writes a file so that a reader, or a crash, sees either the old content or the new."""

import os
from pathlib import Path


def write_atomically(path: Path, data: bytes, private: bool = True) -> None:
    """A file that exists keeps its mode. A new one that is `private` is for its owner alone."""
    path = path.resolve()
    temporary = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
