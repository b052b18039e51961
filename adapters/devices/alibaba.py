"""The format of Alibaba's GPU traces, in which a pod gives its count and share as annotations or as resources."""

from collections.abc import Mapping

from ...engine.model.rows import MAX_DEVICES
from ..mark_values import Marks, number

COUNT = "alibabacloud.com/gpu-count"
MILLI = "alibabacloud.com/gpu-milli"
MODEL = "alibabacloud.com/gpu-card-model"
INDEX = "alibabacloud.com/gpu-index"
POD_KEYS = (COUNT, MILLI, MODEL, INDEX)


def asked(requests: Mapping[str, int], annotations: Marks) -> tuple[int, int]:
    """How many cards, and the thousandths of each."""
    marks = {**annotations, **{key: str(requests[key]) for key in (COUNT, MILLI) if key in requests}}
    count, milli = number(marks, COUNT, 0, MAX_DEVICES), number(marks, MILLI, 0, 1000)
    if count is None:
        count = 1 if milli else 0
    return count, milli or 1000
