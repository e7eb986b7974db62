"""The vendor's measured Add and data-copy examples, written as programs.

Each function launches one set-up on a device and gives the call. Use a fresh device for each, as
the measurements start with nothing in L2.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT16
from npusim.base.errors import InputError
from npusim.base.tensor import Shape, Space, Tensor, ceil_div, round_up
from npusim.device import Device
from npusim.program import BufferAllocator, Compute, Copy, Loop, Program, Ring, Step, Stream
from npusim.program.pipes import MTE2, MTE3, S, V
from npusim.program.programs import group_blocks
from npusim.trace.records import Call

ADD_ELEMENTS = 8192 * 8192
COPY_SHAPE = (12288, 12288)
# A core's share starts on a 512 B line.
_SHARE_ELEMENTS = 256
_STAGGER_BYTES = 256
_BANK_ROW_BYTES = 512


def add_setup(row: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of `run_add`, from a row of measurements as `read_table` names its cells."""
    return {
        "cores": int(row["cores"]),
        "tile_elements": int(row["tileelements"]),
        "buffers": int(row["buffers"]),
        "inputs_bypass_l2": row["inputsbypassl2"] == "1",
        "scalar_loop": row["note"] == "scalar loop",
        "staggered": row["note"] == "no bank conflict",
    }


def copy_setup(row: Mapping[str, str]) -> dict[str, Any]:
    """The same for `run_copy`."""
    rows, columns = COPY_SHAPE
    return {
        "cores": int(row["cores"]),
        "bytes_per_instruction": int(row["bytesperinstruction"]),
        "contiguous_bytes": int(row["contiguousbytes"]),
        "destination": Space.L1 if "L1" in row["path"] else Space.UB,
        "shape": (rows, columns - 1 if "short of aligned" in row["case"] else columns),
        "passes": 4 if "4 times" in row["case"] else 1,
        "slices": 4 if "slices" in row["case"] else 1,
    }


