"""Where the API server is and how to sign in, as the `kubernetes` client works them out."""

import ipaddress
import os
import ssl
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from gangpack import InputError
from kubernetes.client import Configuration
from kubernetes.config import incluster_config, kube_config
from msgspec import Struct, structs


class Access(Struct, frozen=True):
    server: str
    authorization: str | None
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None


class Credentials:
    """Its methods block, since they may run an exec plugin."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._path = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self.reload()

    def reload(self) -> None:
        """Reads everything again, which picks up rotated token files and certificates."""
        settings: Any = Configuration()
        settings.proxy = None
        in_cluster = not (self._path or self._context) and "KUBERNETES_SERVICE_HOST" in os.environ
        source = "the pod's service account" if in_cluster else self._path or "~/.kube/config"
        loader: Any = incluster_config.load_incluster_config if in_cluster else kube_config.load_kube_config
        arguments = {} if in_cluster else {"config_file": source, "context": self._context, "persist_config": False}
        try:
            loader(client_configuration=settings, **arguments)
            proxy = settings.proxy or _proxy_for(settings.host)
            access = Access(settings.host, _authorization(settings), _tls(settings), settings.tls_server_name, proxy)
        except Exception as error:  # The client lets YAML, key, type and file errors through as they are.
            raise InputError(f"{source}: no usable credentials: {_cause(error)}") from None
        self._settings, self.access = settings, access

    def refresh(self) -> None:
        """Renews a token that is about to expire."""
        try:
            self.access = structs.replace(self.access, authorization=_authorization(self._settings))
        except Exception as error:
            raise InputError(f"the token could not be renewed: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    # A YAML error quotes the file, which holds secrets.
    mark = getattr(error, "problem_mark", None)
    return f"line {mark.line + 1} is not valid YAML" if mark else str(error)


def _authorization(settings: Any) -> str | None:
    value = settings.auth_settings().get("BearerToken", {}).get("value")
    return str(value).strip() if value else None


def _tls(settings: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Python 3.13 turns this on, and many clusters' authorities lack the extensions that it demands.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    return context


def _proxy_for(server: str) -> str | None:
    """The environment's proxy. As with kubectl, loopback never goes through it."""
    address = urlsplit(server)
    host = address.hostname or ""
    try:
        local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost"
    return None if local or proxy_bypass(host) else getproxies().get(address.scheme)
