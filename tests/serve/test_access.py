"""Off loopback it refuses to start without a token and TLS. No test here can listen there, even if that check fails."""

import pytest
from gangpack.services.flight import server as module
from gangpack.services.flight.access import checked_access
from pyarrow import flight

from .conftest import TOKEN, serving


@pytest.fixture
def refusal(cli, monkeypatch):
    monkeypatch.setattr(module, "Server", lambda *_: pytest.fail("it would have listened"))
    monkeypatch.delenv("GANGPACK_TOKEN", raising=False)

    def run(*arguments):
        result = cli("serve", *arguments)
        assert (result.status, result.out) == (2, "")
        return result.err

    return run


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "2001:db8::1"])
def test_another_address_needs_both(refusal, host, certificate, monkeypatch):
    assert "needs a token (--token-file or $GANGPACK_TOKEN) and TLS" in refusal("--host", host)
    tls = "--tls-cert", certificate[0], "--tls-key", certificate[1]
    assert "needs a token" in refusal("--host", host, *tls)
    monkeypatch.setenv("GANGPACK_TOKEN", "")
    assert "16 or more" in refusal("--host", host, *tls)
    monkeypatch.setenv("GANGPACK_TOKEN", TOKEN)
    assert "needs TLS" in refusal("--host", host)


def test_what_is_accepted(certificate):
    assert checked_access("192.0.2.1", 1, TOKEN, *certificate).uri == "grpc+tls://192.0.2.1:1"
    uris = [checked_access(host, 1, None, None, None).uri for host in ("localhost", "::1")]
    assert uris == ["grpc+tcp://127.0.0.1:1", "grpc+tcp://[::1]:1"]


def test_bad_settings_are_named(refusal, certificate, tmp_path):
    cert, _ = certificate
    (tmp_path / "token").write_text("too-short\n")
    assert "neither an IP address nor localhost" in refusal("--host", "")
    assert "neither an IP address nor localhost" in refusal("--host", "localhost.invalid")
    assert "not from 0 to 65535" in refusal("--port", 65536)
    assert "together" in refusal("--tls-cert", cert)
    assert "not a PEM certificate and its unencrypted key" in refusal("--tls-cert", cert, "--tls-key", cert)
    assert "none: No such file" in refusal("--token-file", tmp_path / "none")
    message = refusal("--token-file", tmp_path / "token")
    assert "16 or more" in message and "too-short" not in message


def test_a_port_is_not_shared(server, cli):
    result = cli("serve", "--port", server.address.rpartition(":")[2])
    assert result.status == 2 and "is the port taken?" in result.err


@pytest.mark.parametrize("source", ["file", "environment"])
def test_only_the_token_gets_in(source, certificate, tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\r\n")
    arguments = ["--tls-cert", certificate[0], "--tls-key", certificate[1]]
    arguments += ["--token-file", tmp_path / "token"] * (source == "file")
    other, trusting = "some-other-long-token", {"tls_root_certs": certificate[0].read_bytes()}
    with serving(*arguments, GANGPACK_TOKEN=other if source == "file" else TOKEN) as server:
        assert server.address.startswith("grpc+tls://")
        for wrong in (None, other, TOKEN[:-1]):
            with pytest.raises(flight.FlightUnauthenticatedError):
                server.client(wrong, **trusting).call("schedule")
        assert server.client(TOKEN, **trusting).call("schedule")["bindings"].num_rows == 0
        plain = server._replace(address=server.address.replace("tls", "tcp")).client(TOKEN)
        with pytest.raises(flight.FlightUnavailableError):
            plain.exchange({"call": "schedule", "client": "c", "sequence": 1})
