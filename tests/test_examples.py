import runpy
from pathlib import Path

import gangpack
from gangpack.adapters.config_file import read_config

EXAMPLES = Path(__file__).parents[1] / "examples"


def output_of(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out.splitlines()


def test_demo():
    gangs = gangpack.schedule(EXAMPLES / "demo").gangs.to_pylist()
    assert {gang["name"]: gang["reason"] or gang["state"] for gang in gangs} == {
        "pretrain": "Scheduled",
        "finetune": "Topology",
        "distill": "Scheduled",
        "sweep": "Scheduled",
        "embed": "Quota",
    }


def test_config():
    assert read_config(EXAMPLES / "config.yaml").reserve_after == {"queue/research": 1800}


def test_embedding_loop(capsys):
    assert output_of("embedding_loop.py", capsys) == [
        "t=0: first-0 bound to n1",
        "t=0: first-1 failed on n2",
        "t=0: second waits: Capacity",
        "t=1: first-1 bound to n2",
        "t=1: second waits: Capacity",
        "t=2: second-0 bound to n1",
        "t=2: second-1 bound to n2",
    ]


def test_arrow_tables(capsys):
    assert output_of("arrow_tables.py", capsys) == ["train 0 n2", "train 1 n3"]
