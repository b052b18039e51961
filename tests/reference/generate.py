"""Random clusters and gangs. `rng` is a seeded random.Random."""

from . import build as b

DIALECTS = ("kueue", "kubernetes", "volcano")


def node(rng, name, *, tidy=False):
    """Rack names repeat between blocks. Unless `tidy`, it may be unready or lack its rack."""
    odd = rng.random()
    return b.node(
        name,
        rng.choice([0, 2, 3, 4, 6, 8, 8, 8]),
        rng.choice([8, 32, 64]),
        f"{rng.choice([64, 512])}Gi",
        block=f"b{rng.choice([0, 0, 1, 2])}",
        rack=None if odd < 0.05 and not tidy else f"r{rng.choice([0, 0, 1, 1, 2])}",
        pods=rng.choice([3, 110, 110, 110]),
        labels={"disk": rng.choice(["ssd", "ssd", "hdd"]), "generation": str(rng.randint(1, 12))},
        ready=tidy or odd < 0.95,
        **rng.choice(
            [{}] * 12
            + [{"unschedulable": True}]
            + [{"taints": [b.taint("special", effect)]} for effect in ("NoSchedule", "NoExecute", "PreferNoSchedule")]
        ),
    )


def nodes(rng, count, **options):
    return [node(rng, f"n{index}", **options) for index in range(count)]


def names(objects):
    return [each["metadata"]["name"] for each in objects]


def background(rng, hosts):
    """Running pods, which may ask for more than their node has."""
    return [b.pod(f"old-{host}", b.spec(rng.randint(0, 4), rng.randint(1, 9)), on=host) for host in hosts[::3]]


def hyper_nodes(rng, hosts):
    """An uneven tree: a leaf may hang under tier 2, under tier 3 or nowhere, and some nodes are in no leaf."""
    hosts = rng.sample(hosts, len(hosts))
    made, children = [], {"spine0": [], "spine1": [], "core": [], None: []}
    while len(hosts) > 1:
        size = rng.randint(1, 4)
        members, hosts = hosts[:size], hosts[size:]
        selector = rng.choice([{"nodes": members}, {"pattern": f"^({'|'.join(members)})$"}])
        if len(members) == 1:
            selector = {"labels": {b.HOST: members[0]}}
        made.append(b.hyper_node(f"leaf{len(made)}", 1, **selector))
        children[rng.choice(["spine0", "spine0", "spine1", "spine1", "core", None])].append(f"leaf{len(made) - 1}")
    children["spine0"] = children["spine0"] or ["missing"]
    spines = [name for name in ("spine0", "spine1") if children[name]]
    made += [b.hyper_node(name, 2, children=children[name]) for name in spines]
    return [*made, b.hyper_node("core", 3, children=spines + children["core"])]


def spec(rng, **fields):
    required = rng.choice(
        [
            b.node_terms("disk", "NotIn", "hdd"),
            b.node_terms("generation", "Gt", "4"),
            b.node_terms("generation", "Lt", "10"),
            b.node_terms(b.RACK, "In", "r0", "r2"),
            b.node_terms("absent", "DoesNotExist"),
        ]
    )
    rules = rng.choice(
        [{}] * 5
        + [
            {"nodeSelector": {"disk": rng.choice(["ssd", "hdd"])}},
            {"affinity": {"nodeAffinity": {b.HARD: required}}},
            {"tolerations": [{"key": "special", "value": "yes", "effect": "NoSchedule"}]},
            {"tolerations": [{"operator": "Exists"}]},
        ]
    )
    memory = rng.choice([None, "16Gi", "48Gi"])
    return b.spec(rng.choice([0, 1, 1, 2, 2, 3, 4, 8]), rng.choice([1, 2, 4, 12]), memory, **rules | fields)


def place(rng):
    level = rng.choice(b.LEVELS)
    return rng.choice([{b.REQUIRED: level}, {b.REQUIRED: level}, {b.PREFERRED: level}, {b.UNCONSTRAINED: "true"}])


def gang(rng, dialect, name, *, queue=None, created=None, elastic=False, pod_spec=None, most=7):
    """The manifests of a gang of one shape, with a class from `build.priority_classes` or none."""
    count, priority = rng.randint(1, most), rng.choice([None, *b.PRIORITIES])
    minimum = rng.randint(1, count) if elastic else count
    pod_spec = (pod_spec or spec(rng)) | b.present(priorityClassName=priority)
    if dialect == "kueue":
        notes = {b.MIN_PARALLELISM: str(minimum)} if minimum < count else None
        return [b.job(name, count, pod_spec, place(rng), queue=queue or "main", created=created, annotations=notes)]
    options = {"minimum": minimum, "priority": priority, "created": created}
    if dialect == "kubernetes":
        key, mode = rng.choice([None, *b.LEVELS]), rng.choice(["Pod", "PodGroup"])
        return b.pod_group(name, count, pod_spec, key=key, mode=mode, **options)
    return b.volcano_group(name, count, pod_spec, queue=queue, tier=rng.choice([None, 1, 2, 3]), **options)


def scenario(rng, dialect, **options):
    """Up to 24 nodes and 10 waiting gangs, all in one queue."""
    machines = nodes(rng, rng.randint(2, 24), **options)
    objects = [*machines, *background(rng, names(machines)), *b.priority_classes()]
    if dialect == "kueue":
        objects += b.fabric()
    if dialect == "volcano":
        objects += hyper_nodes(rng, names(machines))
    for index in range(rng.randint(1, 10)):
        objects += gang(rng, dialect, f"g{index}", created=rng.choice([None, 1, 2, 3, 4, 5]))
    return objects
