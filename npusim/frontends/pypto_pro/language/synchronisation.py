"""`pl.system`: flags, barriers and locks, within a core and across cores."""

from collections.abc import Sequence
from enum import Enum
from functools import partial

from npusim.base.tensor import Space
from npusim.frontends.pypto_pro.cores import Core, core_label, current_core
from npusim.frontends.pypto_pro.language.resources import MUTEX_IDS
from npusim.frontends.pypto_pro.mutexes import MutexUse
from npusim.frontends.pypto_pro.namespace import NAMES, export
from npusim.frontends.pypto_pro.pairing import CrossCoreEvent, Event
from npusim.frontends.pypto_pro.parser_errors import UnsupportedError, require
from npusim.frontends.pypto_pro.tensors import GlobalTensor
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import SetFlag, WaitFlag
from npusim.program.pipes import CUBE_CORE, Pipe, pipes_of

PipeType = Enum("PipeType", ["MTE1", "MTE2", "MTE3", "M", "V", "S", "FIX", "ALL"])
CrossCoreSyncMode = Enum(
    "CrossCoreSyncMode", ["INTER_BLOCK", "INTER_SUBBLOCK", "INTRA_BLOCK", "UNICAST_BLOCK"]
)
SyncCoreType = Enum("SyncCoreType", ["MIX", "AIV_ONLY", "AIC_ONLY"])
SyncAllMode = Enum("SyncAllMode", ["HARD", "SOFT"])
CacheLine = Enum("CacheLine", ["ENTIRE_DATA_CACHE", "SINGLE_CACHE_LINE"])
DcciDst = Enum(
    "DcciDst", ["AUTO", "CACHELINE_OUT", "CACHELINE_UB", "CACHELINE_ALL", "CACHELINE_ATOMIC"]
)
_ENUMS = PipeType, CrossCoreSyncMode, SyncCoreType, SyncAllMode, CacheLine, DcciDst
NAMES.update({kind.__name__: kind for kind in _ENUMS})

_EVENT_IDS = range(16)
# A core of the launch: its block and its sub-core.
_Peer = tuple[int, int]
_Action = type[SetFlag | WaitFlag]
_LEFT_OUT = {SyncCoreType.AIV_ONLY: [CUBE_CORE], SyncCoreType.AIC_ONLY: [0, 1]}
_WORKSPACES = {
    SyncCoreType.MIX: ["GM", "Mat", "Vec"],
    SyncCoreType.AIV_ONLY: ["GM", "Vec"],
    SyncCoreType.AIC_ONLY: ["GM", "Mat"],
}


def _own_pipe(core: Core, pipe: PipeType) -> Pipe:
    """A pipe that the core lacks has no work, so sync on it neither waits nor holds anything up."""
    require(isinstance(pipe, PipeType), f"expected a pl.PipeType, not {pipe!r}")
    if pipe is PipeType.ALL:
        _drain(core, *(each.name for each in pipes_of(core.sub_core)))
        return core.pipe("S")
    return Pipe(pipe.name, core.sub_core)


def _event(core: Core, set_pipe: PipeType, wait_pipe: PipeType, event_id: int) -> str:
    require(event_id in _EVENT_IDS, f"event ids run from 0 to 15, not {event_id}")
    require(
        set_pipe is not wait_pipe, "set_pipe and wait_pipe must differ; use a barrier within one"
    )
    require(
        PipeType.ALL not in (set_pipe, wait_pipe), "a flag joins two pipes; for all, use bar_all"
    )
    return Event(f"'event {event_id} from {set_pipe.name} to {wait_pipe.name} on {core.label}'")


@export("system.sync_src")
def sync_src(*, set_pipe: PipeType, wait_pipe: PipeType, event_id: int) -> None:
    core = current_core()
    core.emit(SetFlag(_own_pipe(core, set_pipe), _event(core, set_pipe, wait_pipe, event_id)))


@export("system.sync_dst")
def sync_dst(*, set_pipe: PipeType, wait_pipe: PipeType, event_id: int) -> None:
    core = current_core()
    core.emit(WaitFlag(_own_pipe(core, wait_pipe), _event(core, set_pipe, wait_pipe, event_id)))


def _drain(core: Core, *names: str) -> None:
    """A barrier: one pipe waits for its own work, or the scalar pipe waits for several pipes."""
    waiting = Pipe(names[0] if len(names) == 1 else "S", core.sub_core)
    for name in names:
        flag = f"'barrier of {name} on {core.label} for {waiting.name}'"
        core.emit(SetFlag(Pipe(name, core.sub_core), flag), WaitFlag(waiting, flag))


def _barrier(pipe: PipeType) -> None:
    core = current_core()
    own = _own_pipe(core, pipe)
    if pipe is not PipeType.ALL:
        _drain(core, own.name)


NAMES.update(
    {f"system.bar_{p.name.lower()}": partial(_barrier, p) for p in PipeType if p.name not in "SV"}
)


