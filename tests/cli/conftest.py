import json
from typing import NamedTuple

import pytest
from gangpack.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def line(self, start):
        """The one line of output that starts so, with its columns one space apart."""
        [line] = [line for line in self.out.splitlines() if line.lstrip().startswith(start)]
        return " ".join(line.split())


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def demo(pytestconfig):
    return pytestconfig.rootpath / "examples" / "demo"


@pytest.fixture
def manifests(tmp_path):
    def write(*items):
        path = tmp_path / "input.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        return path

    return write
