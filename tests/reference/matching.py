"""Kubernetes' rules for one pod on one node, for the fields that the builders write."""

import re
from collections import Counter

from .build import HARD

SUFFIXES = {"": 1, "Mi": 2**20, "Gi": 2**30, "P": 10**15}


def amount(quantity):
    digits, suffix = re.fullmatch(r"(\d+)(\D*)", str(quantity)).groups()
    return int(digits) * SUFFIXES[suffix]


def amounts(quantities):
    return Counter({name: amount(quantity) for name, quantity in quantities.items()})


def requests(spec):
    return sum((amounts(each["resources"]["requests"]) for each in spec["containers"]), Counter(pods=1))


def copies(request, free):
    return max(0, min(free[name] // needed for name, needed in request.items()))


def holds(expression, labels):
    value, values = labels.get(expression["key"]), expression.get("values", ())
    match expression["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt":
            return value is not None and int(value) > int(values[0])
        case "Lt":
            return value is not None and int(value) < int(values[0])
    raise ValueError(expression)


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        holds(expression, labels) for expression in selector.get("matchExpressions", ())
    )


def any_term(required, labels):
    return required is None or any(selects(term, labels) for term in required["nodeSelectorTerms"])


def selects_node(spec, node):
    labels = node["metadata"]["labels"]
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(HARD)
    return spec.get("nodeSelector", {}).items() <= labels.items() and any_term(required, labels)


def tolerates_node(spec, node):
    taints = [taint for taint in node["spec"].get("taints", ()) if taint["effect"] != "PreferNoSchedule"]
    if node["spec"].get("unschedulable"):
        taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
    return all(
        any(
            toleration.get("key") in (None, taint["key"])
            and toleration.get("effect") in (None, taint["effect"])
            and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))
            for toleration in spec.get("tolerations", ())
        )
        for taint in taints
    )


def ports_clash(one, other):
    def ports(spec):
        listed = [port for container in spec["containers"] for port in container.get("ports", ())]
        return [(port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP", "0.0.0.0")) for port in listed]

    return any(a[:2] == b[:2] and (a[2] == b[2] or "0.0.0.0" in (a[2], b[2])) for a in ports(one) for b in ports(other))
