"""Conversions keep every domain, and are valid for the schedulers that read them."""

import os
import re
from pathlib import Path

import pytest

from ..adapters.test_kueue_admission import closed
from ..reference import build as b
from ..reference import generate
from ..reference.outcome import flatten, loaded

AWKWARD = [
    b.node(f"n{number}", block=block, rack=rack)
    for number, (block, rack) in enumerate(
        [("x", "R_1"), ("x", "r-1"), ("y", "r-1"), ("x", "x"), ("x", None), (None, "lone"), ("z" * 63, "Z" * 63)]
    )
]
LONG_NAMES = [b.hyper_node("l" * 99 + end, 1, nodes=[node]) for end, node in (("a", "n0"), ("b", "n1"))]


@pytest.fixture
def convert(cli, manifests):
    return lambda output, *objects, tree=(): cli("topology", manifests(*flatten(objects)), "-o", output, *tree).json[
        "items"
    ]


def domains(objects, tree):
    """Every set of nodes that is a domain, whatever its name."""
    found = {}
    for row in loaded(objects).topology(tree).to_pylist():
        for depth, (_, value) in enumerate(row["domains"], 1):
            if value is not None:
                found.setdefault(tuple(row["domains"][:depth]), set()).add(row["node"])
    return {frozenset(each) for each in found.values()}


def relabelled(machines, patches):
    labels = {each["metadata"]["name"]: each["metadata"]["labels"] for each in patches}
    return [
        node | {"metadata": node["metadata"] | {"labels": node["metadata"]["labels"] | labels.get(name, {})}}
        for node, name in zip(machines, generate.names(machines), strict=True)
    ]


def several(found):
    return {each for each in found if len(each) > 1}


def there_and_back(convert, machines):
    wanted = domains([machines, b.topology()], "labels")
    hypernodes = convert("hypernodes", machines, b.topology())
    assert domains([machines, hypernodes], "hypernodes") == wanted
    assert "disagreement" not in loaded(machines, hypernodes, b.topology()).audit().findings["check"].to_pylist()
    topology = convert("kueue", machines, hypernodes)
    again = relabelled(machines, convert("labels", machines, hypernodes))
    assert several(domains([again, topology], "default")) == several(wanted)


@pytest.mark.seeds(10)
def test_labels_survive_a_trip_through_hypernodes(rng, convert):
    there_and_back(convert, generate.nodes(rng, 20))


def test_awkward_values_survive_it_too(convert):
    there_and_back(convert, AWKWARD)


@pytest.mark.seeds(10)
def test_uneven_hypernodes_survive_a_trip_through_labels(rng, convert):
    machines = generate.nodes(rng, 20)
    hypernodes = generate.hyper_nodes(rng, generate.names(machines))
    patches = convert("labels", machines, hypernodes)
    assert {len(each["metadata"]["labels"]) for each in patches} == {3}
    back = convert("hypernodes", relabelled(machines, patches), convert("kueue", machines, hypernodes))
    assert several(domains([machines, back], "hypernodes")) == several(domains([machines, hypernodes], "hypernodes"))


def test_plain_names_are_kept(convert):
    machines = b.racks([8, 8])
    rack, block = hypernodes = convert("hypernodes", machines, b.topology())
    assert (rack["metadata"], block["metadata"]) == ({"name": "a"}, {"name": "block1"})
    assert block["spec"] == {**b.hyper_node("", 2, children=["a"])["spec"], "tierName": b.BLOCK}
    assert convert("labels", machines, hypernodes)[0]["metadata"] == {
        "name": "a1",
        "labels": {"topology.gangpack.io/block": "block1", "topology.gangpack.io/rack": "a"},
    }


def test_a_topology_is_written_for_well_known_labels(convert):
    keys = [f"network.topology.nvidia.com/{level}" for level in ("spine", "leaf")]
    [topology] = convert("kueue", b.node("n", labels=dict.fromkeys(keys, "x")))
    assert topology["spec"] == b.topology([*keys, b.HOST])["spec"]


def test_names_and_values_are_valid(convert):
    names = generate.names(convert("hypernodes", AWKWARD, b.topology()))
    values = [value for each in convert("labels", AWKWARD, LONG_NAMES) for value in each["metadata"]["labels"].values()]
    assert (len(set(names)), len(set(values))) == (9, 2)
    assert all(re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", each) for each in names + values)


@pytest.mark.parametrize(
    ("folder", "file", "output"),
    [
        ("KUEUE_CRDS", "kueue.x-k8s.io_topologies.yaml", "kueue"),
        ("VOLCANO_CRDS", "topology.volcano.sh_hypernodes.yaml", "hypernodes"),
    ],
)
def test_output_is_valid_against_the_crd(convert, folder, file, output):
    if folder not in os.environ:
        pytest.skip(f"{folder} does not name a folder of CRDs")
    jsonschema, yaml = pytest.importorskip("jsonschema"), pytest.importorskip("yaml")
    crd = yaml.safe_load((Path(os.environ[folder]) / file).read_bytes())["spec"]
    schemas = {f"{crd['group']}/{each['name']}": each["schema"]["openAPIV3Schema"] for each in crd["versions"]}
    items = convert(output, AWKWARD, b.topology()) + (convert(output, AWKWARD, LONG_NAMES) if output == "kueue" else [])
    for item in items:
        validator = jsonschema.Draft4Validator(closed(schemas[item["apiVersion"]]))
        assert [error.message for error in validator.iter_errors(item)] == []
        assert not validator.is_valid(item | {"spec": {}})


@pytest.mark.parametrize(
    ("objects", "arguments", "message"),
    [
        ([], ["-o", "kueue"], "no topology was found"),
        ([], ["-o", "labels"], "there is no HyperNode"),
        ([b.topology()], ["--tree", "x"], "'x' is not one of labels, hypernodes, fabric"),
        ([b.topology()], ["-o", "kueue", "--name", "A b"], "'A b' is not a valid name"),
        ([b.topology(["a b"])], ["-o", "kueue"], "'a b' is not a valid label key"),
        (LONG_NAMES, ["-o", "hypernodes", "--tree", "hypernodes"], "made of hypernodes already"),
        ([b.hyper_node("a", 1, children=["a"])], [], "the HyperNodes form no tree"),
    ],
)
def test_what_cannot_be_converted_is_refused(cli, manifests, objects, arguments, message):
    result = cli("topology", manifests(*AWKWARD, *objects), *arguments)
    assert (result.status, result.out) == (2, "") and message in result.err
