from typing import Any

from gangpack.engine.plan import plan


class Plan(plan.Plan):
    """What one cycle decided: `bindings`, `nominations`, `evictions`, `gangs` and `warnings`, as Arrow tables."""

    def to_kubernetes(self) -> list[dict[str, Any]]:
        """A v1 Binding for each pod of `bindings` that exists."""
        from gangpack.adapters.kubernetes.binding import binding

        columns = (self.bindings[name].to_pylist() for name in ("namespace", "pod", "uid", "node"))
        rows = zip(self._exists(), *columns, strict=True)
        return [binding(*row) for exists, *row in rows if exists]

    def to_kueue(self) -> list[dict[str, Any]]:
        """An admitted Workload for each gang that this plan starts in a Kueue queue."""
        from gangpack.adapters.kueue.admission import admissions

        return admissions(self._admitted())

    def __repr__(self) -> str:
        sizes = (f"{getattr(self, name).num_rows} {name}" for name in ("bindings", "nominations", "evictions"))
        return f"<Plan: {', '.join(sizes)}>"
