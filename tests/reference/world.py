"""A cluster as its manifests describe it."""

import re
from collections import Counter, defaultdict

from . import build as b
from .matching import amounts, any_term, copies, selects, selects_node, tolerates_node
from .outcome import flatten
from .workloads import labels_of, read_gangs


class World:
    def __init__(self, *parts):
        objects = flatten(*parts)
        self.kinds = defaultdict(dict)
        for each in objects:
            prefix = f"{each['metadata']['namespace']}/" if each["kind"] == "NamespaceQueue" else ""
            self.kinds[each["kind"]][prefix + each["metadata"]["name"]] = each
        self.nodes = self.kinds["Node"]
        self.gangs = read_gangs(objects)
        self.levels = b.LEVELS
        for topology in self.kinds["Topology"].values():
            self.levels = tuple(level["nodeLabel"] for level in topology["spec"]["levels"])
        self.allocatable = {name: amounts(node["status"]["allocatable"]) for name, node in self.nodes.items()}
        #: The node of each member that holds capacity.
        self.running = {m: m.node for gang in self.gangs.values() for m in gang.running if m.node in self.nodes}

    def gang(self, name, namespace="default"):
        return self.gangs[namespace, name]

    def priority(self, gang):
        return self.kinds["PriorityClass"][gang.priority_class]["value"] if gang.priority_class else 0

    def in_order(self):
        def turn(gang):
            return -self.priority(gang), gang.source["metadata"].get("creationTimestamp", "last"), gang.name

        return sorted(self.gangs.values(), key=turn)

    def label(self, node, key):
        return labels_of(self.nodes[node]).get(key)

    def free(self, placed):
        free = {name: Counter(allocatable) for name, allocatable in self.allocatable.items()}
        for member, node in placed.items():
            free[node].subtract(member.request)
        return free

    def allows(self, member, name):
        """The rules that do not depend on other pods."""
        node = self.nodes[name]
        claims = [each["persistentVolumeClaim"]["claimName"] for each in member.spec.get("volumes", ())]
        volumes = [self.kinds["PersistentVolume"][f"pv-{claim}"] for claim in claims]
        return (
            node["status"]["conditions"][0]["status"] == "True"
            and selects_node(member.spec, node)
            and tolerates_node(member.spec, node)
            and all(any_term(each["spec"]["nodeAffinity"]["required"], labels_of(node)) for each in volumes)
        )

    def room(self, member, free):
        """How many pods like this one each allowed node holds."""
        return {node: copies(member.request, free[node]) for node in self.nodes if self.allows(member, node)}

    def domain(self, level, node):
        """None if the node is in no domain of the level.

        ("label", key) is one label's value, ("path", key) all labels down to that one, and ("tier", n) the widest
        HyperNode of at most that tier.
        """
        tree, key = level
        if tree == "label":
            return self.label(node, key)
        if tree == "path":
            path = tuple(self.label(node, each) for each in self.levels[: self.levels.index(key) + 1])
            return path if path[-1] else None
        within = [each for each in self.hyper_nodes_over("Node", node) if each["spec"]["tier"] <= key]
        return within[-1]["metadata"]["name"] if within else None

    def domains(self, level):
        grouped = defaultdict(list)
        for node in self.nodes:
            if (domain := self.domain(level, node)) is not None:
                grouped[domain].append(node)
        return grouped

    def hyper_nodes_over(self, kind, name):
        def matches(selector):
            if "exactMatch" in selector:
                return selector["exactMatch"]["name"] == name
            if "regexMatch" in selector:
                return re.search(selector["regexMatch"]["pattern"], name)
            return selects(selector["labelMatch"], labels_of(self.nodes[name]))

        for parent, each in self.kinds["HyperNode"].items():
            if any(member["type"] == kind and matches(member["selector"]) for member in each["spec"]["members"]):
                return [each, *self.hyper_nodes_over("HyperNode", parent)]
        return []

    def placement(self, table):
        """The node that a table of bindings or nominations gives to each member."""
        placed = {}
        for row in table.to_pylist():
            members = self.gang(row["gang"], row["namespace"]).members
            if row["uid"]:
                found = [m for m in members if m.pod and (m.name, m.pod["metadata"]["uid"]) == (row["pod"], row["uid"])]
            else:
                found = [m for m in members if not m.pod and (m.pod_set, m.rank) == (row["pod_set"], row["rank"])]
            assert len(found) == 1, f"no such pod: {row}"
            assert found[0] not in placed, f"listed twice: {row}"
            assert row["node"] in self.nodes, f"no such node: {row}"
            placed[found[0]] = row["node"]
        return placed
