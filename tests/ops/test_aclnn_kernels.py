"""Which kernels a call launches, how they are tiled, and what that does to the time."""

import numpy as np
import pytest

from npusim import Device, Tiling
from npusim.base.errors import BufferOverflowError, RefusedError
from tests.oracle import kernel_names

POW = "aclnnPowTensorScalar"


def timed(product, op, shape, dtype, *arguments, overrides=(), **tiling):
    device = Device(product, overrides=overrides, timing_only=True)
    device.call(op, device.empty(shape, dtype), *arguments, tiling=Tiling(**tiling))
    return device.trace.calls[-1]


@pytest.mark.parametrize(
    ("product", "op", "dtype", "arguments", "expected"),
    [
        ("a2", "aclnnAdds", "float16", (2.0,), "Add"),
        ("a2", "aclnnAdds", "float16", (2.0, 1.2), "Axpy"),
        ("a2", "aclnnAdds", "bfloat16", (2.0, 1.2), "Mul Add"),
        ("950", "aclnnAdds", "bfloat16", (2.0, 1.5), "Axpy"),
        ("950", "aclnnAdds", "float16", (2.0, 1.2), "Cast Axpy Cast"),
        ("950", "aclnnAdds", "int64", (2, 3), "AxpyV2"),
        ("a2", "aclnnAdds", "int32", (0.5,), "Cast Add"),
        ("a2", "aclnnAdds", "int16", (1,), "aicpu:Add"),
        ("910", "aclnnAdds", "complex64", (1,), "aicpu:Add"),
        ("a2", POW, "float16", (-0.5,), "Pows"),
        ("910", POW, "float16", (2,), "Square"),
        ("a2", POW, "int8", (2,), "Cast Square Cast"),
        ("950", POW, "int8", (2,), "Pow"),
        ("a2", POW, "int64", (3,), "aicpu:Pow"),
        ("a2", POW, "float32", (1,), "TensorMove"),
        ("a2", "aclnnInplacePowTensorScalar", "float32", (1,), ""),
    ],
)
def test_kernels_of_a_call(product, op, dtype, arguments, expected):
    kernels = timed(product, op, [1000], dtype, *arguments).kernels
    assert " ".join("aicpu:" * (k.unit == "aicpu") + k.name for k in kernels) == expected


@pytest.mark.parametrize(
    ("shape", "strides", "expected"),
    [
        ((8, 4), (8, 1), ["Slice"]),
        ((8, 4), (8, 2), ["StridedSlice"]),
        ((8, 8), (1, 8), ["Transpose"]),
        ((8, 8), (0, 1), ["BroadcastTo"]),
        ((2, 4, 8), (0, 1, 8), ["Slice", "Transpose", "BroadcastTo"]),
        ((8, 4), (1, 1), ["AsStrided"]),
    ],
)
def test_a_strided_input_is_copied_first(shape, strides, expected):
    device = Device("a2", timing_only=True)
    device.call("aclnnAdds", device.empty([64], "float32").view(shape, strides), 1.0)
    assert kernel_names(device) == [*expected, "Add"]


def test_950_adds_strided_inputs_directly_and_copies_to_a_strided_output():
    device = Device("950", timing_only=True)
    x = device.empty([8, 8], "float32").permute(1, 0)
    device.call("aclnnInplaceAdd", x, x)
    assert kernel_names(device) == ["Add", "ViewCopy"]


def test_an_empty_tensor_launches_nothing():
    assert timed("a2", "aclnnAdds", [3, 0], "float32", 1.0).duration_us == 0


@pytest.mark.parametrize(
    ("product", "op", "elements", "dtype", "argument", "cores", "tiles"),
    [
        ("a2", POW, 4095, "float32", 2, 1, 1),
        ("a2", POW, 48 * 16384 * 3, "float32", 2, 48, 144),
        ("a2", POW, 48 * 13824 + 48 * 16, "float16", 2, 48, 96),
        ("950", POW, 10 * 1024, "float32", 3, 10, 10),
        # Tiles of 512 B, two for each core.
        ("950", "aclnnAdds", 1024, "float32", 1.0, 4, 8),
    ],
)
def test_the_vendors_tiling(product, op, elements, dtype, argument, cores, tiles):
    (kernel,) = timed(product, op, [elements], dtype, argument).kernels
    assert (kernel.block_dim, kernel.tiles) == (cores, tiles)


@pytest.mark.parametrize(
    ("product", "elements", "cores", "tiles"),
    [("a2", 384, 48, 48), ("a2", 48 * 6048 + 8, 48, 49), ("950", 2049, 3, 3)],
)
def test_the_vendors_foreach_tiling(product, elements, cores, tiles):
    device = Device(product, timing_only=True)
    x = [device.empty([elements], "float32")]
    device.call("aclnnForeachAddcdivScalar", x, x, x, 1.0)
    (kernel,) = device.trace.calls[0].kernels
    assert (kernel.block_dim, kernel.tiles) == (cores, tiles)


@pytest.mark.parametrize(
    ("product", "op", "dtype", "arguments", "cause"),
    [
        ("910", "aclnnAdds", "bfloat16", (1,), "bfloat16"),
        ("a2", "aclnnInplaceAdds", "int32", (0.5,), "cannot be cast to the output"),
        ("a2", "aclnnAdds", "int32", (1, 1.0), "alpha"),
        ("a2", POW, "bool", (True,), "both be bool"),
        ("950", POW, "int32", (-1,), "negative"),
        ("950", POW, "float16", (70000,), "outside the range"),
    ],
)
def test_a_refusal_gives_its_cause(product, op, dtype, arguments, cause):
    with pytest.raises(RefusedError, match=cause) as refusal:
        timed(product, op, [4], dtype, *arguments)
    assert refusal.value.status == 161002


def test_half_the_bandwidth_doubles_an_add_and_leaves_a_power_alone():
    def slowdown(op, argument):
        full, half = (
            timed("950", op, [1 << 30], "float16", argument, overrides=[change], buffers=2)
            for change in ("hbm.bandwidth=1.6TB/s", "hbm.bandwidth=0.8TB/s")
        )
        return half.duration_us / full.duration_us, full.kernels[0].bound

    assert slowdown("aclnnAdds", 1.0) == (pytest.approx(2, rel=0.05), "hbm")
    assert slowdown(POW, 1.7) == (pytest.approx(1, rel=0.02), "vector")


def test_double_buffering_beats_single():
    single, double = (
        timed("a2", POW, [1 << 22], "float32", 1.7, tile_elements=4096, buffers=n).duration_us
        for n in (1, 2)
    )
    assert double < 0.8 * single


def test_a_smaller_buffer_makes_more_tiles_and_the_same_values():
    values = np.linspace(0, 9, 400_001, dtype="f4")
    tiles = []
    for size in ("192 KiB", "16 KiB"):
        device = Device("a2", overrides={"vector.unified_buffer": size})
        result = device.call("aclnnAdds", device.upload(values), 2.0)
        np.testing.assert_array_equal(device.read(result), values + 2)
        tiles.append(device.trace.calls[0].kernels[0].tiles)
    assert tiles[1] > 4 * tiles[0]


def test_too_large_a_tile_overflows():
    with pytest.raises(BufferOverflowError, match="input 0: 2 x 262144 B"):
        timed("a2", "aclnnAdds", [1 << 20], "float32", 1.0, tile_elements=1 << 16)
