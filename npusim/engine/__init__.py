"""Runs a program on a product: one schedule gives both the values and the times."""

from npusim.engine.engine import Engine

__all__ = ["Engine"]
