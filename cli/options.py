"""Arguments that several commands share, and what they load."""

import argparse

from msgspec import structs

from ..adapters.config_file import read_config
from ..engine.config import Config


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="settings, as YAML or JSON")


def add_scheduler_name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler-name",
        action="append",
        metavar="NAME",
        help="plan only pods with this schedulerName (may be repeated)",
    )


def load_config(args: argparse.Namespace) -> Config:
    """The settings of `--config`, with any `--scheduler-name` in place of its `scheduler_names`."""
    config = Config() if args.config is None else read_config(args.config)
    names = getattr(args, "scheduler_name", None)
    return structs.replace(config, scheduler_names=tuple(names)) if names else config
