"""Random queue trees that the dialects' webhooks would accept."""

from . import build as b


def preemption(rng):
    reclaim = rng.choice(["Never", "LowerPriority", "Any"])
    within = rng.choice(["Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority"])
    policy = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
    if reclaim != "Never" and rng.random() < 0.4:
        threshold = rng.choice([None, 10, 50])
        policy["borrowWithinCohort"] = b.present(policy="LowerPriority", maxPriorityThreshold=threshold)
    return policy


def kueue_quota(rng, has_parent):
    nominal = rng.choice([0, 4, 8, 8, 12, 20])
    if not has_parent:
        return b.quota(nominal)
    return b.quota(nominal, rng.choice([None, None, 0, 4, 10]), rng.choice([None, None, rng.randint(0, nominal)]))


def cluster_queue(rng, name, cohort, flavors, **fields):
    listed = {flavor: kueue_quota(rng, cohort) for flavor in rng.sample(flavors, rng.randint(1, len(flavors)))}
    return b.cluster_queue(name, listed, cohort=cohort, fairSharing={"weight": rng.choice([1, 1, 3])}, **fields)


def kueue_tree(rng, flavors, *, preempting=False, **fields):
    """The objects, and the names of the queues that take gangs."""
    objects, cohorts = [], ["only-named"]
    for index in range(rng.randint(0, 4)):
        parent = rng.choice([None, *cohorts, *cohorts])
        own = {flavor: kueue_quota(rng, parent) for flavor in flavors if rng.random() < 0.6}
        objects.append(b.cohort(f"c{index}", own or None, parent))
        cohorts.append(f"c{index}")
    leaves = [f"q{index}" for index in range(rng.randint(2, 6))]
    for name in leaves:
        policy = {"preemption": preemption(rng)} if preempting else {}
        cohort = rng.choice([None, *cohorts, *cohorts, *cohorts])
        objects += [cluster_queue(rng, name, cohort, flavors, **policy, **fields), b.local_queue(name)]
    return objects, leaves


def volcano_tree(rng, gpus, *, flat=False):
    """The objects, and the leaves as (namespace, what a gang writes as its queue)."""
    objects, leaves = [], []

    def figures(count, capability, deserved, guarantee):
        for _ in range(count):
            most = rng.randint(1, capability)
            share = rng.randint(0, min(most, deserved // count))
            yield most, share, rng.choice([0, rng.randint(0, min(share, guarantee // count))])

    def grow(parent, depth, *limits):
        for index, (most, share, kept) in enumerate(figures(rng.randint(2, 3), *limits)):
            name = f"{parent or 'q'}{index}"
            role = "leaf" if flat or depth == 2 else rng.choice(["leaf", "parent", "landlord"])
            objects.append(
                b.volcano_queue(
                    name,
                    capability=rng.choice([most, most, None]),
                    deserved=None if flat else share,
                    guarantee=kept,
                    weight=rng.randint(1, 4),
                    parent=parent,
                    allowedNamespaces=["*"] if role == "landlord" else None,
                )
            )
            if role == "parent":
                grow(name, depth + 1, most, share, kept)
            elif role == "leaf":
                leaves.append(("default", name))
            else:
                for tenant in ("red", "blue"):
                    own = {"capability": rng.choice([None, rng.randint(1, most)]), "namespace": tenant}
                    objects.append(b.volcano_queue(name, parent=f"cluster/{name}", **own))
                    objects.append(b.volcano_queue(f"{name}-team", parent=name, namespace=tenant))
                    leaves.append((tenant, f"namespace/{name}-team"))

    grow(None, 0, gpus, gpus, gpus)
    return objects, leaves
