"""`npusim export`: a stored trace in another tool's format."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from npusim.analysis.perfetto import SAMPLE_NOTE, is_sample, write_perfetto
from npusim.cli.output import print_message
from npusim.cli.paths import check_output
from npusim.frontends.profile.writers.folder import write_folder
from npusim.frontends.profile.writers.kernel_details import write_kernel_details
from npusim.trace import Trace, load_trace

_WRITERS: dict[str, Callable[[Trace, str], None]] = {
    "perfetto": write_perfetto,
    "csv": write_kernel_details,
    "ascend": write_folder,
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a file from `npusim run --trace`")
    about = "perfetto is Trace Event JSON, for ui.perfetto.dev; csv has the columns of the "
    about += "vendor's kernel_details.csv; ascend is the folder of the vendor's profiler "
    about += "(default: %(default)s)"
    parser.add_argument("--format", choices=_WRITERS, default="perfetto", help=about)
    about = "the file to write; for ascend, the folder"
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help=about)


def execute(arguments: Namespace) -> int:
    if arguments.format != "ascend":
        check_output("-o", arguments.output, trace=arguments.trace)
    trace = load_trace(arguments.trace)
    _WRITERS[arguments.format](trace, arguments.output)
    print_message(f"Wrote {arguments.output}")
    if arguments.format == "perfetto" and is_sample(trace):
        print_message(SAMPLE_NOTE)
    return 0
