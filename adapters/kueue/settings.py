"""The Configuration of Kueue's controller."""

from collections.abc import Iterator
from typing import Any, get_args

import msgspec
from msgspec import field

from ...engine.config import Strategy
from ...engine.errors import InputError
from ...engine.model.quantity import Quantities, factor
from ...engine.model.rows import Transformation
from ..config_maps import SettingsFile
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Present
from ..queue_fields import choice

_RETAINS = {"Retain": True, "Replace": False}
_STRATEGIES = {name: name for name in get_args(Strategy)}
_IGNORES_UNDECLARED = {"BlockUndeclared": False, "IgnoreUndeclared": True}


class _Transformation(Fields):
    input: str = ""
    strategy: str = ""
    multiply_by: str = ""
    outputs: Quantities = field(default_factory=dict)


class _Mapping(Fields):
    name: str = ""
    device_class_names: tuple[str, ...] = ()
    sources: tuple[Present, ...] = ()


class _Resources(Fields):
    quota_check_strategy: str = ""
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[_Transformation, ...] = ()
    device_class_mappings: tuple[_Mapping, ...] = ()


class _FairSharing(Fields):
    enable: bool = False
    preemption_strategies: tuple[str, ...] = ()


class _PodsReady(Fields):
    block_admission: bool = False


class _Configuration(Fields):
    api_version: str = ""
    resources: _Resources = field(default_factory=_Resources)
    fair_sharing: _FairSharing | None = None
    manage_jobs_without_queue_name: bool = False
    admission_fair_sharing: Present | None = None
    wait_for_pods_ready: _PodsReady = field(default_factory=_PodsReady)
    feature_gates: dict[str, bool] = field(default_factory=dict)


_DECODER = msgspec.json.Decoder(_Configuration)


def _read(file: Document) -> tuple[dict[str, Any], list[str]]:
    config = decode(file, _DECODER)
    resources = config.resources
    choices: dict[str, Any] = {
        "excluded_prefixes": resources.exclude_resource_prefixes,
        "transformations": tuple(_transformations(resources)),
        "device_class_mappings": tuple(_mappings(resources)),
        "ignore_undeclared": choice(
            resources.quota_check_strategy, _IGNORES_UNDECLARED, "resources.quotaCheckStrategy"
        ),
    }
    # Only v1beta1 has a switch.
    if (sharing := config.fair_sharing) and (sharing.enable or not config.api_version.endswith("/v1beta1")):
        names = (
            choice(name, _STRATEGIES, "fairSharing.preemptionStrategies") for name in sharing.preemption_strategies
        )
        choices |= {"fair_sharing": True, "preemption_strategies": tuple(names) or None}
    idle = list(_idle(config))
    return choices, [f"these have no effect here: {', '.join(idle)}"] if idle else []


FILE = SettingsFile("kueue_config_map", "controller_manager_config.yaml", _read)


def _transformations(resources: _Resources) -> Iterator[Transformation]:
    seen = {""}
    for position, each in enumerate(resources.transformations):
        path = f"resources.transformations[{position}]"
        if each.input in seen:
            raise InputError(f"{path}.input: is missing, or is listed twice")
        seen.add(each.input)
        try:
            outputs = tuple((name, factor(value)) for name, value in sorted(each.outputs.items()))
        except InputError as error:
            raise InputError(f"{path}.outputs: {error}") from None
        retain = choice(each.strategy, _RETAINS, f"{path}.strategy")
        yield Transformation(each.input, outputs, retain, each.multiply_by or None)


def _mappings(resources: _Resources) -> Iterator[tuple[str, str]]:
    for position, each in enumerate(resources.device_class_mappings):
        if not each.name:
            raise InputError(f"resources.deviceClassMappings[{position}].name: is missing")
        yield from ((name, each.name) for name in each.device_class_names if not each.sources)


def _idle(config: _Configuration) -> Iterator[str]:
    if config.manage_jobs_without_queue_name:
        yield "manageJobsWithoutQueueName"
    if config.admission_fair_sharing:
        yield "admissionFairSharing"
    if config.wait_for_pods_ready.block_admission:
        yield "waitForPodsReady.blockAdmission"
    yield from (f"feature gate {name}" for name in config.feature_gates)
    mappings = config.resources.device_class_mappings
    yield from (f"device class mapping {each.name}, which has sources" for each in mappings if each.sources)
