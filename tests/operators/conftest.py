from ..cli.conftest import cli, demo, manifests

__all__ = ["cli", "demo", "manifests"]
