"""A random cluster of cards, with a plain record of who holds what, kept beside a Scheduler."""

from dataclasses import dataclass, field
from itertools import combinations

from ..reference import build as b
from ..reference.cluster import key
from ..reference.outcome import loaded, rows
from . import build as d

PRODUCTS = ("A100", "H100")


@dataclass
class Card:
    mib: int
    slots: int
    product: str
    group: int
    healthy: bool = True


@dataclass
class Host:
    name: str
    served_by: str
    cards: list

    def manifests(self):
        options = {"rack": f"r{int(self.name[1:]) % 2}", "block": "x", "cpu": 16}
        groups = (",".join(str(i) for i, card in enumerate(self.cards) if card.group == group) for group in range(3))
        marks = {"nvlink-groups": ";".join(groups)}
        if self.served_by == "vgpu":
            listed = (d.vgpu_card(card.mib, card.slots, card.product, card.healthy) for card in self.cards)
            return [d.vgpu_node(self.name, *listed, marks=marks, **options)]
        if self.served_by == "dra":
            devices = [
                d.device(index, card.product, root=f"pci{card.group}", taints=[] if card.healthy else [b.taint("bad")])
                for index, card in enumerate(self.cards)
            ]
            return d.dra_node(self.name, devices, **options)
        marks["unhealthy-gpus"] = ",".join(str(index) for index, card in enumerate(self.cards) if not card.healthy)
        first = self.cards[0]
        return [d.node(self.name, len(self.cards), mib=first.mib, model=first.product, marks=marks, **options)]


