"""Making tiles, groups and views of device memory, and reaching their elements."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from npusim.base.dtypes import DType
from npusim.base.tensor import Space
from npusim.frontends.pypto_pro.compiling import takes_indices
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import export, refuse_unknown
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.stages import Pipeline
from npusim.frontends.pypto_pro.tensors import GlobalTensor, Pointer
from npusim.frontends.pypto_pro.tiles import TensorLayout, Tile, TileGroup, TileType
from npusim.program import buffers

MUTEX_IDS = range(32)


@export()
def make_tile(tile_type: TileType, *, addr: int, size: int | None = None) -> Tile:
    require(isinstance(tile_type, TileType), "make_tile takes a pl.TileType")
    refuse_unknown(*vars(tile_type).values())
    require(size is None or size > 0, f"size must be a positive number of bytes, not {size}")
    return _declared([Tile(tile_type, int(addr), int(size or tile_type.size_bytes))], size)[0]


@export()
def make_tile_group(
    type: TileType,
    addrs: int | Sequence[int],
    mutex_ids: Sequence[int | Sequence[int]] | None = None,
    depth: int | None = None,
    fwd_ids: Sequence[int] | None = None,
    bwd_ids: Sequence[int] | None = None,
) -> TileGroup:
    require(isinstance(type, TileType), "make_tile_group takes a pl.TileType as `type`")
    refuse_unknown(*vars(type).values())
    ids = [tuple(own) if isinstance(own, Sequence) else (own,) for own in mutex_ids or ()]
    count = len(ids) or depth or 0
    require(count > 0, "a group without mutex_ids needs a depth")
    require(depth in (None, count), f"depth is {depth}, but mutex_ids names {count} tiles")
    require(all(n in MUTEX_IDS for own in ids for n in own), "mutex ids run from 0 to 31")
    require(len({len(own) for own in ids}) <= 1, "give every tile of a group as many mutex ids")
    require(all(len(set(own)) == len(own) for own in ids), "a tile's mutex ids must differ")
    if not isinstance(addrs, Sequence):
        # As in the vendor's compiler, a 4-bit element is given a whole byte here.
        addrs = [addrs + slot * prod(type.shape) * type.dtype.size_bytes for slot in range(count)]
    require(len(addrs) == count, f"addrs lists {len(addrs)} addresses for {count} tiles")
    slots = zip(addrs, ids or [()] * count, strict=True)
    tiles = [Tile(type, int(address), type.size_bytes, own) for address, own in slots]
    group = TileGroup(_declared(tiles))
    if (fwd_ids or bwd_ids) and (pipeline := current_core().state.get(Pipeline)):
        cause = f"fwd_ids and bwd_ids name an event for each of the {count} tiles"
        require(all(len(each) == count for each in (fwd_ids, bwd_ids) if each), cause)
        pipeline.share(group, fwd_ids or (), bwd_ids or ())
    return group


def _declared(tiles: list[Tile], size_bytes: int | None = None) -> list[Tile]:
    """Tell the trace of a group, so that advice can name it."""
    core, size_bytes = current_core(), int(size_bytes or tiles[0].type.size_bytes)
    places = tuple(t.address for t in tiles), tuple(tuple(map(int, t.mutex_ids)) for t in tiles)
    group = buffers.TileGroup(core.source(), tiles[0].space, size_bytes, *places)
    core.launch.tile_groups[group] = None
    return tiles


@export()
def set_validshape(tile: Tile | TileGroup, shape: Sequence[int]) -> None:
    require(len(shape) == 2, f"a valid shape has two lengths, not {list(shape)}")
    for each in tile.tiles if isinstance(tile, TileGroup) else [tile]:
        pairs = list(zip(map(int, shape), each.shape, strict=True))
        each.valid_shape = tuple(max(0, min(pair)) for pair in pairs)
        # On the cube core, it may count the shares of both vector cores.
        shares = 2 if each.space is Space.UB and current_core().is_cube else 1
        if not all(0 <= valid <= shares * full for valid, full in pairs):
            fault, clamp = ("is negative for", "max") if min(shape) < 0 else ("exceeds", "min")
            message = f"the valid shape {list(shape)} {fault} the {each}. Clamp it with pl.{clamp}."
            current_core().report("out-of-bounds", message, each.view())


@export()
def make_ptr(ptr: Pointer | GlobalTensor, dtype: DType | None = None) -> Pointer:
    pointer = ptr.pointer if isinstance(ptr, GlobalTensor) else ptr
    require(isinstance(pointer, Pointer), f"expected a pointer or a tensor, not {ptr!r}")
    return replace(pointer, dtype=dtype or pointer.dtype)


@export()
@takes_indices
def addptr(ptr: Pointer, offset: int) -> Pointer:
    return make_ptr(ptr) + offset


@export()
def make_tensor(
    ptr: Pointer | GlobalTensor,
    shape: Sequence[int],
    stride: Sequence[int] | None = None,
    dtype: DType | None = None,
    layout: TensorLayout | None = None,
) -> GlobalTensor:
    require(
        len(stride or shape) == len(shape), f"the shape {list(shape)} needs a stride for each axis"
    )
    return GlobalTensor(make_ptr(ptr, dtype), shape, stride or None, layout)


@export()
def set_stride(tensor: GlobalTensor, stride: Sequence[int]) -> None:
    require(len(stride) in (2, len(tensor.shape)), "set_stride takes [row_stride, column_stride]")
    strides = tuple(map(int, stride))
    tensor.tile_strides = strides if len(strides) == 2 else None
    if len(strides) == len(tensor.shape):
        tensor.strides = strides


@export()
def getval(container: Tile | GlobalTensor, offset: int) -> Any:
    if isinstance(container, Tile):
        return current_core().read_element(container.element(int(offset)), [container])
    return container.read(offset)


@export()
def setval(container: Tile | GlobalTensor, offset: int, value: Any) -> None:
    if isinstance(container, Tile):
        current_core().write_element(container.element(int(offset)), value, [container])
    else:
        container.write(offset, value)
