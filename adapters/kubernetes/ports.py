"""Ports that operators add to a template. They matter only under `hostNetwork`, where each is a host port."""

from msgspec.structs import replace

from .podspec import ContainerPort, PodTemplate


def with_port(template: PodTemplate, number: int, name: str = "", container: str = "") -> PodTemplate:
    """The template with a port in the named container, or else its first, unless that has a port of this name."""
    spec = template.spec
    if not (spec.host_network and spec.containers):
        return template
    containers = list(spec.containers)
    place = next((place for place, each in enumerate(containers) if each.name == container), 0)
    ports = containers[place].ports
    if name and any(port.name == name for port in ports):
        return template
    containers[place] = replace(containers[place], ports=(*ports, ContainerPort(number)))
    return replace(template, spec=replace(spec, containers=tuple(containers)))
