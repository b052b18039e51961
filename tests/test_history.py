import copy
import json
import math

import numpy as np
import pytest
from gangpack.engine.errors import InputError
from gangpack.engine.queues.history import History

HOUR = 3600.0


def used_for_an_hour():
    history = History(HOUR)
    history.account("q", "busy"), history.account("q", "quiet")
    history.advance(0, np.zeros(2))
    history.advance(HOUR, np.array([8, 1]))
    return history


@pytest.mark.parametrize("cycles", [1, 2, 17, 5000])
def test_decay_matches_the_closed_form_whatever_the_cycle_length(cycles):
    history = History(4 * HOUR)
    history.account("q", "team")
    history.advance(0, np.array([8]))
    for start, gpus in ((0, 8), (8 * HOUR, 0)):
        for moment in [*np.sort(np.random.default_rng(cycles).uniform(0, 8 * HOUR, cycles - 1)), 8 * HOUR]:
            history.advance(start + moment, np.array([gpus]))
    assert history.usage[0] == pytest.approx(8 * 4 * HOUR / math.log(2) * 0.75 * 0.25, rel=1e-10)


def test_a_namespace_that_stops_flooding_recovers():
    history = used_for_an_hour()
    assert history.usage[0] > history.usage[1]
    history.advance(5 * HOUR, np.array([0, 1]))
    assert history.usage[0] < history.usage[1]


@pytest.mark.parametrize("now", [0, HOUR, math.nan, math.inf])
def test_time_that_does_not_move_forward_is_ignored(now):
    history = used_for_an_hour()
    history.advance(now, np.array([99, 99]))
    assert history.dump() == used_for_an_hour().dump()


def test_accounts_keep_their_index_and_usage_as_more_open():
    history = used_for_an_hour()
    before = history.usage.copy()
    assert [history.account("other", str(number)) for number in range(100)] == list(range(2, 102))
    assert history.account("q", "quiet") == 1
    history.advance(2 * HOUR, np.zeros(1))
    assert history.usage.tolist() == pytest.approx([*before / 2, *[0] * 100])


def test_the_half_life_can_change():
    history = used_for_an_hour()
    before = history.usage[0]
    history.half_life = HOUR / 2
    history.advance(2 * HOUR, np.zeros(2))
    assert history.usage[0] == pytest.approx(before / 4)
    history.half_life = math.inf
    history.advance(3 * HOUR, np.ones(2))
    assert history.usage[0] == pytest.approx(before / 4 + HOUR)
    with pytest.raises(InputError, match="half-life"):
        history.half_life = 0


def test_restoring_keeps_indexes_and_replaces_usage():
    saved, history = used_for_an_hour(), History(HOUR)
    history.account("gone", "team"), history.account("q", "quiet")
    history.usage[:] = 5
    history.restore(saved.dump())
    assert history.usage.tolist() == [0, saved.usage[1], saved.usage[0]]
    assert history.time == HOUR
    assert history.dump() == saved.dump()
    history.restore(History(HOUR).dump())
    assert history.time is None and not history.usage.any()


def test_a_copy_is_independent():
    history = used_for_an_hour()
    twin = copy.deepcopy(history)
    twin.account("q", "new")
    twin.advance(2 * HOUR, np.ones(3))
    assert history.dump() == used_for_an_hour().dump() != twin.dump()


def saved(*accounts):
    return json.dumps({"version": 1, "time": 0, "accounts": accounts}).encode()


ACCOUNT = {"queue": "q", "namespace": "n", "usage": 1}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "truncated"),
        (b"[]", "object"),
        (b'{"version": 2, "anything": 1}', "version 2"),
        (b'{"version": 1}', "time"),
        (saved(ACCOUNT | {"usage": -1}), "usage"),
        (saved(ACCOUNT | {"usage": math.inf}), "malformed"),
        (saved(ACCOUNT, ACCOUNT), "twice"),
        (saved(ACCOUNT).replace(b'"q"', b'"\xff"'), "(?i)utf-8"),
    ],
)
def test_bad_data_changes_nothing(data, cause):
    history = used_for_an_hour()
    with pytest.raises(InputError, match=cause):
        history.restore(data)
    assert history.dump() == used_for_an_hour().dump()
