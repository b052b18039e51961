"""Fair share by past use, as seen in who goes first."""

from math import log2

import pytest

from ..reference import build as b
from ..reference.cluster import Cluster
from ..reference.outcome import loaded, scheduled

HOUR = 3600
SITE = [b.node("n1"), b.flavor(topology=None), b.queue("q", 8, namespaces=("loud", "quiet"))]


def kueue(name, namespace, created):
    return b.job(name, 1, b.spec(8), queue="q", namespace=namespace, created=created)


def volcano(name, namespace, created):
    return b.volcano_group(name, 1, b.spec(8), namespace=namespace, created=created)


def use(cluster, gang, namespace, start, end, every):
    """The namespace holds the whole node from start to end."""
    cluster.apply(gang("past", namespace, start))
    for now in [*range(start, end, every), end]:
        cluster.cycle(now)
    cluster.finish("past")


def winner(cluster, gang, now):
    """Which namespace gets the node, when the loud one asked first."""
    cluster.apply(gang("loud", "loud", now - 2), gang("quiet", "quiet", now - 1))
    (name,) = scheduled(cluster.cycle(now))
    cluster.finish("loud")
    cluster.finish("quiet")
    # Use is charged up to the cycle that sees it end.
    cluster.cycle(now)
    return name


@pytest.mark.parametrize("gang", [kueue, volcano])
def test_a_namespace_that_floods_a_queue_falls_behind_and_recovers(gang):
    cluster = Cluster(SITE, history=True)
    use(cluster, gang, "loud", 0, 4 * HOUR, HOUR)
    assert winner(cluster, gang, 4 * HOUR) == "quiet"
    assert winner(cluster, gang, 8 * HOUR) == "quiet"
    assert winner(cluster, gang, 400 * HOUR) == "loud"


@pytest.mark.parametrize("gang", [kueue, volcano])
def test_history_is_off_by_default(gang):
    cluster = Cluster(SITE)
    use(cluster, gang, "loud", 0, 4 * HOUR, HOUR)
    assert winner(cluster, gang, 4 * HOUR) == "loud"


def test_volcanos_config_can_turn_it_on():
    cluster = Cluster(SITE, b.volcano_config("allocate", "priority", "gang", "fairshare", "proportion"))
    use(cluster, volcano, "loud", 0, 4 * HOUR, HOUR)
    assert winner(cluster, volcano, 4 * HOUR) == "quiet"


def test_priority_comes_before_history():
    cluster = Cluster(SITE, b.priority_classes(), history=True)
    use(cluster, volcano, "loud", 0, HOUR, HOUR)
    cluster.apply(b.volcano_group("loud", 1, b.spec(8), namespace="loud", priority="low"), volcano("quiet", "quiet", 0))
    assert scheduled(cluster.cycle(HOUR)) == {"loud"}


@pytest.mark.parametrize("every", [300, 1111, 10 * HOUR])
@pytest.mark.parametrize(("margin", "first"), [(-5, "quiet"), (5, "loud")])
def test_use_decays_by_the_closed_form_whatever_the_cycle_length(every, margin, first):
    # After one half-life of use, and t of the other's, the two are equal when (1/2) 2^-t = 1 - 2^-t.
    level_at = 4 * HOUR + round(4 * HOUR * log2(1.5))
    cluster = Cluster(SITE, history=True)
    use(cluster, kueue, "loud", 0, 4 * HOUR, every)
    use(cluster, kueue, "quiet", 4 * HOUR, level_at + margin, every)
    assert winner(cluster, kueue, level_at + margin) == first


def test_saved_history_carries_over_to_a_new_scheduler(tmp_path):
    cluster = Cluster(SITE, history=True)
    use(cluster, kueue, "loud", 0, HOUR, HOUR)
    cluster.scheduler.save_history(tmp_path / "history")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [cluster.scheduler.history()]
    restored = loaded(SITE, history=True)
    restored.restore_history((tmp_path / "history").read_bytes())
    assert winner(Cluster(SITE, scheduler=restored), kueue, HOUR + 10) == "quiet"
