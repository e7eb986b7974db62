"""One core running a kernel's body, and emitting its instructions.

The body runs in a greenlet. It pauses for the engine when it needs a value from memory, and
otherwise now and then, so that a long kernel is never held as a whole.
"""

import sys
import traceback
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np
from greenlet import getcurrent, greenlet

from npusim import program
from npusim.base.dtypes import UINT32, Array
from npusim.base.errors import NoDataError, NpusimError
from npusim.base.hazard import Hazard
from npusim.base.tensor import Shape, Space, Tensor
from npusim.device import Device
from npusim.frontends.pypto_pro.compiling import COMPILER, Compiler
from npusim.frontends.pypto_pro.mutexes import Mutexes, MutexUse
from npusim.frontends.pypto_pro.pairing import Pairing
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.placements import Placements
from npusim.frontends.pypto_pro.scalars import typed
from npusim.frontends.pypto_pro.tracing.indices import settled
from npusim.program import Compute, Copy, Deferred, Step, Work
from npusim.program.buffers import TileGroup
from npusim.program.pipes import CUBE_CORE, Pipe, pipes_of

if TYPE_CHECKING:
    from npusim.frontends.pypto_pro.tiles import Tile

_RUN_AHEAD = 64
_MAX_FINDINGS = 100


class Untraceable(Exception):
    """A line, and what it does that no trace can stand for."""


@dataclass
class KernelLaunch:
    """What the cores of one launch share. `sub_cores` holds each `Pipe.core` of a block."""

    name: str
    device: Device
    compiler: Compiler
    blocks: int
    sub_cores: tuple[int, ...]
    auto_mutex: bool
    # The origins of the arguments that hold values in a timing-only run, and of those written.
    known: set[int]
    written: set[int]
    findings: dict[Hashable, Hazard] = field(default_factory=dict)
    tile_groups: dict[TileGroup, None] = field(default_factory=dict)
    # For ops that keep something across cores, under a key of their own.
    state: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.pairing = Pairing(self._report_unpaired)
        self.cores_left = self.blocks * len(self.sub_cores)

    def _report_unpaired(self, message: str, *sources: str) -> None:
        finding = Hazard(
            "unpaired-sync", f"{self.name}: {sources[-1]}: {message}", "", 0, 0, sources
        )
        self.findings.setdefault((finding.kind, sources), finding)

    def report(self, kind: str, message: str, space: Space, span: Shape, *sources: str) -> None:
        """List a fault among the hazards, once. The last of `sources` is the line at fault."""
        text = f"{self.name}: {sources[-1]}: {message}"
        finding = Hazard(kind, text, space.upper(), span[0], span[1], sources)
        self.findings.setdefault((kind, sources), finding)


