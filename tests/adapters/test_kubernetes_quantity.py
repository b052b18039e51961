"""Quantities are exact."""

import math
from fractions import Fraction

import pytest
from gangpack.engine.errors import InputError
from gangpack.engine.model.quantity import amount, amounts, millis
from gangpack.engine.model.rows import MAX_AMOUNT

DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
BINARY = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]


@pytest.mark.parametrize(
    ("resource", "value", "expected"),
    [
        ("cpu", "5.", 5000),
        ("cpu", ".5", 500),
        ("cpu", " +250m ", 250),
        ("cpu", "1n", 1),
        ("cpu", 0.1, 100),
        ("cpu", 1e-07, 1),
        ("cpu", "1e-999999999", 1),
        ("cpu", None, 0),
        ("cpu", "-0", 0),
        ("memory", "100m", 1),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", 2**53 + 1, 2**53 + 1),
        ("memory", "9Ei", MAX_AMOUNT),
    ],
)
def test_amount(resource, value, expected):
    assert amount(resource, value) == expected


@pytest.mark.parametrize(
    "value",
    [
        *["", ".", "4GB", "1K", "1ki", "1 Gi", "1e", "1e1.5", "0x10", "1_000", "\u0663", "-1", "10E", "1e999999999"],
        *["9" * 5000, True, [1], {}, math.nan, math.inf],
    ],
    ids=lambda value: repr(value)[:12],
)
def test_bad_quantities_name_their_resource(value):
    amounts({"memory": None})
    amounts({"memory": 1})
    with pytest.raises(InputError, match=r"^size\[memory\]: "):
        amounts({"memory": value}, "size")


def test_amounts_are_sorted_and_have_no_zeros():
    assert amounts({"memory": "1Ki", "gpu": "0", "cpu": 2}) == (("cpu", 2000), ("memory", 1024))


@pytest.mark.seeds(5)
def test_agrees_with_fractions(rng):
    for _ in range(2000):
        whole, fraction = ("".join(rng.choices("0123456789", k=rng.randrange(size))) for size in (12, 12))
        number = f"{whole}.{fraction}" if fraction else whole or "0"
        exponent = rng.randrange(-25, 20)
        suffix, scale = rng.choice(
            [
                *((name, Fraction(10) ** power) for name, power in DECIMAL.items()),
                *((name, 1024**power) for power, name in enumerate(BINARY, 1)),
                (f"e{exponent}", Fraction(10) ** exponent),
                (f"E{exponent:+}", Fraction(10) ** exponent),
            ]
        )
        exact = Fraction(number) * scale
        if exact > MAX_AMOUNT and suffix not in BINARY:
            with pytest.raises(InputError, match="is more than"):
                millis(number + suffix)
        else:
            assert millis(number + suffix) == math.ceil(min(exact, MAX_AMOUNT) * 1000), number + suffix
            assert amount("memory", number + suffix) == math.ceil(min(exact, MAX_AMOUNT))
