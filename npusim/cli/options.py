"""Options that several commands share."""

from argparse import ArgumentParser

from npusim.product.names import DEFAULT_PRODUCT


def add_product(parser: ArgumentParser) -> None:
    about = "a name from `npusim products`, or a product YAML (default: %(default)s)"
    parser.add_argument("--product", default=DEFAULT_PRODUCT, metavar="P", help=about)
    add_overrides(parser)


def add_products(parser: ArgumentParser) -> None:
    """`products` is None unless given, as argparse would extend a default."""
    about = f"names from `npusim products`, or product YAMLs (default: {DEFAULT_PRODUCT})"
    parser.add_argument(
        "--product", dest="products", action="extend", nargs="+", metavar="P", help=about
    )
    add_overrides(parser)


def add_overrides(parser: ArgumentParser) -> None:
    about = "change one field of the product, as in hbm.bandwidth=3.2TB/s; may be repeated"
    parser.add_argument(
        "--set", dest="overrides", action="append", default=[], metavar="KEY=VALUE", help=about
    )


def add_simulation(parser: ArgumentParser) -> None:
    about = "compute no values, which is fast at any size"
    parser.add_argument("--timing-only", action="store_true", help=about)
    parser.add_argument("--trace", metavar="FILE", help="store the trace")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")
