"""Arguments in, tables or JSON out."""

from npusim.cli.entry import main

__all__ = ["main"]
