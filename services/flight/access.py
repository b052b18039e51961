"""Where the service listens, and what a caller must show."""

import ipaddress
import ssl
from pathlib import Path
from typing import NamedTuple

from gangpack import InputError

TOKEN_VARIABLE = "GANGPACK_TOKEN"
_SHORTEST_TOKEN = 16


class Access(NamedTuple):
    """Made by `checked_access` alone."""

    #: As in a URI.
    host: str
    port: int
    token: str | None
    #: The certificate chain and its key.
    tls: tuple[bytes, bytes] | None

    @property
    def uri(self) -> str:
        return f"grpc+{'tls' if self.tls else 'tcp'}://{self.host}:{self.port}"


def checked_access(host: str, port: int, token: str | None, certificate: Path | None, key: Path | None) -> Access:
    try:
        # A name could resolve to anything, so the one that is allowed is not looked up.
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise InputError(f"--host: {host!r} is neither an IP address nor localhost") from None
    if not 0 <= port <= 65535:
        raise InputError(f"--port: {port} is not from 0 to 65535")
    if (certificate is None) != (key is None):
        raise InputError("give --tls-cert and --tls-key together")
    needs = {f"a token (--token-file or ${TOKEN_VARIABLE})": token, "TLS (--tls-cert and --tls-key)": key}
    if not address.is_loopback and (missing := [name for name, given in needs.items() if given is None]):
        raise InputError(f"--host: {host} is not a loopback address, so the service needs {' and '.join(missing)}")
    if token is not None and not (len(token) >= _SHORTEST_TOKEN and all("!" <= each <= "~" for each in token)):
        raise InputError(f"the token must be {_SHORTEST_TOKEN} or more ASCII characters, without spaces")
    tls = _read_tls(certificate, key) if certificate and key else None
    return Access(f"[{address}]" if address.version == 6 else str(address), port, token, tls)


def _read_tls(certificate: Path, key: Path) -> tuple[bytes, bytes]:
    """gRPC would say no more than that it could not start."""
    pair = certificate.read_bytes(), key.read_bytes()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=b"")
    except ssl.SSLError:
        raise InputError(f"{certificate}, {key}: are not a PEM certificate and its unencrypted key") from None
    return pair
