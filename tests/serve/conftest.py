"""Servers run as processes of their own, on loopback."""

import os
import runpy
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pytest

from ..cli.conftest import cli

__all__ = ["cli"]

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "flight_client.py"))
TOKEN = "only-for-these-tests"


class Running(NamedTuple):
    process: subprocess.Popen
    address: str

    def client(self, token=None, **options):
        return EXAMPLE["Client"](self.address, token, **options)


@contextmanager
def serving(*arguments, **variables):
    command = [sys.executable, "-P", "-m", "gangpack.cli", "serve", "--port", "0", *map(str, arguments)]
    environment = {key: value for key, value in os.environ.items() if key != "GANGPACK_TOKEN"} | variables
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.partition("://")[2].startswith("127.0.0.1:"), address or process.stderr.read()
            yield Running(process, address)
        finally:
            process.kill()


@pytest.fixture(scope="package")
def server():
    with serving() as running:
        yield running


@pytest.fixture
def client(server):
    """Its scheduler is empty."""
    client = server.client()
    client.call("replace", pa.table({"nodes": [[]]}))
    return client


@pytest.fixture(scope="package")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *request.split(), *files.split()], cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"
