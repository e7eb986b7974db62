"""What each product refuses. The expected lists are those of the vendor's page for each op."""

from contextlib import nullcontext

import numpy as np
import pytest

from npusim import Device
from npusim.base.errors import RefusedError, UnsupportedError
from npusim.ops.accepted import _dtypes, _rule, combinations, entries
from npusim.ops.registry import find_op

COLUMNS = ("910", "a2", "a3", "950")


@pytest.mark.parametrize("column", COLUMNS)
def test_the_table_names_only_real_ops_arguments_and_dtypes(column):
    for op, entry in entries(column).items():
        assert entry.keys() - {"rest"} <= find_op(f"aclnn{op}").signature.parameters.keys(), op
        assert all(_rule(column, op, name).dtypes for name in entry)
    for op, choices in combinations(column).items():
        for names, text in (group for choice in choices for group in choice.items()):
            assert {*names.split()} <= find_op(f"aclnn{op}").signature.parameters.keys(), op
            assert list(_dtypes(text.split()))


@pytest.mark.parametrize(
    ("op", "dtype", "rest", "takers"),
    [
        ("aclnnPermute", "bfloat16", [(1, 0)], "a2 a3 950"),
        ("aclnnPermute", "float8_e5m2", [(1, 0)], "950"),
        ("aclnnPermute", "uint32", [(1, 0)], "910 a2 a3 950"),
        ("aclnnCast", "float32", ["float8_e4m3fn"], "950"),
        ("aclnnCast", "float32", ["bfloat16"], "a2 a3 950"),
        ("aclnnMaxDim", "int32", [0], "950"),
        ("aclnnCummax", "bfloat16", [0], "a2 950"),
        ("aclnnSigmoid", "float64", [], "910"),
        ("aclnnSilu", "float64", [], ""),
        ("aclnnInplaceRelu", "uint8", [], "910 a2 a3 950"),
        ("aclnnRelu", "uint8", [], ""),
        ("aclnnInplaceTanh", "int32", [], ""),
        ("aclnnLtScalar", "uint32", [1], "910 a2 a3 950"),
        ("aclnnEqScalar", "uint64", [1], "950"),
    ],
)
def test_dtypes_by_product(op, dtype, rest, takers):
    for column in COLUMNS:
        device = Device(column, timing_only=True)
        x = device.empty((4, 16), dtype)
        extra = {"values": x, "indices": device.empty((4, 16), "int64")} if "Cum" in op else {}
        if column in takers.split():
            device.call(op, x, *([] if extra else rest), **extra)
            continue
        with pytest.raises(UnsupportedError, match=r"(self|dtype) is \w+; on \w+ use") as caught:
            device.call(op, x, *([] if extra else rest), **extra)
        assert caught.value.status == 161002


def test_ranks():
    device = Device(timing_only=True)
    eight, ten = (device.empty((2,) * rank, "float32") for rank in (8, 10))
    device.call("aclnnInplaceCopy", eight, eight)
    with pytest.raises(UnsupportedError, match="self has 10 dimensions; the most is 8"):
        device.call("aclnnInplaceCopy", ten, ten)
    with pytest.raises(UnsupportedError, match=r"tensors\[0\] has 8 dimensions; the most is 7"):
        device.call("aclnnStack", [eight])
    with pytest.raises(UnsupportedError, match="self has 1 dimensions; the least is 2"):
        device.call("aclnnTril", device.empty((4,), "float32"))


def test_an_op_whose_page_omits_the_product_says_so():
    for column in ("910", "a2"):
        device = Device(column, timing_only=True)
        device.call("aclnnExp", device.empty((4,), "float32"))
        assert any("may refuse" in n for n in device.trace.calls[-1].notes) == (column == "910")


ROWS, ROW = (16, 16), (16,)
SHAPES = {"gamma": ROW, "weight": ROW, "bias": ROW, "scale": ROW, "smooth_scales": ROW}
INT8 = {"x1": "int8", "x2": "int8"}


