import numpy as np
import pytest

from npusim.base.dtypes import FLOAT16, FLOAT32, INT8, INT32
from npusim.base.errors import ProgramError
from npusim.base.tensor import Space, Tensor
from npusim.program import BufferAllocator, Compute, Copy, Matmul, Ring, group_blocks, pipes


def tile(space, address=0, dtype=FLOAT32, sub_core=0):
    return Tensor.at(address, dtype, (2, 2), space=space, sub_core=sub_core)


def test_buffers_lie_end_to_end_and_aligned_in_each_space():
    allocator = BufferAllocator()
    first = allocator.add("a", Space.UB, FLOAT16, 17, copies=2)
    second = allocator.add("b", Space.UB, FLOAT16, 1)
    cube = allocator.add("c", Space.L0A, FLOAT16, 1)
    assert (first.tile((17,), 1).address, second.address) == (64, 128)
    assert (cube.address, cube.size_bytes) == (0, 512)


def test_a_ring_starts_with_every_slot_free_and_wraps():
    ring = Ring("r", 3, pipes.MTE2, pipes.V)
    assert [flag.flag for flag in ring.open()] == [ring.acquire.flag] * 3
    assert [ring.next() for _ in range(5)] == [0, 1, 2, 0, 1]


def test_the_two_memories_choose_the_pipe_of_a_copy():
    assert Copy(tile(Space.UB), tile(Space.GM)).pipe == pipes.MTE2
    assert Copy(tile(Space.GM), tile(Space.UB, sub_core=1)).pipe == pipes.MTE3.on(1)
    assert Copy(tile(Space.GM), tile(Space.L0C)).pipe == pipes.FIX
    with pytest.raises(ProgramError, match="no pipe copies from GM to GM"):
        Copy(tile(Space.GM), tile(Space.GM))


def test_blocks_group_by_signature():
    assert [list(group.blocks) for group in group_blocks("aaba", list)] == [[0, 1, 3], [2]]


def test_an_atomic_copy_adds_what_it_converted():
    dst, src = tile(Space.GM), tile(Space.L0C)
    arrays = {dst: np.ones((2, 2)), src: np.full((2, 2), 3.0)}
    Copy(dst, src, atomic=True, convert=np.square).execute(arrays.get)
    assert (arrays[dst] == 10).all()


def test_a_compute_may_swap_its_operands():
    a, b = tile(Space.UB), tile(Space.UB, 32)
    arrays = {a: np.array([1]), b: np.array([2])}
    Compute("swap", lambda x, y: (y, x), (a, b), (a, b), ()).execute(arrays.get)
    assert (arrays[a][0], arrays[b][0]) == (2, 1)


def test_an_integer_matmul_is_exact_beyond_float32():
    c, a, b = tile(Space.L0C, 0, INT32), tile(Space.L0A, 0, INT8), tile(Space.L0B, 0, INT8)
    row = np.full((1, 2049), 127, np.int8)
    arrays = {c: np.full((1, 1), 2, np.int32), a: row, b: row.T}
    Matmul(c, a, b, addend=c).execute(arrays.get)
    assert arrays[c][0, 0] == 127 * 127 * 2049 + 2
