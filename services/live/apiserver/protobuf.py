"""Adds a finalizer to an object in Kubernetes' protobuf encoding, and leaves every other byte as it is."""

from .client import NO_REPLY, ApiError

_MAGIC = b"k8s\0"
#: Field numbers: the object in its envelope, the object's metadata, and the finalizers in that.
_OBJECT, _METADATA, _FINALIZERS = 2, 1, 14


def with_finalizer(encoded: bytes, finalizer: str) -> bytes:
    """A message that is given twice is merged, so a second `metadata` with only the finalizer is enough."""
    position = len(_MAGIC)
    while encoded.startswith(_MAGIC) and position < len(encoded):
        size, start = _read_number(encoded, position + 1)
        if encoded[position] >> 3 == _OBJECT:
            body = encoded[start : start + size] + _field(_METADATA, _field(_FINALIZERS, finalizer.encode()))
            return encoded[:position] + _field(_OBJECT, body) + encoded[start + size :]
        position = start + size
    raise ApiError(NO_REPLY, "unreadable reply: it is not a Kubernetes object in protobuf")


def _read_number(data: bytes, position: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for place, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, position + place + 1
    return 0, len(data)


def _field(number: int, body: bytes) -> bytes:
    head, size = bytearray([number << 3 | 2]), len(body)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + body
