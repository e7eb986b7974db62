"""Choosing a command, and turning its errors into messages and exit statuses."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from npusim.base.errors import BROKEN_PIPE, INTERRUPTED, InputError, NpusimError
from npusim.cli.output import print_message
from npusim.cli.streams import deferring_write_errors

# Each is a module here, with `add_arguments(parser)` and `execute(arguments) -> exit status`.
# Only the chosen one is imported, so that no command pays for another's libraries.
_COMMANDS = {
    "products": "list the products, or show the numbers of one",
    "run": "simulate a workload YAML",
    "exec": "run a Python script, or a C or C++ program, on the simulated NPU",
    "sdk": "write the headers and libraries for C and C++ programs",
    "estimate": "estimate a profile's kernels on other products",
    "plan": "find the product and the cards for a model or a job",
    "validate": "compare the simulator with measurements",
    "calibrate": "fit a product's constants to measurements",
    "sweep": "time a job over products and values of their fields",
    "export": "convert a stored trace for another tool",
    "report": "write a stored trace as one HTML page",
}


def main(argv: Sequence[str] | None = None) -> int:
    with deferring_write_errors() as errors:
        status = _run(list(sys.argv[1:] if argv is None else argv))
    if status or not errors:
        return status
    if isinstance(errors[0], BrokenPipeError):
        return BROKEN_PIPE
    with deferring_write_errors():
        print_message(f"error: {errors[0]}")
    return InputError.exit_status


def _run(argv: list[str]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_message(f"warning: {message}")
            return _dispatch(argv)
    except NpusimError as error:
        print_message(f"error: {error}")
        return error.exit_status
    except MemoryError:
        print_message("error: this machine ran out of memory. --timing-only needs far less.")
        return InputError.exit_status
    except KeyboardInterrupt:
        print_message("interrupted")
        return INTERRUPTED
    except OSError as error:
        print_message(f"error: {error}")
        return InputError.exit_status


def _dispatch(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npusim", description="A cycle-approximate simulator of Huawei Ascend NPUs."
    )
    parser.add_argument("--version", action="version", version=f"npusim {version('npusim')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    chosen = next((word for word in argv if not word.startswith("-")), None)
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = importlib.import_module(f"npusim.cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(execute=module.execute)
    try:
        arguments = parser.parse_args(argv or ["--help"])
    except SystemExit as stop:
        return int(stop.code or 0)
    status: int = arguments.execute(arguments)
    return status
