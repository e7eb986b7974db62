"""`npusim report`: a stored trace as one HTML file."""

from argparse import ArgumentParser, Namespace

from npusim.analysis.html_report import write_report
from npusim.base.errors import InputError
from npusim.cli.output import print_message
from npusim.cli.paths import check_output
from npusim.trace import load_trace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a file from `npusim run --trace`")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the page to write")
    about = "how many ops to explain; with 0, nothing is simulated again (default: %(default)s)"
    parser.add_argument("--top", type=int, default=3, metavar="N", help=about)


def execute(arguments: Namespace) -> int:
    if arguments.top < 0:
        raise InputError(f"--top {arguments.top} is negative; give 0 or more")
    check_output("-o", arguments.output, trace=arguments.trace)
    write_report(load_trace(arguments.trace), arguments.output, arguments.top)
    print_message(f"Wrote {arguments.output}")
    return 0
