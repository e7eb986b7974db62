"""`npusim exec`: run a script or a program that was written for an Ascend machine."""

import os
import secrets
import shutil
import sys
import tempfile
import warnings
from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import nullcontext, suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

from npusim.base.errors import InputError, NpusimWarning, ProgramError
from npusim.base.limits import MAX_ALIKE_RANKS, MAX_DEVICES
from npusim.cli import launcher, options
from npusim.cli.exec_report import Outcome
from npusim.cli.output import print_message
from npusim.cli.paths import check_output
from npusim.cli.script import check_script, run_as_main
from npusim.cli.streams import raising_write_errors
from npusim.frontends import ranks
from npusim.frontends.cann import is_program
from npusim.frontends.cards import cards, check_count
from npusim.frontends.vendor import child_environment, install


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "npusim exec [options] (SCRIPT | PROGRAM | -m MODULE) [ARG]..."
    # An argument of the script may look like the start of several of ours.
    parser.allow_abbrev = False
    options.add_product(parser)
    options.add_simulation(parser)
    about = "fail if a kernel has a hazard, or if a timing-only run reads a value"
    parser.add_argument("--strict", action="store_true", help=about)
    parser.add_argument("--summary", metavar="FILE.json", help="write every call as JSON")
    parser.add_argument("--devices", type=int, metavar="N", help="cards in the host (default: 1)")
    about = "run the script on N ranks, as torchrun would, with a card for each"
    parser.add_argument("--ranks", type=int, metavar="N", help=about)
    about = "with --timing-only, run a process for each rank; otherwise rank 0 stands for all"
    parser.add_argument("--every-rank", action="store_true", help=about)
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
    is_alike = bool(arguments.ranks and arguments.timing_only and not arguments.every_rank)
    setup = {name: vars(arguments)[name] for name in ("overrides", "timing_only", "strict")}
    setup["devices"] = _device_count(arguments, is_alike)
    install(arguments.product, **setup)
    os.environ.update(child_environment(arguments.product, **setup))
    devices, process = cards(), os.getpid()
    for device in devices:
        # They are listed at the end, with their counts.
        device.warns_of_hazards = False
    warnings.showwarning = _show_warning
    if launcher.join_launcher():
        ranks.role.is_launched = True
        ranks.report_at_exit(int(os.environ["RANK"]))
        return _run(arguments, command)
    ranks.role.is_launched = ranks.role.stands_for_all = is_alike
    ranks.role.reporting_process = process
    folder = Path(tempfile.gettempdir(), f"npusim-{secrets.token_hex(8)}")
    os.environ[ranks.FOLDER_VARIABLE] = str(folder)
    try:
        if is_alike:
            os.environ.update(launcher.rank_variables(arguments.ranks)[0])
        if arguments.ranks and not is_alike:
            status = launcher.run_ranks(_for_a_rank(arguments, setup, command), arguments.ranks)
        else:
            status = _run(arguments, command)
        if os.getpid() != process:
            # A child that the script forked leaves the report to its parent.
            return status
        left = sorted(ranks.left_reports(folder), key=attrgetter("number"))
    finally:
        if os.getpid() == process:
            shutil.rmtree(folder, ignore_errors=True)
    outcome = Outcome(list(map(ranks.report_of, devices)), left)
    if is_alike:
        outcome.ranks, outcome.alike = [outcome.first._replace(number=0)], arguments.ranks
    if status and arguments.ranks and not (is_alike or (left and left[0].number == 0)):
        # Rank 0 was stopped, so there is nothing to report.
        return status
    outcome.show()
    failed = outcome.warn_of_hazards() and arguments.strict
    if failed:
        print_message("error: a kernel has a hazard, and --strict was given")
    if summary_path:
        outcome.write_summary(summary_path)
        print_message(f"Wrote the summary to {arguments.summary}")
    if trace_path:
        others = ", ".join(outcome.write_traces(trace_path))
        beside = f", and beside it {others}" if others else ""
        print_message(f"Wrote the trace to {arguments.trace}{beside}")
    return status or (ProgramError.exit_status if failed else 0)


def _device_count(arguments: Namespace, is_alike: bool) -> int:
    least = 1
    if arguments.ranks is not None:
        check_count("--ranks", arguments.ranks, MAX_ALIKE_RANKS if is_alike else MAX_DEVICES)
        least = min(arguments.ranks, MAX_DEVICES)
    elif arguments.every_rank:
        raise InputError("--every-rank needs --ranks N")
    count: int = least if arguments.devices is None else arguments.devices
    check_count("--devices", count)
    if count < least:
        raise InputError(f"--devices is {count}, but each rank needs a card; give {least} or more")
    return count


def _for_a_rank(arguments: Namespace, setup: dict[str, Any], command: list[str]) -> list[str]:
    words = [f"--product={arguments.product}", f"--devices={setup['devices']}"]
    words += [f"--set={override}" for override in arguments.overrides]
    flags = {"--timing-only": arguments.timing_only, "--strict": arguments.strict}
    flags["-m"] = arguments.is_module
    return [*words, *(flag for flag in flags if flags[flag]), "--", *command]


def _run(arguments: Namespace, command: list[str]) -> int:
    streams = sys.stdout, sys.stderr
    if not arguments.is_module and is_program(command[0]):
        from npusim.frontends.cann.child import run_program

        status = run_program(command[0], command[1:], print_message)
    else:
        # With no file to write, a script that prints for ever must still end when its reader does.
        with nullcontext() if arguments.trace or arguments.summary else raising_write_errors():
            status = run_as_main(command[0], command[1:], is_module=arguments.is_module)
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    sys.stdout, sys.stderr = streams
    return status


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