@dataclass
class Ask:
    served_by: str
    count: int
    #: Thousandths of each card's compute and memory, and MiB. None of these means whole cards.
    compute: int = 0
    share: int = 0
    mib: int = 0
    linked: bool = False
    product: str | None = None

    @property
    def is_whole(self):
        return not (self.compute or self.share or self.mib)

    def memory_on(self, card):
        return self.mib + self.share * card.mib // 1000

    def manifests(self, name, priority, created, group):
        marks = {d.LINK: "nvlink"} if self.linked and self.served_by != "dra" else {}
        options = {"created": created}
        if self.served_by == "dra":
            tests = [f"device.attributes['{d.DRIVER}'].productName == '{self.product}'"] if self.product else []
            made = d.claimant(name, d.request(self.count, *tests), match=self.linked and d.ROOT, **options)
        elif self.served_by == "vgpu":
            marks |= {"nvidia.com/use-gputype": self.product} if self.product else {}
            amounts = {"memory": self.mib or None, "percentage": self.share // 10 or None, "cores": self.compute // 10}
            made = [d.vgpu(name, self.count, annotations=marks, **amounts, **options)]
        else:
            marks |= {d.MODELS: self.product} if self.product else {}
            if not self.is_whole:
                marks["gpu-fraction-num-devices"] = self.count
                marks |= {"gpu-memory": self.mib} if self.mib else {"gpu-fraction": self.share / 1000}
            made = [d.asking(name, marks, self.count * self.is_whole, **options)]
        made[0]["spec"] |= b.present(priorityClassName=priority, schedulingGroup=group and {"podGroupName": group})
        return made


@dataclass
class Member:
    name: str
    ask: Ask
    group: str | None
    manifests: list
    #: Set once a plan has bound it.
    host: Host | None = None
    indexes: list = field(default_factory=list)
    is_bound: bool = False

    def as_running(self):
        pod, *claims = self.manifests
        if claims:
            return [b.bound(pod, self.host.name), d.allocated(claims[0], self.host.name, self.indexes, self.name)]
        return [d.running(pod, self.host.name, self.indexes)]


def random_host(rng, name, served_by):
    def card():
        slots = rng.choice([2, 4, 10]) if served_by == "vgpu" else 1000
        return Card(rng.choice([16000, 40000]), slots, rng.choice(PRODUCTS), rng.randrange(3), rng.random() > 0.1)

    cards = [card() for _ in range(rng.choice([1, 2, 4, 6]))]
    for each in cards if served_by == "plugin" else ():
        each.mib, each.product = cards[0].mib, cards[0].product
    return Host(name, served_by, cards)


def random_ask(rng, served_by):
    ask = Ask(served_by, rng.choice([1, 1, 1, 2, 3]), product=rng.choice([None, None, *PRODUCTS]))
    ask.linked = ask.count > 1 and rng.random() < 0.5
    if served_by == "dra" or (served_by == "plugin" and rng.random() < 0.3):
        return ask
    if rng.random() < 0.5:
        ask.mib = rng.choice([3000, 8000, 20000])
    else:
        ask.share = rng.choice([100, 250, 300, 500, 700])
    ask.compute = rng.choice([0, 200, 600]) if served_by == "vgpu" else ask.share
    return ask


def holds(card, asks):
    if any(ask.is_whole for ask in asks):
        return len(asks) == 1
    memory, compute = sum(ask.memory_on(card) for ask in asks), sum(ask.compute for ask in asks)
    return len(asks) <= card.slots and memory <= card.mib and compute <= 1000


class World:
    def __init__(self, rng, priorities=("low",), **config):
        self.rng, self.priorities, self.config = rng, priorities, config | {"levels": b.LEVELS}
        self.kinds = rng.choice([["plugin"], ["vgpu"], ["dra"], ["plugin", "vgpu", "dra"]])
        self.hosts = {f"n{i}": random_host(rng, f"n{i}", rng.choice(self.kinds)) for i in range(rng.randint(1, 4))}
        self.members, self.objects, self.evicted, self.serial = {}, {}, set(), 0
        self.scheduler = loaded(**self.config)
        self.change([*b.priority_classes(), d.device_class()])
        self.change([each for host in self.hosts.values() for each in host.manifests()])

    def change(self, applied=(), deleted=()):
        for each in deleted:
            self.objects.pop(key(each), None)
        self.objects |= {key(each): each for each in applied}
        if self.rng.random() < 0.2:
            self.scheduler.replace(self.shuffled(self.objects.values()))
            return
        for method, objects in ((self.scheduler.delete, deleted), (self.scheduler.apply, applied)):
            objects, cut = self.shuffled(objects), self.rng.randint(0, len(objects))
            for batch in filter(None, (objects[:cut], objects[cut:])):
                method(batch)

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def some(self, test, chance=0.3):
        return [each for each in self.members.values() if test(each) and self.rng.random() < chance]

    def users(self, host, index):
        return [each.ask for each in self.members.values() if each.host is host and index in each.indexes]

    def allows(self, host, indexes, ask):
        """Whether a pod may be added on these cards."""
        cards = [host.cards[index] for index in indexes]
        return (
            host.served_by == ask.served_by
            and len(set(indexes)) == len(indexes) == ask.count
            and all(card.healthy and ask.product in (None, card.product) for card in cards)
            and not (ask.linked and len({card.group for card in cards}) > 1)
            and all(holds(host.cards[index], [*self.users(host, index), ask]) for index in indexes)
        )

    def has_room(self, ask):
        for host in self.hosts.values():
            # The kubelet counts a GPU that has failed under a pod against those that are left.
            failed = any(not card.healthy and self.users(host, index) for index, card in enumerate(host.cards))
            # A card whose cores are used up takes nothing more.
            indexes = [i for i in range(len(host.cards)) if sum(each.compute for each in self.users(host, i)) < 1000]
            if not failed and any(self.allows(host, each, ask) for each in combinations(indexes, ask.count)):
                return True
        return False

    def fresh(self):
        """A new Scheduler that has the assumed pods as running."""
        running = {key(made): made for each in self.members.values() if each.host for made in each.as_running()}
        return loaded(self.shuffled((self.objects | running).values()), **self.config)

    # Events

    def submit(self):
        rng, made = self.rng, []
        for _ in range(rng.randint(1, 3)):
            self.serial += 1
            asks = [random_ask(rng, rng.choice(self.kinds)) for _ in range(rng.choice([1, 1, 2]))]
            asks, priority = asks * rng.choice([1, 1, 2]), rng.choice(self.priorities)
            group = f"g{self.serial}" if len(asks) > 1 else None
            if group:
                level = rng.choice([None, b.RACK])
                made.append(b.pod_group(group, len(asks), key=level, priority=priority, created=self.serial)[0])
            for place, ask in enumerate(asks):
                name = f"p{self.serial}-{place}"
                self.members[name] = Member(name, ask, group, ask.manifests(name, priority, self.serial, group))
                made += self.members[name].manifests
        self.change(made)

    def bind(self):
        for member in self.some(lambda each: each.host and not each.is_bound, 0.6):
            member.is_bound, made = True, member.as_running()
            # The Scheduler knows the cards of a pod that it placed, so the pod need not name them.
            if len(made) == 1 and self.rng.random() < 0.5:
                made = [b.bound(member.manifests[0], member.host.name)]
            self.change(made)

    def end(self):
        self.evicted.update(each.name for each in self.some(lambda each: True, 0.15))
        self.evict()

    def evict(self):
        ending, self.evicted = self.evicted, set()
        self.change(deleted=[self.members[name].manifests[0] for name in sorted(ending)])
        # A claim that has been allocated holds its devices until it goes too.
        lingering = [
            name for name in sorted(ending) if self.members[name].is_bound and self.members[name].manifests[1:]
        ]
        claims = [made for name in sorted(ending) for made in self.members[name].manifests[1:]]
        for name in ending.difference(lingering):
            del self.members[name]
        if lingering and self.rng.random() < 0.5:
            self.schedule()
        for name in lingering:
            del self.members[name]
        self.change(deleted=claims)

    def forget(self):
        taken = self.some(lambda each: each.host and not each.is_bound and each.name not in self.evicted)
        self.scheduler.forget([{"namespace": "default", "pod": each.name} for each in taken])
        for each in taken:
            each.host, each.indexes = None, []

    def relabel(self):
        """Has gangs loaded again."""
        self.serial += 1
        pods = [self.objects[key(each.manifests[0])] for each in self.some(lambda each: True)]
        self.change([pod | {"metadata": pod["metadata"] | {"labels": {"at": str(self.serial)}}} for pod in pods])

    def toggle_health(self):
        host = self.rng.choice(list(self.hosts.values()))
        index = self.rng.randrange(len(host.cards))
        # A taint counts only on a device that no claim holds, which an assumed pod's does not yet.
        if host.served_by != "dra" or not self.users(host, index):
            host.cards[index].healthy ^= True
            self.change(host.manifests())

    def add_host(self):
        name = f"n{len(self.hosts)}"
        self.hosts[name] = random_host(self.rng, name, self.rng.choice(self.kinds))
        self.change(self.hosts[name].manifests())

    def lose_and_regain(self):
        lost = self.shuffled([each for each in self.objects.values() if each["apiVersion"] == d.DRA])[:3]
        self.change(deleted=lost)
        self.change(lost)

    def fork(self):
        """Goes on with the copy, after wrecking the original."""
        original, self.scheduler = self.scheduler, self.scheduler.fork()
        original.delete(self.shuffled(self.objects.values())[::2])
        original.schedule()

    def rebuild(self):
        """As the engine does once it has gathered garbage."""
        engine = self.scheduler._engine
        engine.rebuild()

    def schedule(self, now=None):
        plan = self.scheduler.schedule(now)
        for row in rows(plan.bindings):
            member, host = self.members[row["pod"]], self.hosts[row["node"]]
            assert member.host is None and self.allows(host, row["gpus"], member.ask), (row, member.ask, host)
            member.host, member.indexes = host, row["gpus"]
        self.evicted.update(plan.evictions["pod"].to_pylist())
        return plan

    def steps(self, count=30):
        """Makes random changes, and yields whenever it is time for a cycle."""
        events = [self.submit] * 4 + [self.bind, self.end] * 2 + [self.forget, self.relabel, self.toggle_health]
        events += [self.add_host, self.lose_and_regain, self.fork, self.rebuild]
        for event in [self.submit, *self.rng.choices(events, k=count)]:
            event()
            if self.rng.random() < 0.6:
                yield
