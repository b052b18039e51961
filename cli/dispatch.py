"""Finds the command, runs it, and turns its failures into exit statuses."""

import argparse
import atexit
import gc
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence

import gangpack

from . import commands
from .output import report

BAD_INPUT = 2


class ShowVersion(argparse.Action):
    """Reads the package's metadata only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"gangpack {version('gangpack')}")
        parser.exit()


def build_parser(wanted: str | None = None) -> argparse.ArgumentParser:
    """A parser for the wanted command, or for all of them if there is no such command."""
    parser = argparse.ArgumentParser(prog="gangpack", description=gangpack.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        module = importlib.import_module(f"{commands.__name__}.{name}")
        text = module.__doc__ or ""
        command = subparsers.add_parser(str(name), help=text.partition("\n")[0], description=text, allow_abbrev=False)
        module.configure(command)
        command.set_defaults(run=module.run, parser=command)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Flags may stand between a command's other arguments, which argparse allows only without subcommands."""
    args, rest = build_parser(argv[0] if argv else None).parse_known_args(argv)
    command: argparse.ArgumentParser = args.parser
    return command.parse_intermixed_args(argv[1:]) if rest else args


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. Without `argv` the process is taken to be the command's own."""
    if argv is None:
        argv = sys.argv[1:]
        prepare_process()
    args = parse(argv)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except gangpack.InputError as error:
        for problem in error.problems:
            report(problem)
        return BAD_INPUT
    except BrokenPipeError:
        discard_output()
        return 128 + signal.SIGPIPE
    except OSError as error:
        report(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def prepare_process() -> None:
    # Loading makes many objects that last. Scanning them, as they grow and again at exit, took a sixth of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def discard_output() -> None:
    """Python flushes standard output again as it exits, and would complain of the closed pipe."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
