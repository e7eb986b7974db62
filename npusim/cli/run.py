"""`npusim run`: simulate a workload."""

from argparse import ArgumentParser, Namespace

from npusim.base.errors import InputError, ProgramError
from npusim.cli import options
from npusim.cli.output import print_json, print_message
from npusim.cli.paths import check_output
from npusim.cli.progress import RunProgress
from npusim.cli.trace_table import print_trace
from npusim.device import Device
from npusim.frontends import workload


def add_arguments(parser: ArgumentParser) -> None:
    about, example = "tensors and ops (default: a shipped example)", workload.DEFAULT_WORKLOAD
    parser.add_argument("workload", nargs="?", default=example, metavar="WORKLOAD.yaml", help=about)
    options.add_product(parser)
    options.add_simulation(parser)
    about = "whether the inputs start in L2 (default: %(default)s)"
    parser.add_argument("--cache", choices=("cold", "warm"), default="cold", help=about)
    about = "write each tensor that an op wrote as DIR/NAME.npy"
    parser.add_argument("--save-outputs", metavar="DIR", help=about)
    options.add_json(parser)


def execute(arguments: Namespace) -> int:
    if arguments.timing_only and arguments.save_outputs is not None:
        raise InputError("--timing-only computes no values for --save-outputs; drop one of the two")
    check_output("--trace", arguments.trace, workload=arguments.workload, product=arguments.product)
    device = Device(
        arguments.product, overrides=arguments.overrides, timing_only=arguments.timing_only
    )
    job, warm = workload.load_workload(arguments.workload), arguments.cache == "warm"
    if not device.timing_only:
        workload.check_host_memory(job, device.product)
    with RunProgress(len(job.steps)) as progress:
        device.engine.on_progress = progress.instructions
        written = workload.run_workload(
            job, device, warm=warm, on_step=lambda index, step: progress.step(index, step.op)
        )
    if arguments.trace is not None:
        device.trace.save(arguments.trace)
        print_message(f"Wrote the trace to {arguments.trace}")
    if arguments.save_outputs is not None:
        workload.save_outputs(device, written, arguments.save_outputs)
        print_message(f"Wrote the outputs to {arguments.save_outputs}")
    if arguments.json:
        print_json(device.trace.summary())
    else:
        print_trace(device.trace)
    return ProgramError.exit_status if device.trace.hazards else 0