def _mutex(
    locks: bool,
    *,
    pipe: PipeType,
    mutex_id: int,
    mode: int = 0,
    max_mutex_id: int = 2,
    mutex_ids: Sequence[int] | None = None,
) -> None:
    """The last three only guide the vendor's code generation."""
    for each in (mutex_id, max_mutex_id - 1, *(mutex_ids or ())):
        require(each in MUTEX_IDS, f"mutex ids run from 0 to 31, not {each}")
    core = current_core()
    own = _own_pipe(core, pipe)
    core.emit(MutexUse(own, mutex_id, locks, is_manual=True))


NAMES["system.mutex_lock"] = partial(_mutex, True)
NAMES["system.mutex_unlock"] = partial(_mutex, False)


@export("system.dcci")
def dcci(
    target: GlobalTensor | Tile,
    offset: int | Sequence[int] | None = None,
    *,
    cache_line: CacheLine = CacheLine.ENTIRE_DATA_CACHE,
    dst: DcciDst = DcciDst.AUTO,
) -> None:
    """The scalar unit's cache is not modelled, so there is nothing to clean."""
    is_vec = isinstance(target, Tile) and target.space is Space.UB
    require(is_vec or isinstance(target, GlobalTensor), "dcci takes a tensor or a Vec tile")
    require(not (is_vec and isinstance(offset, Sequence)), "dcci takes one offset into a tile")
    current_core().run_scalar("dcci")


def _partners(core: Core, mode: CrossCoreSyncMode) -> list[_Peer]:
    """The cores that a set reaches, which are also those that a wait needs a set from."""
    vectors = [sub_core for sub_core in core.launch.sub_cores if sub_core != CUBE_CORE]
    if mode is CrossCoreSyncMode.INTER_BLOCK:
        return _peers(core, [CUBE_CORE] if core.is_cube else vectors)
    if mode is CrossCoreSyncMode.INTER_SUBBLOCK:
        return [(core.block, sub_core) for sub_core in vectors]
    if not core.is_cube:
        return [(core.block, CUBE_CORE)]
    sub_cores = [0] if mode is CrossCoreSyncMode.UNICAST_BLOCK else vectors or [0, 1]
    return [(core.block, sub_core) for sub_core in sub_cores]


def _peers(core: Core, sub_cores: Sequence[int]) -> list[_Peer]:
    return [(block, sub_core) for block in range(core.launch.blocks) for sub_core in sub_cores]


def _sync(action: _Action, core: Core, pipe: Pipe, what: str, peers: list[_Peer]) -> None:
    """Set a flag for each peer, or wait for one from each."""
    flags = []
    for block, sub_core in peers:
        ends, is_shared = [core.label, core_label(sub_core)], block != core.block
        if is_shared:
            ends = [f"{ends[0]} of block {int(core.block)}", f"{ends[1]} of block {block}"]
        source, target = ends if action is SetFlag else ends[::-1]
        flags.append(action(pipe, CrossCoreEvent(f"'{what} from {source} to {target}'"), is_shared))
    core.emit(*flags)


def _cross_core(
    action: _Action,
    *,
    pipe: PipeType,
    event_id: int,
    sync_mode: CrossCoreSyncMode = CrossCoreSyncMode.INTRA_BLOCK,
) -> None:
    require(event_id in _EVENT_IDS, f"event ids run from 0 to 15, not {event_id}")
    require(
        pipe not in (PipeType.M, PipeType.ALL),
        f"a cross-core event cannot be on {pipe}; name the pipe that moves the data",
    )
    core, what = current_core(), f"cross-core event {event_id}"
    _sync(action, core, _own_pipe(core, pipe), what, _partners(core, sync_mode))


NAMES["system.set_cross_core"] = partial(_cross_core, SetFlag)
NAMES["system.wait_cross_core"] = partial(_cross_core, WaitFlag)


def _workspace_kind(value: object) -> str:
    if isinstance(value, Tile):
        return value.type.target_memory.name
    return "GM" if isinstance(value, GlobalTensor) else "int" if isinstance(value, int) else "?"


@export("system.sync_all")
def sync_all(
    workspaces: Sequence[object] | None = None,
    *,
    core_type: SyncCoreType = SyncCoreType.MIX,
    mode: SyncAllMode = SyncAllMode.HARD,
) -> None:
    """The soft mode, which polls device memory, is timed as the hard one."""
    cause = "only the soft mode takes workspaces, and needs them"
    require(bool(workspaces) == (mode is SyncAllMode.SOFT), cause)
    kinds = sorted(map(_workspace_kind, workspaces or ()))
    needed = _WORKSPACES[core_type]
    require(
        not kinds or kinds in (needed, [*needed, "int"]),
        f"{core_type.name} takes one workspace each in {', '.join(needed)}, and at most one number",
    )
    core, left_out = current_core(), _LEFT_OUT.get(core_type, [])
    if core.sub_core not in left_out:
        peers = _peers(core, [each for each in core.launch.sub_cores if each not in left_out])
        if any(isinstance(used, int) and 0 < used < len(peers) for used in workspaces or ()):
            raise UnsupportedError("npusim does not support sync_all over only some cores yet")
        pipe = _own_pipe(core, PipeType.ALL)
        _sync(SetFlag, core, pipe, "sync_all", peers)
        _sync(WaitFlag, core, pipe, "sync_all", peers)
