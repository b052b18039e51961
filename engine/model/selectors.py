"""Selectors and tolerations, on one set of labels."""

from .rows import Labels, Requirement, Selector, Taint, Toleration


def _integer(text: str) -> int | None:
    digits = text[1:] if text[:1] in "+-" else text
    if digits.isascii() and digits.isdigit() and len(digits) <= 19 and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


def holds(requirement: Requirement, value: str | None) -> bool:
    """Whether a label's value, or its absence, meets the requirement."""
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    number = None if value is None else _integer(value)
    bound = _integer(requirement.values[0]) if len(requirement.values) == 1 else None
    if number is None or bound is None:
        return False
    return number > bound if requirement.operator == "Gt" else number < bound


def matches(selector: Selector, labels: Labels) -> bool:
    return all(holds(requirement, labels.get(requirement.key)) for requirement in selector)


def tolerates(tolerations: tuple[Toleration, ...], taint: Taint) -> bool:
    return any(
        each.key in ("", taint.key) and each.effect in ("", taint.effect) and each.value in (None, taint.value)
        for each in tolerations
    )


def passes(tolerations: tuple[Toleration, ...], taints: tuple[Taint, ...]) -> bool:
    return all(taint.effect == "PreferNoSchedule" or tolerates(tolerations, taint) for taint in taints)


def selector_of(labels: Labels) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))
