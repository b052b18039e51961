"""An inventory means the same however a spreadsheet saved it."""

import gangpack
import pyarrow as pa
import pytest

from ..reference import build as b
from ..reference.outcome import loaded
from .test_audit import MODEL, brief

NODES = [
    b.node(name, block="07", rack=rack, labels={MODEL: "NVIDIA-H100-PCIe"})
    for name, rack in (("n1", "a"), ("n2", "a"), ("n3", "b"))
]
PLAIN = (
    "node,block,rack,model,gpus\nn1,07,a,NVIDIA-H100-PCIe,8\nn2,07,b,NVIDIA-H100-PCIe,8\nn3,07,b,NVIDIA-H100-PCIe,8\n"
)
FORMS = {
    "plain": PLAIN.encode(),
    "Excel": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "semicolons under a title": ("Cluster inventory;;;;\n;;;;\n" + PLAIN.replace(",", ";") + "Total;;;;24\n").encode(),
    "numbers": PLAIN.replace("07", "7").replace(",8", ",8.0").encode(),
    "numbers kept as text": PLAIN.replace("07", "'07", 1).replace(",07", ',"=""07"""').encode(),
    "exponents": PLAIN.replace(",8", ",8.00E+00").encode(),
    "fenced": f"```csv\n{PLAIN}```\n".encode(),
    "typed": PLAIN.upper().replace("NODE", "Host Name").replace("NVIDIA-H100-PCIE", "H100\u00a0").encode(),
    "label keys": PLAIN.replace("rack", b.RACK).replace("model", MODEL).encode(),
    "DNS names": PLAIN.replace(",07", ".cluster.example,07").encode(),
    "cells left open": PLAIN.replace("n1,07,a", "n1,N/A,").encode(),
    "a row twice": (PLAIN + PLAIN.splitlines()[1]).encode(),
}


@pytest.fixture
def audit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(data):
        (tmp_path / "list.csv").write_bytes(data)
        return loaded(NODES, levels=b.LEVELS).audit(inventory="list.csv")

    return run


@pytest.mark.parametrize("form", FORMS)
def test_only_the_moved_node_is_found(audit, form):
    found = audit(FORMS[form])
    assert (brief(found), found.warnings.num_rows) == ([("drift", b.RACK, "n2")], 0)


def test_every_kind_of_difference(audit):
    found = audit(b"node,serial,pool,gpu model,gpus\nn1,X1,cpu,H100,8\nn2,X2,gpu,H10,4\nn9,X9,gpu,H100,8\n")
    assert found.findings["message"].to_pylist() == [
        "it is NVIDIA-H100-PCIe on 1 node, and H10 in list.csv",
        "it is 8 on 1 node, and 4 in list.csv",
        "it is gpu on 1 node, and cpu in list.csv",
        "the cluster lacks 1 node: n9",
        "it lacks 1 GPU node: n3",
    ]
    assert found.warnings["message"].to_pylist() == ["list.csv: these columns were not compared: serial"]


def test_a_table_is_compared_with_tiers():
    table = pa.table({"node": ["n1", "n2", "n3"], "tier-1": ["leaf", "other", None]})
    found = loaded(NODES, b.hyper_node("leaf", 1, pattern="n")).audit(inventory=table)
    assert brief(found) == [("drift", "HyperNode at tier-1", "n2")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"machine,rack\nn1,a\n", "list.csv:1: no column named node"),
        (b"node,rack\n", "list.csv: lists no node"),
        (b"node,rak\nn1,a\n", "list.csv: no column can be compared; name one block, rack, model, gpus"),
        (b"node,rack\nn1,a\nN1,b\n", "list.csv:3: N1 is listed with other values at list.csv:2"),
    ],
)
def test_a_list_that_cannot_be_compared_is_refused(audit, data, message):
    with pytest.raises(gangpack.InputError, match=message):
        audit(data)
