"""Seeded pairs of a pod and a small cluster. Their labels differ, so that many can share one API server."""

import random

from ...devices import build as d
from ...reference import build
from ...volumes import build as v

ZONE = "topology.kubernetes.io/zone"
RULES = ("resources", "taints", "selectors", "ports", "affinity", "anti_affinity", "symmetry", "spread", "volumes")
RULES += ("unbound_claims", "devices")


class Pair:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.name = name = f"pair{seed}"
        self.namespaces = [name, f"{name}-other"]
        self.levels = [f"{name}.example.com/zone", f"{name}.example.com/host", build.HOST]
        self.rules = {(*RULES, "spread")[seed % (len(RULES) + 1)], *rng.sample(RULES, rng.choice((0, 0, 1, 2)))}
        self.storage = []
        self.nodes = [self._node(f"{name}-n{index}") for index in range(rng.randint(1, 4))]
        crowd = rng.randint(0, 2) + 2 * self._between_pods() + 3 * ("spread" in self.rules)
        self.running = [self._running(index) for index in range(crowd)]
        self.pod = self._pod()

    def namespace_objects(self):
        used = {each["metadata"]["namespace"] for each in (self.pod, *self.running)}
        return [build.namespace(name, {"side": str(self.namespaces.index(name))}) for name in used]

    def _between_pods(self):
        return bool(self.rules & {"ports", "affinity", "anti_affinity", "symmetry", "spread"})

    def _chance(self, probability, rule=None):
        return (rule is None or rule in self.rules) and self.rng.random() < probability

    def _node(self, name):
        rng = self.rng
        labels = {"pair": self.name, self.levels[1]: name}
        for key, values in ((self.levels[0], "ab"), (ZONE, "ab"), ("model", "xyz"), ("size", ("1", "4", "16", "big"))):
            if self._chance(0.85):
                labels[key] = rng.choice(values)
        keys = [key for key in ("t1", "t2") if self._chance(0.6, "taints") or self._chance(0.15, "spread")]
        effects = ("NoSchedule", "NoExecute", "PreferNoSchedule")
        taints = [build.taint(key, rng.choice(effects), rng.choice("uv")) for key in keys]
        small, cordoned = "resources" in self.rules, self._chance(0.3, "taints") or self._chance(0.3, "spread")
        if cordoned and "spread" in self.rules:  # It looks only at the taint, which a controller adds.
            taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
        return build.node(
            name,
            rng.choice((0, 2, 4)) if small else 8,
            rng.choice(("2", "3500m", "6")) if small else 64,
            rng.choice(("2Gi", "4Gi")) if small else "64Gi",
            pods=rng.choice((1, 2, 110)) if small else 110,
            labels=labels,
            taints=taints,
            unschedulable=cordoned,
        )

    def _labels(self):
        return {"app": f"{self.name}-{self.rng.choice('aab')}", "release": self.rng.choice("12")}

    def _container(self, name, most_gpus):
        rng = self.rng
        made = build.spec(0)["containers"][0] | {"name": name}
        if "resources" in self.rules:
            amounts = {"cpu": rng.choice(("0", "500m", "1", "1.5", "2")), "memory": rng.choice(("0", "1Gi", "1500M"))}
            made["resources"] = {rng.choice(("requests", "limits")): amounts}
            made["resources"].setdefault("limits", {})[build.GPU] = str(rng.randint(0, most_gpus))
        return made

    def _spec(self, most_gpus):
        rng = self.rng
        spec = {"containers": [self._container("main", most_gpus)]}
        for index in range(rng.randint(0, 2) if "resources" in self.rules else 0):
            sidecar = {"restartPolicy": "Always"} if self._chance(0.5) else {}
            spec.setdefault("initContainers", []).append(self._container(f"init{index}", 1) | sidecar)
        if self._chance(0.9, "ports"):
            port = {"containerPort": (number := rng.choice((80, 80, 80, 81)))}
            if self._chance(0.2):
                spec["hostNetwork"] = True
            else:
                port |= {"hostPort": number, "hostIP": rng.choice(("", "0.0.0.0", "10.0.0.1", "10.0.0.2"))}
            holder = rng.choice([*spec["containers"], *spec.get("initContainers", ())])
            holder["ports"] = [port | {"protocol": rng.choice(("TCP", "TCP", "TCP", "UDP"))}]
        return spec

    def _selector(self):
        app = self._labels()["app"]
        if self._chance(0.6):
            return {"matchLabels": {"app": app}}
        release = {"key": "release", "operator": "NotIn", "values": [self.rng.choice("12")]}
        return {"matchExpressions": [{"key": "app", "operator": "In", "values": [app]}, release]}

    def _term(self):
        rng = self.rng
        term = {"topologyKey": rng.choice(self.levels), "labelSelector": self._selector()}
        if self._chance(0.25):
            term["namespaces"] = rng.sample(self.namespaces, rng.randint(1, 2))
        if self._chance(0.25):
            term["namespaceSelector"] = rng.choice(({}, {"matchLabels": {"side": rng.choice("01")}}))
        if "matchLabels" in term["labelSelector"] and self._chance(0.2):
            term[rng.choice(("matchLabelKeys", "mismatchLabelKeys"))] = ["release"]
        return term

    def _terms(self):
        return [self._term() for _ in range(self.rng.choice((1, 1, 2)))]

    def _running(self, index):
        rng = self.rng
        spec = self._spec(1) | {"nodeName": rng.choice(self.nodes)["metadata"]["name"]}
        if self._chance(0.8, "symmetry"):
            spec["affinity"] = build.apart(*self._terms())
        namespace = self.namespaces[self._chance(0.2)]
        made = build.pod(f"running{index}", spec, namespace=namespace, labels=self._labels())
        return made | {"fate": rng.choice(("runs",) * 8 + ("terminates", "succeeds"))}

    def _requirement(self):
        rng = self.rng
        operator = rng.choice(("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))
        if operator in ("Gt", "Lt"):
            return {"key": "size", "operator": operator, "values": [rng.choice(("1", "4", "8"))]}
        values = rng.sample("xyz", rng.randint(1, 2)) if operator.endswith("In") else None
        return build.present(key="model", operator=operator, values=values)

    def _node_terms(self, fields):
        rng, terms = self.rng, []
        for _ in range(rng.randint(1, 2)):
            term = {"matchExpressions": [self._requirement() for _ in range(rng.choice((0, 1, 1, 1, 2)))]}
            if fields and self._chance(0.3):
                name = rng.choice(self.nodes)["metadata"]["name"]
                term["matchFields"] = [
                    {"key": "metadata.name", "operator": rng.choice(("In", "NotIn")), "values": [name]}
                ]
            terms.append(term)
        return {"nodeSelectorTerms": terms}

    def _toleration(self):
        rng = self.rng
        key = rng.choice(("t1", "t1", "t2", "t2", "node.kubernetes.io/unschedulable", ""))
        test = {"operator": "Exists"} if not key or self._chance(0.5) else {"value": rng.choice("uv")}
        return {"key": key, "effect": rng.choice(("", "NoSchedule", "NoExecute")), **test}

    def _spread(self, level):
        rng = self.rng
        made = build.spread(level, {}, rng.choice((1, 1, 1, 2))) | {"labelSelector": self._selector()}
        made |= {f"node{kind}Policy": rng.choice(("Honor", "Ignore")) for kind in ("Affinity", "Taints")}
        if self._chance(0.5):
            made["minDomains"] = rng.randint(2, 5)
        if "matchLabels" in made["labelSelector"] and self._chance(0.2):
            made["matchLabelKeys"] = ["release"]
        return made

    def _claim(self):
        rng = self.rng
        fate = rng.choice(("missing", "unbound", "exclusive", "exclusive", "zoned", "zoned", *["pinned"] * 3))
        if fate == "missing":
            return
        common = {
            "accessModes": ["ReadWriteOncePod" if fate == "exclusive" else "ReadWriteMany"],
            "storageClassName": "",
        }
        wanted = common | {"resources": {"requests": {"storage": "1Gi"}}}
        claim = build.manifest("v1", "PersistentVolumeClaim", "data", {"spec": wanted}, self.name)
        self.storage.append(claim)
        if fate == "unbound":
            return
        claim["spec"]["volumeName"] = self.name
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        given = common | {"capacity": {"storage": "1Gi"}, "csi": {"driver": "example.com", "volumeHandle": self.name}}
        if fate == "pinned":
            given["nodeAffinity"] = {"required": self._node_terms(fields=False)}
        labels = {ZONE: rng.choice(("a", "b", "c", "a__c"))} if fate == "zoned" else None
        self.storage.append(build.manifest("v1", "PersistentVolume", self.name, {"spec": given}, labels=labels))
        for other in self.running[:1] if self._chance(0.7) else ():
            other["spec"]["volumes"] = build.mount("data")

    def _unbound_claims(self):
        """The names of some claims that wait for their first consumer."""
        rng, name, driver = self.rng, self.name, f"{self.name}.example.com"
        hosts = [each["metadata"]["name"] for each in self.nodes]
        names = ["first", "second"][: rng.randint(1, 2)]
        self.storage += [v.claim(each, rng.choice((5, 10, 20)), name, namespace=name) for each in names]
        if self._chance(0.5):
            self.storage.append(v.storage_class(name, driver=None))
            for index in range(rng.randint(0, 5)):
                self.storage.append(v.volume(f"{name}-{index}", rng.choice((5, 10, 20)), name, host=rng.choice(hosts)))
            return names
        self.storage.append(v.storage_class(name, rng.choice((None, "a", "ab", "c")), driver=driver))
        if self._chance(0.5):
            self.storage += [v.attach_limit(host, rng.choice((1, 1, 2)), driver) for host in hosts]
        if self._chance(0.4):
            self.storage.append(v.driver(driver, storageCapacity=True))
            self.storage += [v.capacity(zone, rng.choice((5, 10, 20)), name) for zone in "ab"]
        return names

    def _device_claim(self):
        """Each pair has a driver and a class of its own."""
        rng, driver = self.rng, f"gpu.{self.name}.example.com"

        def fields():
            selector = rng.choice(("true", "true", f"device.attributes['{driver}'].productName == 'H100'"))
            amount = {"allocationMode": "All"} if self._chance(0.15) else {"count": rng.choice((1, 1, 2))}
            return {"deviceClassName": self.name, "selectors": d.selectors(selector), **amount}

        def request(name):
            if self._chance(0.3):
                return {"name": name, "firstAvailable": [{"name": each} | fields() for each in "ab"]}
            return {"name": name, "exactly": fields()}

        for node in (each["metadata"]["name"] for each in self.nodes):
            devices = [
                d.device(at, rng.choice(("A100", "H100")), root=rng.choice("ab")) for at in range(rng.randint(1, 4))
            ]
            self.storage.append(d.resource_slice(node, devices, driver=driver))
        claim = d.claim("devices", *map(request, "xy"[: rng.randint(1, 2)]), match=self._chance(0.6) and d.ROOT)
        claim["metadata"]["namespace"] = self.name
        self.storage += [d.device_class(self.name, f"device.driver == '{driver}'"), claim]
        return [{"name": "devices", "resourceClaimName": "devices"}]

    def _pod(self):
        rng = self.rng
        spec = self._spec(3) | {"nodeSelector": {"pair": self.name}, "affinity": {}}
        if self._chance(0.15, "resources"):
            spec["resources"] = {"requests": {"cpu": "6"}}
        if self._chance(0.8, "taints"):
            spec["tolerations"] = [self._toleration() for _ in range(rng.randint(1, 2))]
        if self._chance(0.4, "selectors") or self._chance(0.3, "spread"):
            spec["nodeSelector"]["model"] = rng.choice("xyz")
        if self._chance(0.8, "selectors"):
            spec["affinity"]["nodeAffinity"] = {build.HARD: self._node_terms(fields=True)}
        if "affinity" in self.rules:
            spec["affinity"] |= build.near(*self._terms())
        if "anti_affinity" in self.rules:
            spec["affinity"] |= build.apart(*self._terms())
        if "spread" in self.rules:
            spec["topologySpreadConstraints"] = [
                self._spread(key) for key in rng.sample(self.levels, rng.randint(1, 2))
            ]
        if "volumes" in self.rules:
            self._claim()
            spec["volumes"] = build.mount("data")
        if "unbound_claims" in self.rules:
            spec["volumes"] = spec.get("volumes", []) + build.mount(*self._unbound_claims())
        if "devices" in self.rules:
            spec["resourceClaims"] = self._device_claim()
        if self._chance(0.02):
            spec["schedulingGates"] = [{"name": rng.choice(("example.com/gate", "kueue.x-k8s.io/admission"))}]
        return build.pod("probe", spec, namespace=self.name, labels=self._labels())
