"""What other rows change in a gang's pod sets."""

from msgspec.structs import replace

from ..model.containers import is_extended, with_gains
from ..model.rows import DEFAULT_SCHEDULER, Container, Creation, Gang, PodSet, Progress, Resource


def amended(pod_set: PodSet, amendment: PodSet | None) -> PodSet:
    """A template's pod set, as the row that uses it wants it."""
    if amendment is None:
        return pod_set
    shape, creation = pod_set.shape, pod_set.creation
    if creation and amendment.creation:
        creation = _with_containers(creation, amendment.creation.containers)
        shape = with_gains(shape, pod_set.creation or creation, creation)
    else:
        shape = replace(shape, requests=tuple(sorted((dict(shape.requests) | dict(amendment.shape.requests)).items())))
    if selector := amendment.shape.selector:
        keys = {each.key for each in selector}
        kept = (each for each in shape.selector if each.key not in keys or each.operator != "In")
        shape = replace(shape, selector=(*kept, *selector))
    if amendment.shape.tolerations:
        shape = replace(shape, tolerations=amendment.shape.tolerations)
    if amendment.scheduler != DEFAULT_SCHEDULER:
        pod_set = replace(pod_set, scheduler=amendment.scheduler)
    if amendment.count:
        pod_set = replace(pod_set, count=max(amendment.count, pod_set.fewest), minimum=None, replica_size=0)
    return replace(pod_set, shape=shape, creation=creation, pod_name=amendment.pod_name or pod_set.pod_name)


def _with_containers(pod: Creation, changes: tuple[Container, ...]) -> Creation:
    """Requests and limits are merged apart, into the container of the same name or else the first."""
    containers = list(pod.containers)
    apps = [place for place, each in enumerate(containers) if each.role == "app"]
    for change in changes if apps else ():
        place = next((place for place in apps if containers[place].name == change.name), apps[0])
        found = {each.name: each for each in containers[place].resources}
        for new in change.resources:
            old = new if is_extended(new.name) else found.get(new.name, new)  # its request must be its limit
            found[new.name] = Resource(
                new.name,
                old.request if new.request is None else new.request,
                old.limit if new.limit is None else new.limit,
            )
        containers[place] = replace(containers[place], resources=tuple(found.values()))
    return replace(pod, containers=tuple(containers))


def _cut(pod_set: PodSet, count: int) -> PodSet:
    minimum = pod_set.minimum and min(pod_set.minimum, count)
    return replace(pod_set, count=count, minimum=minimum, completed=pod_set.completed + pod_set.count - count)


def advanced(row: Gang, progress: Progress) -> Gang:
    """The row without the pods that one of its children has finished with."""
    first, size = progress.first_rank, progress.size
    ranges = progress.done if progress.remaining else ((0, size - 1),)
    done = [(first + start, first + min(last, size - 1)) for start, last in ranges if start < size]

    def rest(pod_set: PodSet) -> PodSet:
        count = max(0, pod_set.count - max(0, size - progress.remaining))
        return replace(_cut(pod_set, count), done=tuple(sorted([*pod_set.done, *done])))

    return replace(row, pod_sets=tuple(rest(each) if each.name == progress.pod_set else each for each in row.pod_sets))


def reduced(row: Gang, child: Gang) -> Gang:
    """The row without the pods that its child has completed, or has been scaled down by."""
    theirs = {} if child.template else {each.name: each for each in child.pod_sets}

    def rest(pod_set: PodSet) -> PodSet:
        own = theirs.get(pod_set.name) or theirs.get(pod_set.admitted_as or "") or pod_set
        return replace(_cut(pod_set, 0 if child.finished else min(pod_set.count, own.count)), done=own.done)

    pod_sets = tuple(map(rest, row.pod_sets))
    minimum = row.minimum and min(row.minimum, sum(each.count for each in pod_sets))
    return replace(row, pod_sets=pod_sets, minimum=minimum)
