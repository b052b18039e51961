"""Arguments that several commands share, and what they load."""

import argparse
import math
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import gangpack
from msgspec import structs

from ..adapters.config_file import read_config


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="settings, as YAML or JSON")


def add_scheduler_name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler-name",
        action="append",
        metavar="NAME",
        help="plan only pods with this schedulerName (may be repeated)",
    )


def add_output(parser: argparse.ArgumentParser, *more: str) -> None:
    parser.add_argument("-o", "--output", choices=("table", "json", *more), default="table", help="default: table")


def add_now(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--now", type=moment, metavar="TIME", help="the time, as RFC 3339 or Unix seconds")


def load_config(args: argparse.Namespace, **defaults: Any) -> gangpack.Config:
    """The settings of `--config`, with any `--scheduler-name` in place of its `scheduler_names`."""
    config = gangpack.Config(**defaults) if args.config is None else read_config(args.config, **defaults)
    names = getattr(args, "scheduler_name", None)
    return structs.replace(config, scheduler_names=tuple(names)) if names else config


def between(low: int, high: int) -> Callable[[str], int]:
    """The type of an argument that is a whole number in a range."""

    def whole_number(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return whole_number


def moment(text: str) -> float:
    """Unix seconds, from a number or an RFC 3339 time."""
    try:
        seconds = float(text)
    except ValueError:
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise argparse.ArgumentTypeError(
                f"{text!r} is neither Unix seconds nor like 2026-01-31T12:00:00Z"
            ) from None
        if time.tzinfo is None:
            raise argparse.ArgumentTypeError(f"{text!r} needs a time zone, such as Z") from None
        seconds = time.timestamp()
    if not math.isfinite(seconds):
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite time")
    return seconds


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML page with charts and a map")
