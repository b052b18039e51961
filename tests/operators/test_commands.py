"""The operators' commands: exit statuses, formats, and how one feeds another."""

from ..behaviour.test_defrag import movable
from ..reference import build as b
from .test_audit import cluster


def test_explain_answers_a_dry_run_with_its_status(cli, demo, manifests):
    for count, status in ((1, 0), (99, 1)):
        result = cli("explain", "new", demo, manifests(b.job("new", count)), "--fail-on-pending")
        assert result.status == status
        assert result.out.startswith("Job default/new " + ("waits" if status else "fits now"))


def test_explain_as_json(cli, demo):
    found = cli("explain", "research/finetune", demo, "-o", "json").json
    assert (found["version"], found["fits"], found["obstacles"][0]["reason"]) == (1, False, "Topology")
    assert [each["subjects"] for each in found["changes"] if each["kind"] == "end"] == [["product/notebook-2"]]


def test_explain_warns_of_a_partial_export(cli, manifests):
    result = cli("explain", "g", manifests(b.node("n"), b.job("g", 1, queue="q")))
    assert "fits now" in result.out and "warning: LocalQueue: the input has none" in result.err


def test_no_cluster_is_assumed(cli):
    for arguments in (["explain", "g"], ["audit"], ["topology"]):
        result = cli(*arguments)
        assert result.status == 2 and "give the cluster as a PATH" in result.err


def test_names_stay_text(cli, manifests):
    name = "a\x1b[2J\nb"
    machines = [b.node(name, block=name, rack=name), b.node("m" + name, block=name)]
    path = manifests(*machines, b.topology(), b.pod_group("g", 3, b.spec(8), key=b.RACK)[0], b.pod(name, b.spec(9)))
    for arguments in (["explain", name, path], ["audit", path], ["topology", path, "--nodes"]):
        out = cli(*arguments).out
        assert r"a\x1b[2J\nb" in out and "\x1b" not in out


def test_the_tree_shows_nodes_without_a_place(cli, manifests):
    result = cli("topology", manifests(*cluster(a1={b.RACK: None}), b.topology(), b.pod("p", on="a1")), "--nodes")
    assert (result.line("(none)"), result.line("a1")) == ("(none) rack 1 8 7", "a1 node 1 8 7")
    assert result.line("block1") == "block1 block 6 48 47"


def test_audit_writes_a_config_that_keeps_gangs_off_its_suspects(cli, manifests, tmp_path):
    path = manifests(*cluster(c3={b.RACK: "a"}), *b.pod_group("g", 4, b.spec(8), key=b.RACK))
    base, derived = tmp_path / "base.yaml", tmp_path / "derived.json"
    base.write_text(
        f"levels: [{b.BLOCK}, {b.RACK}]\nsuspect_nodes: [b1]\nrepair_timeout: null\nscorer_mix: [{{gpus: 1}}]"
    )
    result = cli("audit", path, "--config", base, "-o", "config")
    assert result.status == 1 and '"suspect_nodes":["b1","c3"]' in result.out and '"repair_timeout":null' in result.out
    derived.write_text(result.out)
    plans = (cli("schedule", path, "--config", each, "-o", "json").json for each in (base, derived))
    assert [plan["gangs"][0]["state"] for plan in plans] == ["Scheduled", "Pending"]
    assert cli("audit", path, "--config", base, "--ignore", "two-parents", "-o", "json").json["findings"] == []


def test_defrag_lists_moves_with_cost_and_gain(cli, manifests):
    path = manifests(*b.racks([8, 8]), movable("five", 5, "a1"), movable("two", 2, "a2"), b.pod("big", b.spec(8)))
    assert cli("defrag", path).line("free") == "free node a2 default/two a2 a1 2 0 8 free GPUs"
    assert cli("defrag", path, "--gang", "big").line("start").endswith("a2 a1 2 0 default/big places 1 pod")
    assert cli("defrag", path, "--level", "row").status == 2


def test_flags_may_stand_between_other_arguments(cli, demo):
    files = sorted(demo.iterdir())
    for command in (["explain", "finetune"], ["schedule"], ["topology"]):
        expected = cli(*command, demo, "-o", "json").json
        assert cli(*command, "-o", "json", demo).json == expected
        assert cli(*command, files[0], "-o", "json", *files[1:]).json == expected
        assert "unrecognized arguments: --nope" in cli(*command, demo, "--nope").err


def test_defrag_does_not_blame_controllers_for_a_gang_that_needs_no_moves(cli, demo):
    assert cli("defrag", demo, "--gang", "pretrain").out.startswith("It needs no moves")
