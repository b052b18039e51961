from gangpack.bench.production.events import EVENTS, MIN_NODES


def test_production_times_each_event(cli):
    events = cli("bench", "production", "--nodes", MIN_NODES, "-o", "json").json["events"]
    assert [each["event"] for each in events] == list(EVENTS)
    assert all(0 <= each["change_seconds"] <= each["median_seconds"] <= each["worst_seconds"] for each in events)
    assert len(cli("bench", "production", "--nodes", MIN_NODES).line("preempting_gang").split()) == 4


def test_production_refuses_a_cluster_too_small_for_its_events(cli):
    assert f"at least {MIN_NODES} nodes" in cli("bench", "production", "--nodes", MIN_NODES - 1).err


def test_other_scenarios_have_no_events(cli):
    assert "events" not in cli("bench", "fleet", "--nodes", 16, "-o", "json").json
