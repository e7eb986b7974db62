"""`npusim calibrate`: fit a product's constants to measurements."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.files import replacing
from npusim.calibration.constants import chip_constants, product_text
from npusim.calibration.fitting import calibrate
from npusim.calibration.validation import compare, summarise
from npusim.cli import accuracy, options
from npusim.cli.output import print_json, print_message
from npusim.cli.paths import check_output
from npusim.product import Product, load_product
from npusim.product.loading import override_values


def add_arguments(parser: ArgumentParser) -> None:
    accuracy.add_files(parser)
    parser.add_argument(
        "--product", required=True, metavar="P", help="the product that was measured"
    )
    options.add_overrides(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="PRODUCT.yaml", help="the fitted product"
    )
    parser.add_argument(
        "--extends",
        metavar="FILE.yaml",
        help="what the output extends, for a family's file (default: P)",
    )
    parser.add_argument(
        "--hold",
        action="append",
        default=[],
        metavar="KEY",
        help="leave a constant of the chip as it is, as in hbm.efficiency; may be repeated",
    )
    parser.add_argument(
        "--rounds", type=int, default=2, help="of simulating and fitting (default: %(default)s)"
    )
    options.add_json(parser)


def execute(arguments: Namespace) -> int:
    if arguments.rounds < 1:
        raise InputError("--rounds must be at least 1")
    for text in arguments.files:
        check_output("-o", arguments.output, measurements=accuracy.split_file(text)[0])
    product = load_product(arguments.product, arguments.overrides)
    extends = arguments.extends or _reference(arguments.product, Path(arguments.output))
    free = _holding(product, arguments.hold)
    measured = accuracy.read_measured(arguments.files, product, arguments.overrides)
    with accuracy.fitting_progress() as on_progress:
        keys, held_out = calibrate(free, measured, arguments.rounds, on_progress)
    fitted = [each._replace(product=load_product(each.product, keys)) for each in measured]
    summary = summarise(compare(fitted, held_out))
    source = ", ".join(dict.fromkeys(each.suite.name for each in measured))
    evidence = None if arguments.extends else f"Calibrated to {source}."
    text = product_text(extends, override_values(arguments.overrides), keys, source, evidence)
    with replacing(arguments.output) as file:
        file.write(text.encode())
    (print_json if arguments.json else accuracy.print_errors)(summary)
    print_message(f"Wrote the product to {arguments.output}")
    return 0


def _holding(product: Product, keys: list[str]) -> Product:
    """A key that is overridden is no longer marked as fitted."""
    known = [constant.key for constant in chip_constants(product)]
    if unknown := [key for key in keys if key not in known]:
        raise InputError(f"--hold {unknown[0]}: give one of {', '.join(sorted(known))}")
    return load_product(product, {key: product.written[key] for key in keys})


def _reference(product: str, output: Path) -> str:
    """How the output names the product: a file by its path from there."""
    if not os.path.isfile(product):
        return product
    if output.resolve() == Path(product).resolve():
        raise InputError(f"{output}: the output extends the product, so it needs another name")
    return os.path.relpath(Path(product).resolve(), output.resolve().parent)
