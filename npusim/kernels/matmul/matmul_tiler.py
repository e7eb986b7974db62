"""The program that every matmul shares: result tiles, partitioned among the cube cores."""

from collections.abc import Callable, Sequence
from functools import partial
from math import gcd
from typing import NamedTuple

from npusim.base.dtypes import DTYPES, DType
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.cube_core import CubeCore, Loader, accumulator_of, cube_buffers
from npusim.kernels.matmul.dequantise import Dequantiser, Epilogue
from npusim.kernels.matmul.result_tiles import Tile
from npusim.kernels.partition import Partition
from npusim.product import Product
from npusim.program import BufferAllocator, Copy, Stream
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.programs import Unit


class Terms(NamedTuple):
    """`out = (left @ right + bias) * scale * factors + addend`.

    The cube applies `bias` and `scale`, which have a value for each column. The vector cores
    apply `factors` and `addend`, which broadcast to `out`.
    """

    left: Tensor
    right: Tensor
    out: Tensor
    bias: Tensor | None = None
    scale: Tensor | None = None
    factors: tuple[Tensor, ...] = ()
    addend: Tensor | None = None

    @property
    def inputs(self) -> list[Tensor]:
        return [t for t in (*self[:2], self.bias, self.scale, *self.factors, self.addend) if t]

    def tile(self, start: Shape, size: Shape) -> "Terms":
        """The terms of one tile of `out`, whose batch shape `left` and `right` must have."""
        (*batch, top, first), (height, width) = start, size[-2:]

        def matrix(tensor: Tensor) -> Tensor:
            for index in batch:
                tensor = tensor.select(0, index)
            return tensor

        def window(tensor: Tensor) -> Tensor:
            return matrix(tensor).narrow(0, top, height).narrow(1, first, width)

        return Terms(
            matrix(self.left).narrow(0, top, height),
            matrix(self.right).narrow(1, first, width),
            window(self.out),
            self.bias and self.bias.narrow(0, first, width),
            self.scale and self.scale.narrow(0, first, width),
            tuple(window(factor.expand(self.out.shape)) for factor in self.factors),
            self.addend and window(self.addend.expand(self.out.shape)),
        )


class Reading(NamedTuple):
    """How an operand reaches L1. Any but the plain way of reading gives timing alone."""

    # Stored in the cube's own blocks (FRACTAL_NZ), so that a tile is a few long bursts.
    fractal: bool = False
    # The operand is an image's windows, in which each stored element appears this many times.
    overlap: float = 1.0
    # The kernel converts rows as it finds them, where others would first have them padded.
    unpadded: bool = False
    # The step between its windows.
    stride: int = 1


def loader(product: Product, stored: Tensor, reading: Reading, shared: bool) -> Loader:
    """`shared` says that several tiles read each element of `stored`."""
    if reading.fractal or reading.overlap != 1:
        return partial(_load_blocks, stored, reading.overlap)
    pitch_bytes = max(stored.strides[-2:]) * stored.dtype.size_bytes
    ragged = reading.unpadded and gcd(pitch_bytes, BLOCK_BYTES) < BLOCK_BYTES
    rate = product.cube.unaligned_rate_bytes_per_cycle if ragged else None
    return partial(Copy, contended=shared, rate_bytes_per_cycle=rate)


def _load_blocks(stored: Tensor, overlap: float, tile: Tensor, view: Tensor) -> Copy:
    elements = min(stored.elements, tile.elements, max(1, round(view.elements / overlap)))
    at = (view.packed_address - view.origin) // view.dtype.size_bytes
    first = min(int(at / overlap) % stored.elements, stored.elements - elements)
    return Copy(tile, stored.view((elements,), None, first))


class Schedule(NamedTuple):
    """`terms_of` gives the terms of a tile, from its start and its shape in `partition`."""

    tile: Tile
    partition: Partition
    terms_of: Callable[[Shape, Shape], Terms]


def matmul_program(
    build: Builder,
    whole: Terms,
    schedule: Schedule,
    readings: Sequence[Reading] = (Reading(), Reading()),
    hf32: bool = False,
) -> None:
    """Add the kernel. `whole` holds the operands as they are stored."""
    product, copies, allocator = build.product, build.copies, BufferAllocator()
    (rows, columns), partition, dtype = schedule.tile, schedule.partition, whole.left.dtype
    widest = (row and row.view((columns,)) for row in (whole.bias, whole.scale))
    buffers = cube_buffers(allocator, product, dtype, rows * columns, copies, *widest)
    epilogue, late = None, [t for t in (*whole.factors, whole.addend) if t]
    if late:
        sums, cores = accumulator_of(dtype), len(partition.runs)
        epilogue = Epilogue(build, allocator, cores, schedule.tile, sums, late, whole.out.dtype)
    width = whole.out.shape[-1]
    matrices = ceil_div(whole.right.elements, max(1, whole.left.shape[-1] * width))
    is_shared = width > columns, partition.tiles > matrices * ceil_div(width, columns)
    if whole.left.strides[-1] == whole.right.strides[-2] == 1 and not readings[1].fractal:
        # Cores were not seen to queue where both matrices are stored along the inner axis.
        is_shared = False, False
    loaders = (
        loader(product, whole.left, readings[0], is_shared[0]),
        loader(product, whole.right, readings[1], is_shared[1]),
    )

    def stream(core: int) -> Stream:
        cube = CubeCore(product, buffers, loaders, hf32, [each.stride for each in readings])
        sub_cores = epilogue and Dequantiser(epilogue, core)

        def body(start: Shape, size: Shape) -> Stream:
            left, right, out, bias, scale, factors, addend = schedule.terms_of(start, size)
            if not sub_cores:
                return cube.multiply(left, right, out, bias, scale)
            sums = sub_cores.next_sums(out)
            return sub_cores.finish(
                cube.multiply(left, right, sums, bias), sums, factors, addend, out
            )

        yield from cube.open()
        yield from sub_cores.open() if sub_cores else ()
        yield from partition.loops(core, body)

    outputs = [whole.out, epilogue.workspace] if epilogue else [whole.out]
    unit: Unit = "mixed" if epilogue else "cube"
    groups = partition.groups(stream)
    build.add(unit, groups, whole.inputs, outputs, allocator.buffers, partition.tiles)


def cube_cores(build: Builder, terms: Terms) -> int:
    return build.cores("mixed" if terms.factors else "cube")


def require_cube_dtype(product: Product, dtype: DType) -> None:
    if not product.multiplies(dtype):
        taken = ", ".join(name for name, each in DTYPES.items() if product.multiplies(each))
        require(False, f"the cube of {product.name} does not multiply {dtype}; use {taken}")
