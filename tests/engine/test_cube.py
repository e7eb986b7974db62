import numpy as np
import pytest

from npusim import Device
from npusim.base.dtypes import FLOAT16, FLOAT32, INT8, INT16, INT32
from npusim.base.errors import ProgramError
from npusim.base.tensor import Space
from npusim.program import (
    BufferAllocator,
    Copy,
    Loop,
    Matmul,
    Program,
    Ring,
    SetFlag,
    WaitFlag,
    group_blocks,
)
from npusim.program.pipes import CUBE_MTE2, FIX, MTE1, M

ROWS, DEPTH, COLUMNS, TURNS, CORES = 32, 64, 48, 3, 2


def multiply(device, dtype, wide):
    """Each core takes a band of rows and accumulates over the inner axis. Gives NumPy's too."""
    random = np.random.default_rng(1)
    left = random.integers(-9, 9, (CORES * ROWS, TURNS * DEPTH))
    right = random.integers(-9, 9, (TURNS * DEPTH, COLUMNS))
    a, b = (device.upload(values.astype(dtype.numpy)) for values in (left, right))
    c = device.empty([CORES * ROWS, COLUMNS], wide)
    allocator = BufferAllocator()

    def tile(space, element, *shape):
        return allocator.add(space, space, element, shape[0] * shape[1]).tile(shape)

    a1, a0 = (tile(space, dtype, ROWS, DEPTH) for space in (Space.L1, Space.L0A))
    b1, b0 = (tile(space, dtype, DEPTH, COLUMNS) for space in (Space.L1, Space.L0B))
    total = tile(Space.L0C, wide, ROWS, COLUMNS)

    def stream(block):
        l1, l0 = Ring("l1", 1, CUBE_MTE2, MTE1), Ring("l0", 1, MTE1, M)

        def turn(k):
            yield l1.acquire
            yield Copy(a1, a.narrow(0, block * ROWS, ROWS).narrow(1, k * DEPTH, DEPTH))
            yield Copy(b1, b.narrow(0, k * DEPTH, DEPTH))
            yield from (l1.publish, l1.receive, l0.acquire, Copy(a0, a1), Copy(b0, b1))
            yield from (l1.release, l0.publish, l0.receive)
            yield from (Matmul(total, a0, b0, total if k else None), l0.release)

        yield from (*l1.open(), *l0.open(), Loop(TURNS, turn))
        yield from (SetFlag(M, "done"), WaitFlag(FIX, "done"))
        yield Copy(c.narrow(0, block * ROWS, ROWS), total)

    groups = group_blocks([0] * CORES, stream)
    device.launch(Program("matmul", "cube", groups, [a, b], [c], allocator.buffers))
    return device.read(c), left @ right


@pytest.mark.parametrize("product", ["910", "a2", "950"])
@pytest.mark.parametrize(("dtype", "wide", "depth"), [(FLOAT16, FLOAT32, 16), (INT8, INT32, 32)])
def test_a_matmul_through_every_cube_pipe(product, dtype, wide, depth):
    device = Device(product)
    np.testing.assert_array_equal(*multiply(device, dtype, wide))
    assert device.trace.hazards == []
    rows = device.trace.instructions
    assert set(rows["pipe"]) == {"S", "MTE2", "MTE1", "M", "FIX"}
    assert set(rows["core"]) == {"cube0", "cube1"}
    cycles = (rows["end_us"] - rows["start_us"])[rows["pipe"] == "M"] * device.product.clock_mhz
    passes = (ROWS // 16) * (COLUMNS // 16) * (DEPTH // depth)
    np.testing.assert_allclose(cycles, device.product.cube.startup_cycles + passes)


def test_a_type_that_the_cube_lacks_is_an_error():
    with pytest.raises(ProgramError, match="does not multiply int16"):
        multiply(Device(), INT16, INT32)
