"""Binding."""

from typing import Any


def binding(namespace: str, pod: str, uid: str | None, node: str) -> dict[str, Any]:
    """The uid keeps the API server from binding a later pod of the same name."""
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"namespace": namespace, "name": pod} | ({"uid": uid} if uid else {}),
        "target": {"apiVersion": "v1", "kind": "Node", "name": node},
    }
