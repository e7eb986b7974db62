"""`npusim sdk`: write the headers and the libraries that a C or C++ program builds against."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from npusim.base.errors import InputError
from npusim.cli.output import print_message
from npusim.frontends.cann.toolkit import write_sdk


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="where to put include/ and lib64/")


def execute(arguments: Namespace) -> int:
    folder = Path(arguments.folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    write_sdk(folder)
    print_message(f"Wrote {folder / 'include'} and {folder / 'lib64'}")
    print_message(f"Build with {folder.absolute()} as the toolkit, then `npusim exec ./PROGRAM`")
    return 0
