"""Runs a `gangpack.Scheduler` against a Kubernetes API server. Needs the `live` extra.

    API server --list, watch--> cache --apply, delete--> Scheduler --plan--> actions, status --> API server

`service` waits for `leader_election`, and then runs one `loop`, which ties these together:

1. `apiserver` has the credentials, the HTTP client, discovery, and the reflector that lists and watches one kind.
2. `cache` runs a reflector for every kind, turns objects into rows, and gives the Scheduler those that changed.
3. The Scheduler runs a cycle. `decisions` turns the rows of its plan into objects.
4. `actions` binds, allocates devices, resumes Jobs, evicts and repairs. What fails is taken back with `forget`.
5. `status` writes conditions, Events, Workloads and queues' statuses, whenever no binding needs the connection.

All of it runs in one asyncio event loop, so nothing takes a lock around the cache. `history` saves the fair-share
history between leaders. `snapshot` stands apart: it lists the cluster once, for offline use.
"""
