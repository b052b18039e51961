"""What one claim asks of the node of a pod that mounts it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from ...kernels import records
from ..model.rows import (
    HOSTNAME,
    NODE_NAME,
    Amounts,
    Requirement,
    Selector,
    StorageClass,
    Volume,
    VolumeSpec,
    VolumeTemplate,
    short_kind,
)
from ..model.status import Status, status_of
from ..storage.forking import Mutable
from ..storage.store import id_of, kind_in, name_in
from .catalog import VolumeCatalog, is_unbound
from .needs import Choices, ClaimRule
from .pools import PoolName, Profile, host_of, size_of, suits
from .supply import attachments, free_volumes
from .users import Users

#: Something that an answer was derived from, such as `("class", name)`.
Source = tuple[Hashable, ...]
_CLASS = "StorageClass.storage.k8s.io"
_LONGEST_CHAIN = 8
_MANY_NODES = ("ReadWriteMany", "ReadOnlyMany")


class Question(NamedTuple):
    namespace: str
    #: Null for an ephemeral volume of a placeholder.
    reference: str | None
    #: Stands in while the claim does not exist.
    template: VolumeTemplate | None = None


class Mount(NamedTuple):
    choices: Choices = ()
    rules: tuple[ClaimRule, ...] = ()
    #: What its volume takes of a node, however many pods mount it there.
    amounts: Amounts = ()
    status: Status | None = None
    #: Holds back a pod, though not a placeholder: the claim is only made once the pod is.
    status_of_pods: Status | None = None
    #: A kind that the input lacks altogether.
    missing: str | None = None
    is_shared: bool = False
    #: The name and uid of the pod that owns it, if it exists.
    owner: tuple[str | None, str | None] | None = None


class _Storage(NamedTuple):
    """The volume that a claim has or would get."""

    choices: Choices = ()
    driver: str | None = None
    one_node: bool = False
    #: Labels of which it will serve one value, though it is not known yet which.
    levels: tuple[str, ...] = ()
    amounts: Amounts = ()
    #: The only free volume that suits it.
    only: str | None = None
    status: Status | None = None
    missing: str | None = None


def among(key: str, values: Iterable[str]) -> tuple[Selector, ...]:
    return ((Requirement(key, "In", tuple(sorted(values))),),)


class Claims(Mutable):
    """Answers Questions, and lists in `read` what it looked at. It owns the answers that many claims have in common."""

    def __init__(self, catalog: VolumeCatalog, users: Users, is_unexported: Callable[[str], bool]) -> None:
        self.read: set[Source] = set()
        self.profiles: dict[PoolName, Profile] = {}
        #: By class and size, the nodes for which such a volume can be provisioned.
        self.room: dict[str, dict[int, tuple[Selector, ...]]] = {}
        #: For claims that not every large enough volume of their pool suits.
        self.matches: dict[PoolName, dict[VolumeSpec, _Storage | None]] = {}
        self._catalog = catalog
        self._users = users
        self._is_unexported = is_unexported

    def mount(self, question: Question) -> Mount:
        namespace, reference, template = question
        row = self._find(namespace, reference) if reference else None
        spec, waiting = row.spec if row else template.spec if template else None, None
        if row is not None:
            found = self._unbound(row, spec) if spec and is_unbound(row) else self._bound(namespace, row)
            found = found._replace(status=status_of(row.problem) or found.status)
        elif spec is None:
            found = self._absent(reference or "")
        elif spec.volume:
            found = self._bound(namespace, Volume(name=spec.volume, uses=f"PersistentVolume/{spec.volume}", spec=spec))
            found, waiting = found._replace(only=f"PersistentVolume/{spec.volume}"), _absent(reference or "")
        else:
            found = self._unbound(Volume(namespace=namespace, name=name_in(reference or "")), spec, is_made=False)
            if not found.status and not self._catalog.classes[self._catalog.class_name(spec)].waits:
                waiting = _absent(reference or "")
        amounts = found.amounts
        if found.driver:
            self.read.add(("limit", found.driver))
            amounts += ((attachments(found.driver), 1),) if found.driver in self._catalog.limited else ()
        owner = (row.holder, row.holder_uid) if row and template and template.ephemeral else None
        mount = Mount(found.choices, (), amounts, found.status, waiting, found.missing, owner=owner)
        is_exclusive = row.exclusive if row else spec is not None and "ReadWriteOncePod" in spec.access_modes
        return self._with_users(mount, (namespace, reference), found, is_exclusive)

    def _with_users(self, mount: Mount, named: tuple[str, str | None], found: _Storage, is_exclusive: bool) -> Mount:
        claim = (named[0], named[1] or "")
        is_shared = False
        if named[1] and (is_exclusive or found.one_node or found.levels or found.only or mount.amounts):
            self.read.update(("users", each) for each in Users.read_by(claim))
            is_shared = self._users.is_shared(claim)
        rules = []
        if found.only:
            rules.append(ClaimRule(records.AVOID, found.only, "", (found.only, claim) if is_shared else None))
        if not is_shared:
            return mount._replace(rules=tuple(rules))
        if is_exclusive:
            rules.append(ClaimRule(records.AVOID, claim, ""))
        else:
            rules += [ClaimRule(records.NEED, claim, each) for each in ((None,) if found.one_node else found.levels)]
        return mount._replace(rules=tuple(rules), is_shared=not is_exclusive)

    def _find(self, namespace: str, reference: str) -> Volume | None:
        self.read.update((("volume", namespace, reference), ("volume", "", reference)))
        return self._catalog.find(namespace, reference)

    def _absent(self, reference: str) -> _Storage:
        self.read.add(("kind", kind_in(reference)))
        if self._is_unexported(reference):
            return _Storage(missing=kind_in(reference))
        return _Storage(status=_absent(reference))

    def _bound(self, namespace: str, row: Volume) -> _Storage:
        first, choices = row, list[tuple[Selector, ...]]()
        for _ in range(_LONGEST_CHAIN):
            choices += () if row.any_of is None else (row.any_of,)
            if row.uses is None:
                return self._existing(row)._replace(choices=tuple(choices))
            if (used := self._find(namespace, row.uses)) is None:
                # Its class still says which driver's limit it counts against.
                of_class = self._class(first.spec) if first.spec else None
                driver = of_class.driver if of_class else None
                return self._absent(row.uses)._replace(choices=tuple(choices), driver=driver)
            row = used
        return _Storage(status=Status("Invalid", f"the volumes behind {id_of(first)[1]} form a cycle"))

    def _existing(self, volume: Volume) -> _Storage:
        is_attached = volume.attached
        if volume.driver:
            self.read.add(("driver", volume.driver))
            driver = self._catalog.drivers.get(volume.driver)
            is_attached = driver is None or driver.attaches
        one_node = host_of(volume) is not None or (is_attached and _serves_one_node(volume.spec))
        choices = () if volume.any_of is None else (volume.any_of,)
        return _Storage(choices, volume.driver, one_node, status=status_of(volume.problem))

    def _class(self, spec: VolumeSpec) -> StorageClass | None:
        self.read.add(("class", spec.storage_class))
        return self._catalog.classes.get(self._catalog.class_name(spec))

    def _unbound(self, claim: Volume, spec: VolumeSpec, is_made: bool = True) -> _Storage:
        catalog, of_class = self._catalog, self._class(spec)
        title = f"PersistentVolumeClaim {claim.name}" if claim.name else "its ephemeral volume"
        if of_class is None:
            return _Storage(status=self._without_class(title, spec))
        if of_class.problem:
            return _Storage(status=status_of(of_class.problem))
        if is_made and not of_class.waits:
            return _Storage(driver=of_class.driver, status=Status("Held", f"{title} is not bound to a volume yet"))
        self.read.add(("kept for", f"{claim.namespace}/{claim.name}"))
        if kept := catalog.kept_for(claim.namespace, claim.name, claim.uid, spec):
            return self._existing(kept)
        pool = catalog.pool_name(spec)
        # Provisioners know no selectors, so a claim that has one is meant for a volume that exists.
        if claim.node is None and (spec.selector or not of_class.driver) and (found := self._free(pool, spec, title)):
            return found._replace(driver=found.driver or of_class.driver)
        if not of_class.driver:
            return _Storage(one_node=True, amounts=((free_volumes(pool, None), 1),))
        choices: Choices = () if of_class.any_of is None else (of_class.any_of,)
        choices += (among(NODE_NAME, [claim.node]),) if claim.node else ()
        self.read.add(("driver", of_class.driver))
        if spec.storage and (driver := catalog.drivers.get(of_class.driver)) and driver.reports_capacity:
            if self._lacks("CSIStorageCapacity.storage.k8s.io"):
                return _Storage(driver=of_class.driver, status=_not_exported(title, "csistoragecapacities"))
            choices += (self._room(of_class.name, spec.storage),)
        keys = [{each.key for each in term} for term in of_class.any_of or ()]
        levels = tuple(sorted(set.intersection(*keys))) if keys else ()
        return _Storage(choices, of_class.driver, _serves_one_node(spec), levels)

    def _lacks(self, kind: str) -> bool:
        self.read.add(("kind", kind))
        return self._is_unexported(kind)

    def _without_class(self, title: str, spec: VolumeSpec) -> Status:
        if spec.storage_class != "" and self._lacks(_CLASS):
            return _not_exported(title, "storageclasses")
        if spec.storage_class:
            return Status("Held", f"{title} is not bound, and StorageClass {spec.storage_class} does not exist")
        return Status("Held", f"{title} is not bound to a volume yet, and has no StorageClass")

    def _room(self, storage_class: str, size: int) -> tuple[Selector, ...]:
        self.read.add(("room", storage_class, size))
        if (known := self.room.setdefault(storage_class, {})).get(size) is None:
            capacities = self._catalog.capacities.get(storage_class, {}).values()
            known[size] = _merged(each.selector for each in capacities if each.storage >= size)
        return known[size]

    def _free(self, name: PoolName, spec: VolumeSpec, title: str) -> _Storage | None:
        """Null if no volume that exists could serve."""
        self.read.add(("profile", name))
        profile = self.profiles.get(name, Profile())
        if profile.is_local and not spec.selector and profile.access_modes.issuperset(spec.access_modes):
            return _counted(name, profile, spec.storage)
        self.read.add(("pool", name))
        if spec not in (known := self.matches.setdefault(name, {})):
            known[spec] = self._matched(name, profile, spec)
        found = known[spec]
        if found and found.status:
            return found._replace(status=Status(found.status.reason, f"{title}: {found.status.message}"))
        return found

    def _matched(self, name: PoolName, profile: Profile, spec: VolumeSpec) -> _Storage | None:
        """Volumes are counted on those nodes where all that are large enough suit. Or else just one must suit."""
        free = self._catalog.pools[name].free if name in self._catalog.pools else {}
        suited = [each for volumes in free.values() for each in volumes.values() if suits(each, spec)]
        if len(suited) == 1:
            (only,) = suited
            sizes = profile.sizes[: bisect_right(profile.sizes, size_of(only))] if host_of(only) else ()
            amounts = tuple((free_volumes(name, size), 1) for size in sizes)
            return self._existing(only)._replace(amounts=amounts, only=id_of(only)[1])
        if not suited:
            return None
        hosts = {host_of(each) for each in suited}
        for host in hosts:
            if host is None or any(
                size_of(each) >= spec.storage and not suits(each, spec) for each in free[host].values()
            ):
                why = "gangpack chooses among free volumes only if they are local and differ in size alone"
                return _Storage(status=Status("Unsupported", f"{why}; name one in spec.volumeName"))
        counted = _counted(name, profile, spec.storage)
        return counted and counted._replace(choices=(among(HOSTNAME, filter(None, hosts)),))


def _counted(name: PoolName, profile: Profile, storage: int) -> _Storage | None:
    """A volume is counted under each size up to its own, and so is a claim. Then no two claims need the same one."""
    if (place := bisect_left(profile.sizes, storage)) == len(profile.sizes):
        return None
    return _Storage(one_node=True, amounts=tuple((free_volumes(name, size), 1) for size in profile.sizes[: place + 1]))


def _serves_one_node(spec: VolumeSpec | None) -> bool:
    return spec is not None and bool(spec.access_modes) and not any(each in _MANY_NODES for each in spec.access_modes)


def _merged(selectors: Iterable[Selector]) -> tuple[Selector, ...]:
    """The same nodes by fewer selectors. A driver for local disks has one for each node."""
    values: dict[tuple[Selector, str], set[str]] = {}
    others: set[Selector] = set()
    selectors = list(selectors)
    distinct: dict[str, set[Requirement]] = {}
    for each in (requirement for selector in selectors for requirement in selector if requirement.operator == "In"):
        distinct.setdefault(each.key, set()).add(each)
    for selector in selectors:
        listing = (each for each in selector if each.operator == "In")
        if widest := max(listing, key=lambda each: len(distinct[each.key]), default=None):
            rest = tuple(each for each in selector if each is not widest)
            values.setdefault((rest, widest.key), set()).update(widest.values)
        else:
            others.add(selector)
    merged = (rest + among(key, listed)[0] for (rest, key), listed in values.items())
    return tuple(sorted((*others, *merged), key=lambda selector: [(x.key, x.operator, x.values) for x in selector]))


def _absent(reference: str) -> Status:
    return Status("Held", f"{short_kind(kind_in(reference))} {name_in(reference)} does not exist")


def _not_exported(title: str, plural: str) -> Status:
    return Status("Unsupported", f"{title} is not bound, and the input has no {plural} to say where it could be")
