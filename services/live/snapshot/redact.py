"""Strips an object of what scheduling does not read and may be confidential."""

from typing import Any

from ....adapters.devices.pods import ANNOTATIONS as ABOUT_CARDS

_CONTAINER_LISTS = ("containers", "initContainers", "containerStatuses", "initContainerStatuses")
_CONTAINER_FIELDS = ("name", "resources", "ports", "restartPolicy", "allocatedResources")
#: Maps whose keys are the user's own, and so are never mistaken for fields.
_VERBATIM = ("labels", "matchLabels", "nodeSelector", "nodeLabels", "requests", "limits", "minTaskMember")
_DROPPED = frozenset(
    (
        *("env", "envFrom", "command", "args", "entrypoint", "rayStartParams", "runtimeEnvYAML", "serveConfigV2"),
        *("managedFields", "ephemeralContainers", "ephemeralContainerStatuses", "message", "images", "addresses"),
        *("parameters", "volumeAttributes", "mountOptions", "options", "plugins", "initializer", "binaryData"),
        *("gcsFaultToleranceOptions", "authOptions", "rdzvConf", "ingressOptions", "ssh"),
    )
)
#: Annotations are free text, so only those of the scheduling projects are kept.
_ANNOTATION_DOMAINS = (
    "kueue.x-k8s.io",
    "volcano.sh",
    "scheduling.k8s.io",
    "scheduling.x-k8s.io",
    "jobset.sigs.k8s.io",
    "leaderworkerset.sigs.k8s.io",
    "batch.kubernetes.io",
    "volume.kubernetes.io",
    "volume.beta.kubernetes.io",
    "pv.kubernetes.io",
    "storageclass.kubernetes.io",
    "storageclass.beta.kubernetes.io",
    "alibabacloud.com",
)


def redact(manifest: dict[str, Any]) -> dict[str, Any]:
    kept = _fields(manifest)
    if manifest.get("kind") == "RayJob" and isinstance(spec := kept.get("spec"), dict):
        spec.pop("metadata", None)  # Free text that is passed to the job.
    return kept


def _fields(value: dict[str, Any]) -> dict[str, Any]:
    return {key: _field(key, item) for key, item in value.items() if key not in _DROPPED and not _secret(key)}


def _field(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_element(key, item) for item in value]
    if not isinstance(value, dict) or (key in _VERBATIM and not any(isinstance(item, dict) for item in value.values())):
        return value
    if key in ("attributes", "capacity"):  # A device's, which selectors may test under any name.
        return value
    if key == "annotations":
        return {name: text for name, text in value.items() if _scheduling_annotation(name)}
    return _fields(value)


def _element(key: str, item: Any) -> Any:
    if not isinstance(item, dict):
        return _field(key, item)
    if key in _CONTAINER_LISTS:
        return {name: item[name] for name in _CONTAINER_FIELDS if name in item}
    if key == "volumes":  # Only a claim's details matter. Of other sources, the type is enough.
        claims = ("persistentVolumeClaim", "volumeClaim", "ephemeral")
        return _fields({name: {} if isinstance(v, dict) and name not in claims else v for name, v in item.items()})
    return _fields(item)


def _secret(key: str) -> bool:
    return "/" not in key and any(word in key.lower() for word in ("secret", "password", "token", "credential"))


def _scheduling_annotation(name: str) -> bool:
    domain, slash, _ = name.partition("/")
    if not slash or name in ABOUT_CARDS:
        return name in ABOUT_CARDS
    return domain.partition(".")[0] == "gangpack" or f".{domain}".endswith(tuple(f".{d}" for d in _ANNOTATION_DOMAINS))