@pytest.mark.parametrize(
    ("op", "tensors", "options", "takers"),
    [
        ("RmsNorm", {"x": "f16", "gamma": "f32"}, {}, "a2 950"),
        ("RmsNorm", {"x": "f32", "gamma": "f16"}, {}, ""),
        ("RmsNorm", {"x": "bf16", "gamma": "f16"}, {}, ""),
        ("AddRmsNorm", {"x1": "f16", "x2": "f16", "gamma": "f32"}, {}, ""),
        ("DynamicQuant", {"x": "f16", "smooth_scales": "bf16"}, {}, ""),
        ("LayerNorm", {"input": "f16", "bias": "f32"}, {"normalized_shape": ROW}, "a2 950"),
        (
            "LayerNorm",
            {"input": "f16", "weight": "f16", "bias": "f32"},
            {"normalized_shape": ROW},
            "",
        ),
        ("GroupNorm", {"input": "bf16", "out": "bf16", "weight": "f32"}, {}, ""),
        ("QuantMatmul", INT8 | {"scale": "bf16"}, {}, ""),
        ("QuantMatmul", INT8 | {"scale": "bf16"}, {"dtype": "bf16"}, "a2 950"),
        ("QuantMatmul", INT8 | {"scale": "int64"}, {"dtype": "bf16"}, "950"),
        ("QuantMatmul", INT8 | {"scale": "int64", "bias": "f32"}, {}, ""),
        ("QuantMatmul", INT8 | {"scale": "f32", "bias": "f16"}, {"dtype": "bf16"}, ""),
        ("QuantMatmul", INT8 | {"scale": "f32"}, {"dtype": "f32"}, ""),
    ],
)
@pytest.mark.parametrize("product", ["a2", "950"])
def test_combinations(product, op, tensors, options, takers):
    device = Device(product, timing_only=True)
    given = {name: device.empty(SHAPES.get(name, ROWS), dtype) for name, dtype in tensors.items()}
    refusal = pytest.raises(UnsupportedError, match=r"is \w+, .*; on \w+ use \(")
    with nullcontext() if product in takers else refusal:
        device.call(f"aclnn{op}", **given, **options)


def test_unsigned_integers_are_compared_on_the_ai_cpu():
    device = Device("a2")
    x, y = (
        device.upload(np.array(v, np.uint32)) for v in ([1, 2**32 - 2, 2**31], [2, 2**32 - 1, 3])
    )
    assert device.read(device.call("aclnnLtTensor", x, y)).tolist() == [True, True, False]
    assert [k.unit for call in device.trace.calls for k in call.kernels if k.name == "Less"] == [
        "aicpu"
    ]


@pytest.mark.parametrize("word", ["int64", "uint64"])
@pytest.mark.parametrize(
    ("product", "dtype"), [("a2", "float16"), ("950", "float16"), ("950", "bfloat16")]
)
def test_a_quantised_matmul_takes_packed_scales(product, word, dtype):
    device = Device(product)
    x, w = (device.upload(np.ones(shape, np.int8)) for shape in ((4, 32), (32, 3)))
    # The bits of 0.5, -0.25 and 1.5, with bit 46 set as aclnnTransQuantParamV2 sets it.
    scale = device.upload(np.array([0x40003F000000, 0x4000BE800000, 0x40003FC00000], word))
    bias = device.upload(np.array([0, 8, -2], np.int32))
    result = device.call("aclnnQuantMatmul", x, w, scale, bias=bias, dtype=dtype)
    assert device.read(result).tolist() == [[16, -10, 45]] * 4
    with pytest.raises(RefusedError, match="takes no pertoken_scale"):
        device.call("aclnnQuantMatmul", x, w, scale, device.empty((4,), "float32"))
    with pytest.raises(UnsupportedError, match=r"scale is float16; .* int64, uint64, bfloat16"):
        device.call("aclnnQuantMatmul", x, w, device.empty((3,), "float16"))
