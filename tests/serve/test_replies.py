"""Memory is bounded, and a request whose reply has gone is refused, not carried out again."""

import pyarrow as pa
import pytest
from gangpack.services.flight.replies import OutOfStep, Replies


def reply(size):
    return lambda: pa.table({"x": pa.array([0] * size, pa.int8())})


def never():
    pytest.fail("it was carried out again")


def test_the_oldest_replies_make_way():
    replies = Replies(most_bytes=2500)
    for client in "abc":
        replies.once(client, 1, b"", reply(1000))
    with pytest.raises(OutOfStep, match="no longer kept"):
        replies.once("a", 1, b"", never)
    assert [len(replies.once(client, 1, b"", never)) for client in "bc"] == [1000, 1000]
    replies.once("a", 2, b"", reply(9000))
    assert len(replies.once("a", 2, b"", never)) == 9000


def test_memory_stays_flat():
    replies, before = Replies(most_clients=10), pa.total_allocated_bytes()
    for number in range(300):
        replies.once("steady", number + 1, b"", reply(1000))
        for sequence in (1, 2):
            replies.once(f"passing-{number}", sequence, b"", reply(1000))
    assert pa.total_allocated_bytes() - before < 12_000
    assert len(replies.once("steady", 300, b"", never)) == 1000
    with pytest.raises(OutOfStep, match="did not begin"):
        replies.once("passing-0", 2, b"", never)
