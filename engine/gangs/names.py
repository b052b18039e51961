"""The names and ranks that plans give pods and placeholders."""

import numpy as np

from ..model.rows import PodSet
from ..storage.arrays import PodTexts
from .members import Member

_NUMBERS = np.arange(1024, dtype=np.int32)


def write_names(texts: PodTexts, first: int, member: Member, pod_set: str, template: PodSet | None, gang: str) -> int:
    """Returns the index after the member's."""
    ranks, end = member.ranks, first + len(member.ranks)
    texts.pod_set[first:end] = pod_set
    if member.pod:
        texts.name[first], texts.uid[first] = member.pod.name, member.pod.uid
        texts.number[first], texts.rank[first] = -1, ranks[0]
        return end
    assert template
    numbers = _NUMBERS[: len(ranks)] if ranks == range(min(len(ranks), len(_NUMBERS))) else np.array(ranks)
    pattern = template.pod_name or f"{gang}-{template.name}-{{index}}"
    texts.uid[first:end], texts.rank[first:end] = None, numbers
    prefix = pattern.removesuffix("{index}")
    if prefix != pattern and "{" not in prefix and not template.replica_size:
        texts.name[first:end] = prefix
        texts.number[first:end] = numbers + template.first_index if template.first_index else numbers
    else:
        texts.name[first:end], texts.number[first:end] = [_filled(pattern, template, rank) for rank in ranks], -1
    return end


def _filled(pattern: str, template: PodSet, rank: int) -> str:
    replica, index = divmod(rank, template.replica_size) if template.replica_size else (0, rank)
    return pattern.replace("{index}", str(index + template.first_index)).replace("{replica}", str(replica))
