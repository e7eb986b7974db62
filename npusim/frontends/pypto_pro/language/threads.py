"""`pl.simt`: declaring and launching threads, and what a thread can ask about itself."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from math import prod
from typing import Any

from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.language.kernels import get_block_idx, get_subblock_num
from npusim.frontends.pypto_pro.namespace import NAMES, export, unknown_options
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.simt import (
    MOST_THREADS,
    Dim3,
    SimtFunction,
    Threads,
    argument,
    running,
)
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Deferred

_WARP_THREADS = 32


@export("simt.function")
def function(
    body: Callable[..., Any] | None = None, /, *, max_threads: int | None = None, **unknown: Any
) -> Any:
    if unknown:
        return unknown_options("simt.function", unknown)
    make = partial(SimtFunction, max_threads=max_threads)
    return make if body is None else make(body)


@export("simt.launch")
def launch(entry: SimtFunction, /, *, threads: int | Sequence[int], args: Sequence[Any]) -> None:
    core = current_core()
    pipe, most = core.pipe("V"), getattr(entry, "max_threads", None)
    require(most is not None, "pl.simt.launch takes a @pl.simt.function(max_threads=...)")
    require(most in range(1, MOST_THREADS + 1), f"max_threads must be 1 to {MOST_THREADS}")
    lengths = list(threads) if isinstance(threads, Sequence) else [threads]
    require(
        0 < len(lengths) <= 3 and min(lengths) > 0 and prod(lengths) <= (most or 0),
        f"threads must be 1 to 3 lengths whose product is 1 to max_threads, {most}, not {threads}",
    )
    kinds = [each.annotation for each in signature(entry.source_function).parameters.values()]
    require(len(args) == len(kinds), f"the entry takes {len(kinds)} arguments, not {len(args)}")
    core.must_run("launches threads. Their own time is a rough figure, which leaves out HBM and L2")
    grid = get_block_idx(), core.launch.blocks * get_subblock_num()
    work = Threads(core, entry, Dim3(*lengths), list(map(argument, args, kinds)), grid)
    core.issue(Deferred(work.run, pipe), [each for each in args if isinstance(each, Tile)])


_QUERIES: dict[str, Callable[[], Any]] = {
    "thread_idx": lambda: running().index,
    "linear_thread_idx": lambda: running().number,
    "block_dim": lambda: running().shape,
    "block_idx": lambda: Dim3(running().block, 0, 0),
    "grid_dim": lambda: Dim3(running().blocks),
    "warp_size": lambda: _WARP_THREADS,
}
NAMES.update({f"simt.{name}": query for name, query in _QUERIES.items()})
