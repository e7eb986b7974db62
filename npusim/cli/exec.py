"""`npusim exec`: run a script or a program that was written for an Ascend machine."""

import json
import os
import sys
import warnings
from argparse import REMAINDER, ArgumentParser, Namespace
from collections import Counter
from contextlib import nullcontext, suppress
from typing import Any

from npusim.base.errors import InputError, NpusimWarning, ProgramError
from npusim.base.files import replacing
from npusim.cli import options
from npusim.cli.output import print_message
from npusim.cli.paths import check_output
from npusim.cli.script import check_script, run_as_main
from npusim.cli.streams import raising_write_errors
from npusim.cli.time_table import print_stand_ins, print_time_spent
from npusim.frontends import stand_in_reads
from npusim.frontends.cann import is_program
from npusim.frontends.vendor import child_environment, install
from npusim.trace import Trace

_SHOWN_HAZARDS = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "npusim exec [options] (SCRIPT | PROGRAM | -m MODULE) [ARG]..."
    # An argument of the script may look like the start of several of ours.
    parser.allow_abbrev = False
    options.add_product(parser)
    options.add_simulation(parser)
    about = "fail if a kernel has a hazard, or if a timing-only run reads a value"
    parser.add_argument("--strict", action="store_true", help=about)
    parser.add_argument("--summary", metavar="FILE.json", help="write every call as JSON")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    about = "all that follows it is its own"
    parser.add_argument("command", nargs=REMAINDER, metavar="SCRIPT", help=about)


def execute(arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise InputError("name a script or -m MODULE, as in `npusim exec model.py`")
    if not arguments.is_module:
        check_script(command[0])
    trace_path = _output_path("--trace", arguments.trace, command[0])
    summary_path = _output_path("--summary", arguments.summary, command[0])
    if trace_path and trace_path == summary_path:
        raise InputError("--trace and --summary name the same file; give each its own")
    setup = {name: vars(arguments)[name] for name in ("overrides", "timing_only", "strict")}
    device = install(arguments.product, **setup)
    os.environ.update(child_environment(arguments.product, **setup))
    # They are listed at the end, with their counts.
    device.warns_of_hazards = False
    warnings.showwarning = _show_warning
    process, streams = os.getpid(), (sys.stdout, sys.stderr)
    if not arguments.is_module and is_program(command[0]):
        from npusim.frontends.cann.child import run_program

        status = run_program(command[0], command[1:], print_message)
    else:
        # With no file to write, a script that prints for ever must still end when its reader does.
        with nullcontext() if trace_path or summary_path else raising_write_errors():
            status = run_as_main(command[0], command[1:], is_module=arguments.is_module)
    if os.getpid() != process:
        # A child that the script forked leaves the report to its parent.
        return status
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    sys.stdout, sys.stderr = streams

    trace = device.trace
    print_time_spent(trace)
    stand_ins = stand_in_reads.entries(device)
    print_stand_ins(stand_ins)
    failed = _warn_of_hazards(trace) and arguments.strict
    if failed:
        print_message("error: a kernel has a hazard, and --strict was given")
    if summary_path:
        summary = trace.summary() | {"stand_ins": stand_ins}
        with replacing(summary_path) as file:
            file.write(json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")
        print_message(f"Wrote the summary to {arguments.summary}")
    if trace_path:
        trace.save(trace_path)
        print_message(f"Wrote the trace to {arguments.trace}")
    return status or (ProgramError.exit_status if failed else 0)


def _output_path(flag: str, path: str | None, script: str) -> str | None:
    """Checked and made absolute first, as the run may be long and may change directory."""
    check_output(flag, path, script=script)
    return None if path is None else os.path.abspath(path)


def _show_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: Any = None,
    line: str | None = None,
) -> None:
    """Show npusim's warnings in one line, and the script's as Python does."""
    if issubclass(category, NpusimWarning):
        print_message(f"warning: {message}")
    else:
        text = warnings.formatwarning(message, category, filename, lineno, line)
        (file or sys.stderr).write(text)


def _warn_of_hazards(trace: Trace) -> bool:
    counts = Counter((hazard["op"], hazard["message"]) for hazard in trace.hazards)
    for (op, message), count in list(counts.items())[:_SHOWN_HAZARDS]:
        times = f" ({count} times)" if count > 1 else ""
        print_message(f"warning: hazard in {op}{times}: {message.removeprefix(f'{op}: ')}")
    if len(counts) > _SHOWN_HAZARDS:
        print_message(f"warning: {len(counts) - _SHOWN_HAZARDS} more hazards; --summary lists all")
    return bool(counts)
