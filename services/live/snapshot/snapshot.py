"""Saves a cluster's scheduling objects as one List."""

from collections.abc import Callable
from contextlib import aclosing

import msgspec
from gangpack import Config, InputError

from ..apiserver.client import ApiError, Client, connect
from ..apiserver.credentials import Credentials
from ..apiserver.discovery import Resource, discover
from ..apiserver.reflector import pages
from ..options import Options
from .redact import redact


async def snapshot(credentials: Credentials, config: Config, warn: Callable[[str], None]) -> bytes:
    """JSON, one object a line. Nodes and pods must be readable; any other kind that is forbidden is warned of."""
    items: list[bytes] = []
    async with connect(credentials) as client:
        try:
            resources = await discover(client, config)
        except ApiError as error:
            raise InputError(f"{client.server}: {error}") from None
        for resource in resources:
            try:
                items += await _items(client, resource)
            except ApiError as error:
                if error.status not in (403, 404) or resource.full_kind in ("Node", "Pod"):
                    raise InputError(f"{client.server}: {resource.full_kind}: {error}") from None
                if error.status == 403:
                    warn(f"{resource.full_kind} is left out, so plans may differ from the cluster's: {error}")
    return b'{"apiVersion":"v1","kind":"List","items":[\n' + b",\n".join(items) + b"\n]}\n"


async def _items(client: Client, resource: Resource) -> list[bytes]:
    head = {"apiVersion": resource.api_version, "kind": resource.kind}
    async with aclosing(pages(client, resource, Options().page_size)) as listing:
        return [
            msgspec.json.encode(redact(head | msgspec.json.decode(body)))
            async for page in listing
            for body in page.items or ()
        ]
