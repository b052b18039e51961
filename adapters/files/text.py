"""Turns stored bytes into UTF-8, whatever their compression and encoding."""

import codecs
import gzip
import io
import zlib
from typing import IO, Any

from ...engine.errors import InputError
from . import limits

_BLOCK = 4 << 20
# UTF-32's mark starts like UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"BZh9": "bzip2"}


def check_size(size: int, name: str) -> None:
    if size > limits.MAX_BYTES:
        raise InputError(f"{name}: larger than the limit of {limits.MAX_BYTES:,} bytes; split it into several files")


def drain(stream: IO[Any], name: str) -> bytes:
    """All that is left of a binary or text stream."""
    buffer = io.BytesIO()
    while block := stream.read(_BLOCK):
        buffer.write(block.encode() if isinstance(block, str) else block)
        check_size(buffer.tell(), name)
    return buffer.getvalue()


def to_utf8(data: bytes, name: str) -> bytes:
    check_size(len(data), name)
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data, name)
    if archive := _ARCHIVES.get(data[:4]):
        raise InputError(f"{name}: is compressed with {archive}; unpack it, or use gzip")
    encoding = _encoding(data)
    if encoding == "utf-8" and data.isascii():
        return data
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(f"{name}:{line}: not valid {encoding.upper()} text; save the file as UTF-8") from None
    if encoding != "utf-8":
        data = text.encode()
    # Files joined with `cat` have a mark at the start of each part.
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # A manifest starts with an ASCII character, whose other half in UTF-16 is zero.
    if data[:2].count(0) == 1:
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8"


def _gunzip(data: bytes, name: str) -> bytes:
    packed, buffer = io.BytesIO(data), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while block := stream.read(_BLOCK):
                buffer.write(block)
                check_size(buffer.tell(), name)
                if buffer.tell() > max(limits.GZIP_ALLOWANCE, limits.MAX_GZIP_RATIO * packed.tell()):
                    raise InputError(f"{name}: expands more than the limit of {limits.MAX_GZIP_RATIO} times")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name}: damaged gzip data: {error}") from None
    return buffer.getvalue()
