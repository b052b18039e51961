"""A client of `gangpack serve` that needs only pyarrow. Run it with the server's address."""

import json
import sys
import time
import uuid
from pathlib import Path

import pyarrow as pa
from pyarrow import flight


class Client:
    def __init__(self, address: str, token: str | None = None, **options: object) -> None:
        self._flight = flight.connect(address, **options)
        headers = [(b"authorization", f"Bearer {token}".encode())] if token else []
        self._options = flight.FlightCallOptions(headers=headers, timeout=60)
        self._name, self._sequence = str(uuid.uuid4()), 0

    def call(self, name: str, stream: pa.Table | None = None, **arguments: object) -> dict[str, pa.Table]:
        """Returns the reply's tables by name. A request that may have been lost is sent again as it was."""
        self._sequence += 1
        rows = 0 if stream is None else stream.num_rows
        command = {"call": name, "client": self._name, "sequence": self._sequence, "rows": rows, **arguments}
        for pause in (0.1, 1, 5):
            try:
                return self.exchange(command, stream)
            except (flight.FlightUnavailableError, flight.FlightTimedOutError):
                time.sleep(pause)
        return self.exchange(command, stream)

    def exchange(self, command: dict[str, object], stream: pa.Table | None = None) -> dict[str, pa.Table]:
        descriptor = flight.FlightDescriptor.for_command(json.dumps(command))
        writer, reader = self._flight.do_exchange(descriptor, self._options)
        with writer:
            if stream is not None:
                writer.begin(stream.schema)
                writer.write_table(stream)
            writer.done_writing()
            batches = [chunk.data for chunk in reader]
        return {
            name: pa.Table.from_struct_array(batch[name].flatten()) for batch in batches for name in batch.schema.names
        }


def main(address: str) -> None:
    client = Client(address)
    files = sorted((Path(__file__).parent / "demo").glob("*.yaml"))
    client.call("apply", pa.table({"manifests": [each.read_text() for each in files]}))
    bindings = client.call("schedule", now=time.time())["bindings"].to_pylist()
    print(f"{len(bindings)} pods were placed")

    failed = [row for row in bindings if row["gang"] == "pretrain"]
    client.call("forget", pa.table({"bindings": [failed]}))
    print(f"{client.call('schedule')['bindings'].num_rows} pods were placed again")


if __name__ == "__main__":
    main(sys.argv[1])