class Core(greenlet):
    is_traced = False

    def __init__(
        self, launch: KernelLaunch, block: int, sub_core: int, body: Callable[[], object]
    ) -> None:
        super().__init__()
        self.launch, self.block, self.sub_core = launch, block, sub_core
        self.is_cube = sub_core == CUBE_CORE
        self.product = launch.device.product
        self.placements = Placements(self._report_overlap)
        # For ops that keep something from call to call, under a key of their own.
        self.state: dict[Hashable, Any] = {}
        # Told of each op's pipe and tiles, before its locks.
        self.before_issue: Callable[[Pipe, list[Tile]], None] | None = None
        self._body = body
        self._pending: list[program.Instruction | MutexUse] = []

    def stream(self) -> program.Stream:
        mutexes = Mutexes(self.label)
        while not self.dead:
            self.switch()
            pending, self._pending = self._pending, []
            self.launch.pairing.follow(self.block, pending)
            for item in pending:
                yield from mutexes.flags(item) if isinstance(item, MutexUse) else (item,)
        self.launch.cores_left -= 1
        if not self.launch.cores_left:
            self.launch.pairing.finish()

    def run(self) -> None:
        run_body(self._body)

    def pipe(self, name: str) -> Pipe:
        pipe = Pipe(name, self.sub_core)
        if pipe not in pipes_of(self.sub_core):
            other = "vector" if self.is_cube else "cube"
            raise ParserSyntaxError(
                f"this needs the {name} pipe; put it in `with pl.section_{other}():`"
            )
        return pipe

    def must_run(self, cause: str) -> None:
        """The running line does what no trace can stand for, as `cause` says."""

    @staticmethod
    def source() -> str:
        """The user's line that is running."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and COMPILER not in frame.f_globals:
            frame = frame.f_back
        return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""

    def emit(self, *instructions: program.Instruction | MutexUse) -> None:
        """Queue instructions as they are, with no lock."""
        source = self.source()
        for instruction in instructions:
            instruction.source = source
        self._pending += instructions
        if len(self._pending) > _RUN_AHEAD:
            self._pause()

    def issue(self, works: Work | Deferred | Sequence[Work], tiles: Iterable["Tile"] = ()) -> None:
        """Queue an op's work, on one pipe, while it holds the automatic locks of `tiles`."""
        listed = works if isinstance(works, Sequence) else [works]
        if not listed:
            return
        pipe, tiles = listed[0].pipe, list(tiles)
        if pipe.core != self.sub_core:
            other = "vector" if self.is_cube else "cube"
            raise ParserSyntaxError(
                f"this op runs on a {other} core; put it in `with pl.section_{other}():`"
            )
        if self.before_issue:
            self.before_issue(pipe, tiles)
        ids = dict.fromkeys(n for tile in tiles for n in tile.mutex_ids if self.launch.auto_mutex)
        source = self.source()
        for work in listed:
            views = work.dsts if type(work) is Compute else [work.dst] if type(work) is Copy else []
            self.launch.written.update(view.origin for view in views if view.space is Space.GM)
            self.placements.follow(work, [tile.origin for tile in tiles], source)
        locks, unlocks = ([MutexUse(pipe, n, locks) for n in ids] for locks in (True, False))
        self.emit(*locks, *listed, *unlocks)

    @property
    def label(self) -> str:
        return core_label(self.sub_core)

    def read(self, view: Tensor, tiles: Iterable["Tile"] = (), name: str = "getval") -> Array:
        """The values of a view, read by the scalar pipe. The body waits for them."""
        self.must_run("reads a value from memory")
        seen: list[Array] = []
        steps = (Step(name, view.dtype, view.elements),)
        work = Compute(name, lambda x: seen.append(x.copy()), (), (view,), steps, self.pipe("S"))
        self.issue(work, tiles)
        self._pause()
        if seen:
            return seen[0]
        if view.space is Space.GM and view.origin in self.launch.known - self.launch.written:
            return self.launch.device.memory.array(view).copy()
        raise NoDataError(
            "the kernel reads a value, and a timing-only run has none; run it in full"
        )

    def run_scalar(
        self, name: str, words: int = 1, dsts: Sequence[Tensor] = (), srcs: Sequence[Tensor] = ()
    ) -> None:
        """Issue a scalar instruction, and return once the engine has reached it."""
        if name != "dcci":
            self.must_run(f"calls {name}")
        steps = (Step(name, UINT32, words),)
        self.emit(Compute(name, lambda *_: None, tuple(dsts), tuple(srcs), steps, self.pipe("S")))
        self._pause()

    def read_element(self, view: Tensor, tiles: Iterable["Tile"] = ()) -> Any:
        return typed(self.read(view, tiles).reshape(-1)[0], view.dtype)

    def write_element(self, view: Tensor, value: Any, tiles: Iterable["Tile"] = ()) -> None:
        value, view = settled(value), view._replace(address=int(view.address))
        require(isinstance(value, int | float | np.number), f"expected a number, not {value!r}")
        stored = np.array(typed(value, view.dtype)).astype(view.dtype.numpy)
        steps = (Step("setval", view.dtype, 1),)
        self.issue(Compute("setval", lambda: stored, (view,), (), steps, self.pipe("S")), tiles)

    def report(self, kind: str, message: str, view: Tensor, *earlier_sources: str) -> None:
        """List a fault of the running line among the hazards, once. The message gives the fix."""
        if len(self.launch.findings) < _MAX_FINDINGS:
            sources = *earlier_sources, self.source()
            self.launch.report(kind, message, view.space, view.span, *sources)

    def _report_overlap(self, message: str, view: Tensor, *earlier_sources: str) -> None:
        """No index goes into a tile's place, so a trace can find this fault and go on."""
        Core.report(self, "tile-overlap", message, view, *earlier_sources)

    def _pause(self) -> None:
        assert self.parent is not None
        self.parent.switch()


_PYTHON_FAULTS = (
    TypeError,
    ValueError,
    NameError,
    AttributeError,
    LookupError,
    ArithmeticError,
    RecursionError,
)


def core_label(sub_core: int) -> str:
    return "AIC" if sub_core == CUBE_CORE else f"AIV{sub_core}"


def current_core() -> Core:
    core = getcurrent()
    if not isinstance(core, Core):
        raise ParserSyntaxError("this can be used only inside a kernel; mark it with @pl.jit")
    return core


def run_body(body: Callable[[], object], place: str = "kernel") -> None:
    """Run the user's code. An error starts with the user's line, or else with `place`."""
    try:
        with np.errstate(all="ignore"):
            body()
    except (NpusimError, *_PYTHON_FAULTS) as error:
        raise _located(error, place) from None


def _located(error: Exception, place: str) -> Exception:
    """An error of the body, as one message that starts with the user's line."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if COMPILER in frame.f_globals:
            place = f"{frame.f_code.co_filename}:{line}"
    if not isinstance(error, NpusimError):
        return ParserSyntaxError(f"{place}: {error}").with_traceback(error.__traceback__)
    error.args = (f"{place}: {error.args[0]}", *error.args[1:])
    return error
