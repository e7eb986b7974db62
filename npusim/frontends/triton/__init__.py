"""Triton kernels: Triton's interpreter gives the values, and what it did becomes a program.

`recording` holds what the instances did. `lowering` turns that into tasks for the pipes, `placing`
gives their tiles addresses, and `streams` adds the syncs. Only `internals` knows Triton's insides.
"""

from functools import cache
from importlib import import_module


def activate() -> None:
    """Make Triton launch its kernels on the current device. Calling it again does nothing."""
    # First, as importing it may itself call this.
    import_module("triton")
    _adapt()


@cache
def _adapt() -> None:
    from npusim.frontends.triton import internals

    if internals.refuse_unfit_version():
        return
    from npusim.frontends.triton import dialect, launching, tuning

    internals.install(launching.launch, launching.call, tuning.bench_config, tuning.Driver())
    dialect.install()
    tuning.install()
