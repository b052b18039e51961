"""An undo log leaves what a fork made at the savepoint would hold."""

from array import array
from collections import Counter

import numpy as np
import pytest
from gangpack.engine.storage.forking import Mutable, forked
from gangpack.engine.storage.undo import UndoLog


class Holder(Mutable):
    def __init__(self, **attributes):
        vars(self).update(attributes)


def state():
    shared = {key: {key} for key in range(5)}
    return Holder(
        sets=shared,
        inner=Holder(sets=shared, nested={0: {"a": [1]}}),
        plain=dict.fromkeys(range(5), 0),
        counts=Counter(),
        numbers=array("i", [1]),
        small=np.zeros(4),
        records=np.zeros(5000, [("a", np.int32), ("b", np.float64)]),
        texts=np.full(5000, None),
    )


def contents(value):
    if isinstance(value, Mutable):
        return contents(vars(value))
    if isinstance(value, dict):
        return {key: contents(each) for key, each in dict.items(value)}
    return value.tolist() if isinstance(value, np.ndarray | array) else value


def change(holder, rng):
    key, place, value = rng.randrange(8), rng.randrange(5000), rng.randrange(1, 99)
    rng.choice(
        [
            lambda: holder.sets.setdefault(key, set()).add(value),
            lambda: holder.inner.sets.get(key, set()).add(value),
            lambda: holder.sets.pop(key, set()).clear(),
            lambda: [each.add(value) for each in holder.sets.values()],
            lambda: holder.inner.nested[0].setdefault(str(key), []).append(value),
            lambda: holder.plain.update({key: value}),
            lambda: holder.plain and holder.plain.popitem(),
            lambda: holder.plain.clear(),
            lambda: setattr(holder, "plain", {key: value}),
            lambda: holder.counts.update([key]),
            lambda: holder.numbers.append(value),
            lambda: holder.small.fill(value),
            lambda: holder.records["b"][place:].fill(value),
            lambda: holder.texts.put(place, str(value)),
            lambda: setattr(holder, "records", np.concatenate((holder.records, holder.records[:3]))),
        ]
    )()


@pytest.mark.seeds(10)
def test_any_savepoint_can_be_restored_again_and_again(rng):
    holder = state()
    log = UndoLog(holder)
    saved = {log.save(): contents(forked(holder, {}))}
    for _ in range(25):
        for _ in range(rng.randrange(8)):
            change(holder, rng)
        if rng.random() < 0.5:
            saved[log.save()] = contents(forked(holder, {}))
        else:
            number = rng.choice(list(saved))
            log.restore(number)
            saved = {each: known for each, known in saved.items() if each <= number}
            assert contents(holder) == saved[number]
            assert holder.sets is holder.inner.sets
