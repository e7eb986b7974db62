"""`npusim run`: simulate a workload."""

from argparse import ArgumentParser, Namespace

from npusim.base.errors import InputError, ProgramError
from npusim.cli import options
from npusim.cli.output import print_json, print_message
from npusim.cli.paths import check_output
from npusim.cli.progress import RunProgress
from npusim.cli.trace_table import print_trace
from npusim.device import Device
from npusim.frontends.workload import (
    DEFAULT_WORKLOAD,
    check_host_memory,
    load_workload,
    run_workload,
    save_outputs,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "workload",
        nargs="?",
        default=DEFAULT_WORKLOAD,
        metavar="WORKLOAD.yaml",
        help="tensors and ops (default: a shipped example)",
    )
    options.add_product(parser)
    options.add_simulation(parser)
    parser.add_argument(
        "--cache",
        choices=("cold", "warm"),
        default="cold",
        help="whether the inputs start in L2 (default: %(default)s)",
    )
    parser.add_argument(
        "--save-outputs", metavar="DIR", help="write each tensor that an op wrote as DIR/NAME.npy"
    )
    options.add_json(parser)


def execute(arguments: Namespace) -> int:
    if arguments.timing_only and arguments.save_outputs is not None:
        raise InputError("--timing-only computes no values for --save-outputs; drop one of the two")
    check_output("--trace", arguments.trace, workload=arguments.workload, product=arguments.product)
    device = Device(
        arguments.product, overrides=arguments.overrides, timing_only=arguments.timing_only
    )
    workload = load_workload(arguments.workload)
    if not device.timing_only:
        check_host_memory(workload, device.product)
    with RunProgress(len(workload.steps)) as progress:
        device.engine.on_progress = progress.instructions
        written = run_workload(
            workload,
            device,
            warm=arguments.cache == "warm",
            on_step=lambda index, step: progress.step(index, step.op),
        )
    if arguments.trace is not None:
        device.trace.save(arguments.trace)
        print_message(f"Wrote the trace to {arguments.trace}")
    if arguments.save_outputs is not None:
        save_outputs(device, written, arguments.save_outputs)
        print_message(f"Wrote the outputs to {arguments.save_outputs}")
    if arguments.json:
        print_json(device.trace.summary())
    else:
        print_trace(device.trace)
    return ProgramError.exit_status if device.trace.hazards else 0