def run_add(
    device: Device, *, tile_elements: int, elements: int = ADD_ELEMENTS, **setup: Any
) -> Call:
    """Launch `add_kernel` on new float16 tensors. `setup` holds its other keywords.

    A tile that is too large for the unified buffer is cut to fit. Two measured set-ups need this:
    they take 255 KiB on the 950, of which the product offers 248.
    """
    buffers, staggered = setup.get("buffers", 1), setup.get("staggered", False)
    _check_positive(buffers=buffers)
    rows = device.product.vector.unified_buffer_bytes // (3 * buffers * _BANK_ROW_BYTES)
    room_bytes = max(rows, 1) * _BANK_ROW_BYTES - staggered * _STAGGER_BYTES
    tile_elements = min(tile_elements, room_bytes // FLOAT16.size_bytes)
    with _tensors(device, (elements,), 3) as (x, y, z):
        return device.launch(add_kernel(x, y, z, tile_elements=tile_elements, **setup))


def add_kernel(
    x: Tensor,
    y: Tensor,
    z: Tensor,
    *,
    cores: int,
    tile_elements: int,
    buffers: int = 1,
    inputs_bypass_l2: bool = False,
    scalar_loop: bool = False,
    staggered: bool = False,
) -> Program:
    """`z = x + y` over flat tensors, split evenly over the cores.

    `scalar_loop` adds one element at a time on the scalar pipe. `staggered` offsets the second
    source by 256 B in the unified buffer, which avoids bank conflicts.
    """
    _check_positive(elements=x.elements, cores=cores, tile_elements=tile_elements, buffers=buffers)
    share = round_up(ceil_div(x.elements, cores), _SHARE_ELEMENTS)
    lengths = [min(share, x.elements - start) for start in range(0, x.elements, share)]

    item_bytes = x.dtype.size_bytes
    offset_bytes = _STAGGER_BYTES if staggered else 0
    slot_bytes = round_up(tile_elements * item_bytes + offset_bytes, _BANK_ROW_BYTES)
    allocator = BufferAllocator()
    slots = [allocator.add(n, Space.UB, x.dtype, slot_bytes // item_bytes, buffers) for n in "xyz"]
    pipe = S if scalar_loop else V

    def stream(block: int) -> Stream:
        loaded, summed = Ring("in", buffers, MTE2, pipe), Ring("out", buffers, pipe, MTE3)

        def tile(index: int, length: int = tile_elements) -> Stream:
            slot, start = loaded.next(), block * share + index * tile_elements
            left, right, total = (buffer.tile((length,), slot) for buffer in slots)
            right = right.view((length,), offset=offset_bytes // item_bytes)
            steps = (Step("add", x.dtype, length),)
            return (
                loaded.acquire,
                Copy(left, x.narrow(0, start, length), inputs_bypass_l2),
                Copy(right, y.narrow(0, start, length), inputs_bypass_l2),
                loaded.publish,
                loaded.receive,
                summed.acquire,
                Compute("add", np.add, (total,), (left, right), steps, pipe),
                loaded.release,
                summed.publish,
                summed.receive,
                Copy(z.narrow(0, start, length), total),
                summed.release,
            )

        whole, tail = divmod(lengths[block], tile_elements)
        yield from loaded.open()
        yield from summed.open()
        yield Loop(whole, tile)
        if tail:
            yield from tile(whole, tail)

    groups = group_blocks(lengths, stream)
    key = (cores, tile_elements, buffers, inputs_bypass_l2, scalar_loop, staggered)
    tiles = sum(ceil_div(length, tile_elements) for length in lengths)
    return Program(
        "add_example", "vector", groups, [x, y], [z], allocator.buffers, key=key, tiles=tiles
    )


def run_copy(
    device: Device,
    *,
    cores: int,
    bytes_per_instruction: int,
    contiguous_bytes: int,
    destination: Space = Space.UB,
    shape: tuple[int, int] = COPY_SHAPE,
    passes: int = 1,
    slices: int = 1,
) -> Call:
    """Read a float16 matrix into each core's buffer, in tiles, and do nothing with it.

    The matrix is cut into `slices` runs of rows, and each is read `passes` times before the next.
    One column fewer than `COPY_SHAPE` gives the set-up whose rows are not aligned.
    """
    rows, columns = shape
    _check_positive(rows=rows, columns=columns, cores=cores, passes=passes, slices=slices)
    tile_columns = contiguous_bytes // FLOAT16.size_bytes
    _check_positive(contiguous_elements=tile_columns)
    tile_rows = bytes_per_instruction // contiguous_bytes
    _check_positive(rows_per_instruction=tile_rows)
    bands, spare_rows = divmod(rows, slices * tile_rows)
    if spare_rows:
        raise InputError(f"{rows} rows do not split into {slices} slices of {tile_rows}-row tiles")
    whole, tail = divmod(columns, tile_columns)
    across = whole + bool(tail)
    allocator = BufferAllocator()
    buffer = allocator.add("tile", destination, FLOAT16, tile_rows * tile_columns)

    with _tensors(device, shape, 1) as (matrix,):

        def read(band: int, index: int) -> Copy:
            tile_shape = tile_rows, tile_columns if index < whole else tail
            offset = band * tile_rows * columns + index * tile_columns
            return Copy(buffer.tile(tile_shape), matrix.view(tile_shape, matrix.strides, offset))

        def read_band(band: int) -> Stream:
            yield Loop(whole, lambda index: (read(band, index),))
            if tail:
                yield read(band, whole)

        def in_loops(block: int) -> Stream:
            share = slices * bands // cores
            yield Loop(share, lambda band: read_band(block * share + band))

        def tile_by_tile(block: int) -> Stream:
            tiles = bands * across
            for piece, _ in product(range(slices), range(passes)):
                for tile in range(block * tiles // cores, (block + 1) * tiles // cores):
                    yield read(*divmod(piece * tiles + tile, across))

        # With a key, L2 misses are spread evenly. Without one, each pass sees the current L2.
        keyed = passes == 1 and slices * bands % cores == 0
        kernel = Program(
            "copy_example",
            "vector" if destination is Space.UB else "cube",
            group_blocks([0] * cores, in_loops if keyed else tile_by_tile),
            [matrix],
            [],
            allocator.buffers,
            key=(cores, tile_rows, tile_columns) if keyed else None,
            tiles=passes * slices * bands * across,
        )
        return device.launch(kernel)


@contextmanager
def _tensors(device: Device, shape: Shape, count: int) -> Iterator[list[Tensor]]:
    tensors: list[Tensor] = []
    try:
        for _ in range(count):
            tensors.append(device.empty(shape, FLOAT16))
        yield tensors
    finally:
        for tensor in tensors:
            device.free(tensor)


def _check_positive(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise InputError(f"{name} must be at least 1, not {count}")
