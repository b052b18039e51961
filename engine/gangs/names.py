"""The names that plans give placeholders."""

from collections.abc import Sequence

from ..model.rows import PodSet


def placeholder_names(pod_set: PodSet, ranks: Sequence[int], gang: str) -> tuple[str | list[str], int | None]:
    """A prefix and the number of rank 0, where names end in their number. Otherwise each name, and null."""
    # A gang's name is text, whatever braces it has.
    start, pattern = ("", pod_set.pod_name) if pod_set.pod_name else (f"{gang}-{pod_set.name}-", "{index}")
    prefix = pattern.removesuffix("{index}")
    if prefix != pattern and "{" not in prefix and not pod_set.replica_size:
        return start + prefix, pod_set.first_index
    return [start + _filled(pattern, pod_set, rank) for rank in ranks], None


def _filled(pattern: str, pod_set: PodSet, rank: int) -> str:
    replica, index = divmod(rank, pod_set.replica_size) if pod_set.replica_size else (0, rank)
    return pattern.replace("{index}", str(index + pod_set.first_index)).replace("{replica}", str(replica))
