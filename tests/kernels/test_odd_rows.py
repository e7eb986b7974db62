"""No row stops an estimate: its kernel takes it, or it is timed as generic, or it is carried."""

import math
from functools import cache

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from npusim import load_product
from npusim.base.dtypes import DTYPES, dtype_of
from npusim.frontends.profile import Row, estimate_rows
from npusim.frontends.profile.profile_row import Operand
from npusim.kernels.spec import all_kernels
from tests.kernels.cases import CASES, HALF, HEADS, PICKS, WEIGHT, T, X

PRODUCTS = [load_product(name) for name in ("910", "a2", "950")]
LENGTHS = (0, 1, 1, 1, 2, 2, 3, 4, 8, 16, 17, 64, 128)
FORMATS = ("ND", "NCHW", "NHWC", "NDHWC", "NC1HWC0", "FRACTAL_NZ", "FRACTAL_Z", "FRACTAL_Z:4")
ATTRS = """dim axis perm exponent epsilon diagonal before taps wanted safe atb order correction
    label group_list list_lengths transpose_x1 transpose_x2 hf32 rotaryMode inputLayout numHeads
    is_causal""".split()  # noqa: SIM905
VALUES = (
    *(None, True, False, 0, 1, -1, 2, 7, -9, 10**30, 0.5, math.inf, math.nan, {}, {"a": 1}),
    *("", "x", "BSH", "TND", "BSND", "symmetric", "interleaved"),
    *([], [0], [1, 0], [-1, 5], [2, 2, 2], [False, False], [[1]], ["a"], [None], [0.5]),
)
_PAGES = T((8, 16, 128))
# Rows that no op gives, as the kernel, its inputs and its outputs.
RECORDED = [
    ("Split", [T((), "int32"), X], [HALF, HALF]),
    ("ScatterUpdate", [X, PICKS, T((24, 256))], [X]),
    ("ApplyRotaryPosEmb", [HEADS, HEADS, T((128, 64)), T((128, 64))], [HEADS, HEADS]),
    ("ScatterElements", [X, T((48, 256), "int32"), T((48, 256))], [X]),
    ("InplaceIndexAdd", [X, PICKS, T((24, 256))], [X]),
    ("UnsortedSegmentSum", [T((24, 256)), PICKS], [X]),
    ("MoeFinalizeRoutingV2", [X, T((96,), "int32"), None, None, X], [T((24, 256))]),
    ("MoeInitRouting", [T((24, 256)), T((24, 4), "int32")], [X]),
    ("ReshapeAndCacheNdKernel", [T((24, 128))] * 2 + [_PAGES] * 2 + [PICKS], []),
    ("KvRmsNormRopeCache", [T((24, 256)), T((128,)), HALF, HALF, PICKS, _PAGES, _PAGES], []),
    ("TransposeBatchMatMul", [T((4, 96, 256)), T((4, 256, 128))], [T((96, 4, 128))]),
    ("WeightQuantBatchMatmulV2", [X, T((256, 128), "int8"), T((128,))], [HALF]),
    ("GroupedMatmul", [X, HALF], [T((2, 256, 128))]),
    ("MatMulV2", [X, T((8, 16, 16, 16), format="FRACTAL_NZ")], [HALF]),
    ("MlaProlog", [X, WEIGHT, T((128, 384)), T((2, 128, 512)), T((256, 576))], [T((96, 2, 512))]),
    ("FlashAttentionScore", [_PAGES] * 3, [T((8, 2, 16, 8), "float32"), None, None, _PAGES]),
    ("FusedInferAttentionScore", [_PAGES] * 3, [_PAGES]),
    (
        "FusedInferAttentionScore",
        [T((2, 4, 1, 128)), _PAGES, _PAGES, T((2, 4), "int32"), T((2, 4, 1, 64))],
        [T((2, 4, 1, 128))],
    ),
]


@cache
def right_rows():
    """The inputs and outputs of sound rows, by the function that builds their kernel."""
    rows = {}
    for name, *sides in (*RECORDED, *((case.kernel, *case.operands()) for case in CASES)):
        rows.setdefault(all_kernels()[name].build, []).append(sides)
    return rows


def any_operand(random):
    shape = tuple(random.choices(LENGTHS, k=random.choice((0, 1, 1, 2, 2, 3, 3, 4, 4, 5))))
    dtype = random.choice([random.choice(list(DTYPES)), "float16", "float16", "float32", "int32"])
    return T(shape, dtype, random.choice(["ND", random.choice(FORMATS)]))


def changed(t, random):
    shape, at, other = list(t.shape), random.randint(0, len(t.shape)), any_operand(random)
    shape[at : at + random.randint(0, 1)] = random.choices(LENGTHS, k=random.randint(0, 1))
    shapes = (tuple(shape), tuple(shape), t.shape[::-1], (math.prod(t.shape),), ())
    return random.choice(
        [None, other, t._replace(dtype=other.dtype), t._replace(format=random.choice(FORMATS))]
        + [t._replace(shape=shape) for shape in shapes]
    )


def odd_row(name, random):
    right = right_rows().get(all_kernels()[name].build, [([X, X], [X])])
    sides = [list(side) for side in random.choice(right)]
    if random.random() < 0.25:
        pool = [None, *(any_operand(random) for _ in range(random.randint(1, 4)))]
        sides = [random.choices(pool, k=random.randint(0, most)) for most in (7, 4)]
    for _ in range(random.randint(0, 3)):
        side = random.choice(sides)
        at = random.randint(0, len(side))
        old = (side[at:] and side[at]) or X
        new = changed(old, random)
        if random.random() < 0.4:
            # Operands that were alike stay so, which gets the row past the first checks.
            sides = [[new if t == old else t for t in each] for each in sides]
        else:
            side[at : at + 1] = random.choice([[], [new], [new], [new, old]])
    inputs, outputs = (
        tuple(t and Operand(t.shape, dtype_of(t.dtype), t.format) for t in side) for side in sides
    )
    attrs = {key: random.choice(VALUES) for key in random.sample(ATTRS, random.choice((0, 3, 12)))}
    state = random.choice((None, "cold", "warm"))
    called = random.choice((name, f"aclnnInplace{name}"))
    return Row(1, called, name, "", inputs, outputs, 5.0, attrs=attrs, cache=state)


def check(row, product):
    (estimate,) = estimate_rows([row], product)
    assert estimate.call or estimate.reason
    assert 0 < estimate.duration_us < math.inf or not row.size_bytes


@pytest.mark.parametrize("kernel_class", sorted({k.kernel_class for k in all_kernels().values()}))
@settings(max_examples=3)
@given(random=st.randoms(use_true_random=True))
def test_any_row_is_timed_or_carried(kernel_class, random):
    for name, kernel in all_kernels().items():
        if kernel.kernel_class == kernel_class:
            row, product = odd_row(name, random), random.choice(PRODUCTS)
            try:
                check(row, product)
            except Exception:
                note(f"{product.name}: {row}")
                raise
