"""Where the API server is and how to authenticate, as the `kubernetes` client works them out."""

import os
import ssl
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

from gangpack import InputError
from kubernetes.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
from msgspec import Struct, structs

Headers = tuple[tuple[str, str], ...]

#: kubectl never reaches these through the environment's proxy.
_LOOPBACK = "localhost,127.0.0.0/8,::1"


class Access(Struct, frozen=True):
    server: str
    authorization: Headers
    impersonation: Headers
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None


class Credentials:
    """Owns the current `access`, and the client's settings that renew it. Methods block: they may run a plugin."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._path = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self.reload()

    def reload(self) -> None:
        """Reads everything again, which picks up rotated token files and certificates."""
        settings: Any = Configuration(proxy="")
        in_cluster = not (self._path or self._context) and "KUBERNETES_SERVICE_HOST" in os.environ
        source = "the pod's service account" if in_cluster else self._path or "~/.kube/config"
        try:
            user = load_incluster_config(settings) if in_cluster else _load_kubeconfig(source, self._context, settings)
            access = _access(settings, user or {})
        except Exception as error:  # The client lets YAML, key, type and file errors through as they are.
            raise InputError(f"{source}: no usable credentials: {_cause(error)}") from None
        self._settings, self.access = settings, access

    def refresh(self) -> None:
        """Renews a token that is about to expire."""
        try:
            self.access = structs.replace(self.access, authorization=_authorization(self._settings))
        except Exception as error:
            raise InputError(f"the token could not be renewed: {_cause(error)}") from None


def _load_kubeconfig(paths: str, context: str | None, settings: Any) -> Any:
    """Fills in the settings. Returns the user's entry, of which the client reads only a part."""
    config = KubeConfigMerger(paths).config
    loader = KubeConfigLoader(config, context, config_base_path=None)
    loader.load_and_set(settings)
    entry = config["users"].get_with_name(loader.current_context["context"].get("user"), safe=True)
    return entry and entry["user"].value


def _access(settings: Any, user: dict[str, Any]) -> Access:
    authorization = _authorization(settings)
    if user.get("exec") and not (authorization or settings.cert_file):
        raise InputError("the exec plugin gave neither a token nor a certificate")  # The client only logs why.
    proxy = settings.proxy or _environment_proxy(settings.host)
    if proxy and urlsplit(proxy).scheme not in ("http", "https"):
        raise InputError("the proxy's URL must begin with http:// or https://; SOCKS is not supported")
    return Access(settings.host, authorization, _impersonation(user), _tls(settings), settings.tls_server_name, proxy)


def _cause(error: Exception) -> str:
    """YAML errors quote the file, and the client's quote a whole entry. Both may hold secrets."""
    mark = getattr(error, "problem_mark", None)
    return f"line {mark.line + 1} is not valid YAML" if mark else str(error).partition("/{")[0]


def _authorization(settings: Any) -> Headers:
    token = settings.get_api_key_with_prefix("BearerToken")
    return (("Authorization", token.strip()),) if token else ()


def _impersonation(user: dict[str, Any]) -> Headers:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return tuple((name, str(value)) for name, value in headers if value)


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


def _environment_proxy(server: str) -> str | None:
    proxies = getproxies()
    direct = f"{_LOOPBACK},{proxies.get('no', '')}".replace("*.", ".")
    return None if should_bypass_proxies(server, direct) else proxies.get(urlsplit(server).scheme)
