import pytest

from npusim import Device
from npusim.base.dtypes import dtype_of
from npusim.frontends.profile import estimate_rows, estimating
from npusim.frontends.profile.profile_row import Operand, Row
from npusim.product import load_product


def operands(text):
    """From "shape dtype format;..."."""
    parts = [(*part.split(), "ND")[:3] if part else None for part in text.split(";")]
    return tuple(
        part and Operand(tuple(map(int, part[0].split(","))), dtype_of(part[1]), part[2])
        for part in parts
    )


IMAGE, RESULT, FILTER = (
    "4,2,16,16,16 f16 NC1HWC0",
    "4,4,16,16,16 f16 NC1HWC0",
    "18,4,16,16 f16 FRACTAL_Z",
)
CONVOLVED = 4 * 16 * 16 * 32 * 64 * 9


@pytest.mark.parametrize(
    ("kind", "inputs", "output", "products"),
    [
        ("MatMulV3", "2048,512 bf16;2048,768 bf16", "512,768 bf16", 2048 * 512 * 768),
        ("MatMul", "4,1024 bf16;63,64,16,16 bf16 FRACTAL_NZ", "4,1000 bf16", 4 * 1024 * 1000),
        ("BatchMatMulV2", "6,64,32 f32;6,48,32 f32;48 f32", "6,64,48 f32", 6 * 64 * 32 * 48),
        ("TransposeBatchMatMul", "4,8,512 f16;8,512,128 f16", "4,8,128 f16", 8 * 4 * 512 * 128),
        ("QuantBatchMatmulV3", "64,512 i8;512,96 i8;96 bf16;64 f32", "64,96 bf16", 64 * 512 * 96),
        (
            "WeightQuantBatchMatmulV2",
            "8,4096 bf16;4096,640 i8;640 bf16;640 bf16",
            "8,640 bf16",
            8 * 4096 * 640,
        ),
        ("GroupedMatmul", "600,64 f16;3,96,64 f16", "600,96 f16", 600 * 64 * 96),
        ("GroupedMatmul", "600,64 f16;600,96 f16", "3,64,96 f16", 600 * 64 * 96),
        (
            "GroupedMatmul",
            "384,64 i8;4,3,4,16,32 i8 FRACTAL_NZ;;4,96 bf16;;;;4 i64;384 f32",
            "384,96 bf16",
            384 // 8 * 64 * 96,
        ),
        ("Conv2D", f"{IMAGE};{FILTER};64 f32", RESULT, CONVOLVED),
        ("Conv2D", "4,32,16,16 f16;64,32,3,3 f16", "4,64,16,16 f16", CONVOLVED),
        ("Conv2DBackpropInput", f"4 i32;{FILTER};{RESULT}", IMAGE, CONVOLVED),
        ("Conv2DBackpropFilter", f"{IMAGE};4 i32;{RESULT}", FILTER, CONVOLVED),
    ],
)
@pytest.mark.parametrize("chip", ["a2", "950"])
def test_work_and_shortcuts(monkeypatch, chip, kind, inputs, output, products):
    row, product = (
        Row(1, kind, kind, "", operands(inputs), operands(output), None),
        load_product(chip),
    )
    short = estimate_rows([row], product)[0].call
    monkeypatch.setattr(estimating, "Device", lambda *a, **k: Device(*a, **k, shortcuts=False))
    full = estimate_rows([row], product)[0].call
    (kernel,) = full.kernels
    assert (full.basis, kernel.cube_flops, kernel.hazards) == ("modelled", 2 * products, ())
    assert short.duration_us == pytest.approx(full.duration_us, rel=0.03)


def test_shapes_that_make_no_product_are_not_modelled():
    row = Row(1, "m", "MatMulV2", "", operands("8,4 f16;6,5 f16"), operands("8,5 f16"), None)
    assert estimate_rows([row], load_product("a2"))[0].basis != "modelled"
