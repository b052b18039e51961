"""Naming a scorer, and saying what it should expect."""

import subprocess
import sys

import gangpack
import pytest
from gangpack.engine.model.rows import Cards, Requirement, Shape
from gangpack.engine.scoring.mix import MODEL_LABEL, given_mix, learned_mix

from .harness import GPU, MODELS, Harness, kind, node, pod

OWN = f"{__package__}.own"


def test_the_default_loads_no_numba():
    script = "import sys, gangpack; gangpack.Scheduler().schedule(); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


@pytest.mark.parametrize(
    ("scorer", "words"),
    [
        ("tight", "is not pack, spread"),
        (".own:careless", "is not pack, spread"),
        ("no_such_module:score", "cannot import"),
        (f"{OWN}:absent", "cannot import"),
        (f"{OWN}:plain", "not a Numba function"),
        (f"{OWN}:too_few_arguments", "does not compile"),
        (f"{OWN}:badly_typed", "does not compile"),
    ],
)
def test_a_bad_scorer_is_refused(scorer, words):
    with pytest.raises(gangpack.InputError, match=f"config: scorer: .*{words}"):
        Harness(scorer, [node(1)])


@pytest.mark.parametrize(
    "entry",
    [{"gpus": 1.5}, {"gpus": 1e-5}, {"gpus": float("nan")}, {"cpu": 1}, {"weight": 0}, {"models": "T4"}, "gpus"],
)
def test_a_bad_mix_is_refused(entry):
    with pytest.raises(gangpack.InputError, match=r"scorer_mix\[0\]"):
        gangpack.Scheduler(gangpack.Config(scorer_mix=[entry]))


def test_unusable_scores_and_cards_are_mended():
    scores = Harness(f"{OWN}:careless", [node([100, 1000])] * 3).score(pod(0.5))
    assert scores == {0: (sys.float_info.max, -1), 1: (sys.float_info.max, -1), 2: (0, 1)}


def test_a_scorer_that_raises_is_reported_and_prefers_nothing(monkeypatch):
    reports = []
    monkeypatch.setattr(sys, "unraisablehook", reports.append)
    assert Harness(f"{OWN}:raises", [node(1)] * 2).score(pod(0.5)) == {0: (0, -1), 1: (0, -1)}
    assert [str(report.exc_value) for report in reports] == ["a mistake"]


def test_learned_and_given_mixes_agree():
    big, zone = Requirement(MODEL_LABEL, "In", ("big",)), Requirement("zone", "In", ("a",))
    seen = {
        Shape(requests=(("cpu", 4000), ("memory", 2**30), (GPU, 2)), selector=(zone,)): 4,
        Shape(cards=Cards(memory=4000), selector=(big,)): 1,
        Shape(cards=Cards(milli=100, memory_milli=250), any_of=((big, zone),)): 2,
        Shape(cards=Cards(milli=1000)): 1,
    }
    kinds = [kind(0.25, models=["big"], weight=3), kind(1), kind(2, cpu=4, memory=1, weight=4)]
    given = given_mix(gangpack.Config(scorer_mix=kinds).checked().scorer_mix, MODELS)
    for mix in (given, learned_mix(seen, MODELS, GPU, 16000)):
        assert mix.pods.tolist() == [[0, 0, 0, 250], [1, 0, 0, 0], [2, 4000, 2**30, 0]]
        assert mix.weights.tolist() == [3 / 8, 1 / 8, 4 / 8]
        assert mix.allowed.tolist() == [[True, False, False], [True] * 3, [True] * 3]
