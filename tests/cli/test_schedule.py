import json

import pytest
from gangpack.bench import objects


def test_table_says_where_or_why(cli, demo):
    result = cli("schedule", demo)
    assert (result.status, result.err) == (0, "")
    assert "Scheduled 5/5 1 block, 2 rack, 5 node in a" in result.line("research/pretrain")
    assert "Pending 0/3 Topology: " in result.line("research/finetune")
    assert "Pending 0/2 Quota: " in result.line("product/embed")
    assert result.line("3 gangs") == "3 gangs scheduled (12 pods on 9 nodes), 2 pending (1 Topology, 1 Quota)."


def test_table_lists_evictions(cli, manifests):
    victim = objects.pod("victim", 8, nodeName=objects.node_name(0))
    path = manifests(objects.node(0), victim, *objects.block_gang("urgent", 1, priority=10))
    result = cli("schedule", path)
    assert "Preempting" in result.line("default/urgent")
    assert result.line("default/victim").startswith("default/victim node-000000 Preempted")
    assert result.out.endswith("1 preempting, 1 pod to evict.\n")
    assert cli("schedule", path, "--fail-on-pending").status == 1


def test_nothing_to_plan(cli, demo):
    assert cli("schedule", demo / "cluster.yaml", "--fail-on-pending")[:2] == (0, "No gangs are waiting.\n")


def test_json_has_every_table(cli, demo):
    plan = cli("schedule", demo, "-o", "json").json
    assert list(plan) == ["version", "bindings", "nominations", "evictions", "gangs", "warnings", "devices"]
    assert plan["version"] == 1
    assert len(plan["bindings"]) == 12
    assert plan["bindings"][0].keys() >= {"namespace", "pod", "uid", "gang", "pod_set", "rank", "node", "gpus"}
    [pretrain] = [gang for gang in plan["gangs"] if gang["name"] == "pretrain"]
    assert pretrain["flavors"] == {"cpu": "h100", "memory": "h100", "nvidia.com/gpu": "h100"}


def test_bindings_are_for_pods_that_exist(cli, demo, manifests):
    pod = objects.pod("lone", 1)
    pod["metadata"]["uid"] = "u-1"
    [binding] = cli("schedule", manifests(objects.node(0), pod), "-o", "bindings").json["items"]
    assert (binding["kind"], binding["metadata"]["uid"], binding["target"]["name"]) == ("Binding", "u-1", "node-000000")
    result = cli("schedule", demo, "-o", "bindings")
    assert result.json["items"] == []
    assert "12 of the planned pods do not exist yet" in result.err


def test_kueue_admissions(cli, demo):
    items = cli("schedule", demo, "-o", "kueue").json["items"]
    assert sorted(item["status"]["admission"]["clusterQueue"] for item in items) == ["product", "research", "research"]


def test_fail_on_pending(cli, demo, manifests):
    assert cli("schedule", demo, "--fail-on-pending").status == 1
    assert cli("schedule", manifests(objects.node(0), objects.pod("lone", 1)), "--fail-on-pending").status == 0


def test_scheduler_name_narrows(cli, manifests):
    path = manifests(objects.node(0), *(objects.pod(name, 1, schedulerName=name) for name in "abc"))
    plan = cli("schedule", path, "-o", "json", "--scheduler-name", "a", "--scheduler-name", "c").json
    assert sorted(row["pod"] for row in plan["bindings"]) == ["a", "c"]


def test_partial_export_warns_on_standard_error(cli, demo):
    result = cli("schedule", demo / "cluster.yaml", demo / "jobs.yaml", "-o", "json")
    assert result.json["warnings"]
    assert result.err.startswith("gangpack: warning: ")
    assert "kubectl get" in result.err


@pytest.mark.parametrize("name", ["a\x1b[2Jb", "a\nb", "a\rb", "a\u202eb", "a\x9bb"])
def test_control_characters_are_escaped(cli, manifests, name):
    result = cli("schedule", manifests(objects.node(0), objects.pod(name, 1)))
    assert result.status == 0
    assert result.line("default/a\\")
    assert result.out.replace("\n", "").isprintable()
    assert cli("schedule", name).err.rstrip("\n").isprintable()


@pytest.mark.parametrize("now", ["1767225600", "2026-01-01T00:00:00Z", "2026-01-01T02:00:00+02:00"])
def test_now_decides_minimum_run_time(cli, manifests, tmp_path, now):
    victim = objects.pod("victim", 8, nodeName=objects.node_name(0))
    victim["status"]["startTime"] = "2025-12-31T23:50:00Z"
    path = manifests(objects.node(0), victim, objects.pod("urgent", 8, priority=10))
    config = tmp_path / "config.json"
    for seconds, evictions in ((599, 1), (601, 0)):
        config.write_text(json.dumps({"minimum_run_time": seconds}))
        assert len(cli("schedule", path, "-o", "json", "--config", config, "--now", now).json["evictions"]) == evictions


@pytest.mark.parametrize("now", ["soon", "nan", "inf", "2026-01-01T00:00:00", ""])
def test_bad_now(cli, demo, now):
    result = cli("schedule", demo, "--now", now)
    assert (result.status, result.out) == (2, "")
    assert "--now" in result.err


def test_history_carries_over_runs(cli, manifests, tmp_path):
    config, history = tmp_path / "config.yaml", tmp_path / "history"
    config.write_text("history: true\n")
    running = objects.pod("running", 8, nodeName=objects.node_name(0))
    running["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "main"}
    path = manifests(*objects.open_queue(), objects.node(0), running)
    for now in (0, 3600):
        assert cli("schedule", path, "--config", config, "--history", history, "--now", now).status == 0
    saved = json.loads(history.read_bytes())
    assert saved["time"] == 3600
    assert saved["accounts"], "the hour between the runs was not charged"


def test_bad_history_is_named_and_kept(cli, demo, tmp_path):
    history = tmp_path / "notes.txt"
    history.write_text("not a history")
    result = cli("schedule", demo, "--history", history)
    assert (result.status, result.out) == (2, "")
    assert "notes.txt" in result.err
    assert history.read_text() == "not a history"


def test_unwritable_history_is_named(cli, demo, tmp_path):
    history = tmp_path / "absent" / "history"
    assert cli("schedule", demo, "--history", history) == (2, "", f"gangpack: {history}: No such file or directory\n")


def test_every_bad_object_is_named(cli, manifests):
    nodes = [objects.node(0), objects.node(1)]
    for node in nodes:
        node["status"]["allocatable"] = {"cpu": "lots"}
    result = cli("schedule", manifests(*nodes))
    assert (result.status, result.out) == (2, "")
    assert all(word in result.err for word in ("input.json", "node-000000", "node-000001", "cpu"))
