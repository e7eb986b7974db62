"""`npusim validate`: the simulator's errors on measurements."""

from argparse import ArgumentParser, Namespace

from npusim.base.errors import InputError
from npusim.calibration.fitting import calibrate
from npusim.calibration.measurements import Measured
from npusim.calibration.validation import Point, compare, summarise
from npusim.cli import accuracy, options
from npusim.cli.output import print_json, print_message
from npusim.cli.paths import check_output
from npusim.product import load_product


def add_arguments(parser: ArgumentParser) -> None:
    accuracy.add_files(parser)
    parser.add_argument(
        "--product", metavar="P", help="the product that was measured (default: each row's own)"
    )
    options.add_overrides(parser)
    parser.add_argument(
        "--cross-validate",
        action="store_true",
        help="also fit the constants again without each case, which takes minutes",
    )
    parser.add_argument("--plot", metavar="FILE.png", help="draw estimated against measured")
    options.add_json(parser)


def execute(arguments: Namespace) -> int:
    if arguments.plot:
        from npusim.analysis import figures

        figures.picture_format(arguments.plot)
        check_output("--plot", arguments.plot)
    product = load_product(arguments.product, arguments.overrides) if arguments.product else None
    measured = accuracy.read_measured(arguments.files, product, arguments.overrides)
    points = _cross_validated(measured) if arguments.cross_validate else compare(measured)
    if not points:
        raise InputError(f"{', '.join(arguments.files)}: no row has both shapes and a duration")
    if arguments.plot:
        from npusim.calibration.error_plot import estimated_against_measured

        figures.save_figure(estimated_against_measured(points), arguments.plot)
        print_message(f"Wrote the plot to {arguments.plot}")
    (print_json if arguments.json else accuracy.print_errors)(summarise(points))
    return 0


def _cross_validated(measured: list[Measured]) -> list[Point]:
    """Products with one kind of core share their constants, and so one fit."""
    alike: dict[bool, list[Measured]] = {}
    for each in measured:
        alike.setdefault(each.product.vector.register_based, []).append(each)
    points = []
    for own in alike.values():
        with accuracy.fitting_progress() as on_progress:
            points += compare(own, calibrate(own[0].product, own, 1, on_progress).held_out)
    return points
