"""Turns stored bytes into UTF-8, whatever their compression and encoding."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ...engine.errors import InputError
from . import limits

BLOCK_BYTES = 256 << 10
GZIP = b"\x1f\x8b"
_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"BZh9": "bzip2"}


def check_size(size: int, name: str) -> None:
    if size > limits.MAX_BYTES:
        raise InputError(f"{name}: larger than the limit of {limits.MAX_BYTES:,} bytes; split it into several files")


def blocks(stream: IO[Any] | gzip.GzipFile, name: str) -> Iterator[bytes]:
    """All that is left of a binary or text stream."""
    size = 0
    while block := stream.read(BLOCK_BYTES):
        data = block.encode() if isinstance(block, str) else block
        check_size(size := size + len(data), name)
        yield data


def joined(parts: Iterable[bytes]) -> bytes:
    """Unlike `bytes.join`, this never holds the text twice."""
    buffer = io.BytesIO()
    buffer.writelines(parts)
    return buffer.getvalue()


def drain(stream: IO[Any], name: str) -> bytes:
    return joined(blocks(stream, name))


def to_utf8(data: bytes, name: str) -> bytes:
    return recoded(joined(gunzipped(data, name)) if data.startswith(GZIP) else data, name)


def recoded(data: bytes, name: str) -> bytes:
    check_size(len(data), name)
    if archive := _ARCHIVES.get(data[:4]):
        raise InputError(f"{name}: is compressed with {archive}; unpack it, or use gzip")
    encoding = json.detect_encoding(data)
    # ASCII needs no copy.
    if encoding == "utf-8" and data.isascii():
        return data
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        shown = encoding.removesuffix("-sig").upper()
        raise InputError(f"{name}:{line}: not valid {shown} text; save the file as UTF-8") from None
    # Files joined with `cat` have a mark at the start of each part.
    return (data if encoding == "utf-8" else text.encode()).replace(b"\n" + codecs.BOM_UTF8, b"\n")


def gunzipped(data: bytes, name: str) -> Iterator[bytes]:
    packed, size = io.BytesIO(data), 0
    try:
        for block in blocks(gzip.GzipFile(fileobj=packed), name):
            if (size := size + len(block)) > max(limits.GZIP_ALLOWANCE, limits.MAX_GZIP_RATIO * packed.tell()):
                raise InputError(f"{name}: expands more than the limit of {limits.MAX_GZIP_RATIO} times")
            yield block
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name}: damaged gzip data: {error}") from None
