"""The Elewise types against PyTorch on the CPU and the published examples, and their tiling."""

import json

import ml_dtypes
import numpy as np
import pytest
import torch

import npusim
from npusim.base.errors import InputError, NpusimWarning, RefusedError
from npusim.cli import main
from tests.oracle import assert_same, kernel_names, sample, to_numpy, to_torch

pytestmark = pytest.mark.filterwarnings("ignore::npusim.base.errors.NpusimWarning")
F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
I8, I32, I64 = torch.int8, torch.int32, torch.int64
PLAIN = {
    "MULS": (lambda x: x * 0.3, [F16, BF16, F32]),
    "COS": (torch.cos, [F16, BF16, F32]),
    "SIN": (torch.sin, [F16, BF16, F32]),
    "TANH": (torch.tanh, [F16, BF16]),
    "NEG": (torch.neg, [F16, BF16]),
    "LOGICAL_NOT": (torch.logical_not, [I8]),
    "ADD": (torch.add, [F16, BF16, F32, I32, I64]),
    "SUB": (torch.sub, [F16, BF16, I64]),
    "MUL": (torch.mul, [F16, BF16]),
    "REALDIV": (torch.div, [F16, BF16, F32]),
    "LOGICAL_AND": (torch.logical_and, [I8]),
    "LOGICAL_OR": (torch.logical_or, [I8]),
    "LESS": (torch.lt, [F16, BF16, F32, I64]),
    "GREATER": (torch.gt, [F16, BF16, F32, I64]),
    "EQUAL": (torch.eq, [F16, BF16, F32]),
}
UNARY = list(PLAIN)[:6]


def run(product, name, *inputs, **settings):
    device = npusim.Device(product)
    tensors = [device.upload(to_numpy(tensor)) for tensor in inputs]
    return device, device.call(f"ELEWISE_{name}", *tensors, **settings)


def planned(product, name, *layouts, **settings):
    device = npusim.Device(product, timing_only=True)
    device.call(f"ELEWISE_{name}", *(device.empty(*layout) for layout in layouts), **settings)
    return device


def as_int8(values, lowest=-128):
    return values.float().clamp(lowest, 127).round().to(I8)


@pytest.mark.parametrize("product", ["a2", "950", "910"])
@pytest.mark.parametrize("name", PLAIN)
def test_plain_types_match_pytorch_and_refuse_other_dtypes(product, name):
    reference, dtypes = PLAIN[name]
    for dtype in (F16, BF16, F32, I8, I32, I64, torch.uint8, torch.bool):
        x, y = sample((3, 5, 211), dtype, 1, True), sample((5, 1), dtype, 2)
        x[1], x[2, :, ::2], y[0] = y, 0, 0
        inputs = [x] if name in UNARY else [x, y]
        settings = {"var_attr": 0.3} if name == "MULS" else {}
        if dtype not in dtypes or (dtype, product) == (BF16, "910"):
            with pytest.raises(RefusedError) as refusal:
                run(product, name, *inputs, **settings)
            assert refusal.value.status == (6 if dtype in dtypes else 13)
            continue
        expected = reference(*inputs)
        expected = expected.to(I8) if expected.dtype == torch.bool else expected
        tolerance = None if name in ("COS", "SIN", "TANH") else 0
        assert_same(*run(product, name, *inputs, **settings), expected, tolerance)


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("pair", [(F16, F32), (BF16, F32), (I32, I64)])
def test_casts_are_exact(product, pair):
    for source, target in (pair, pair[::-1]):
        x = sample((7, 301), source, specials=True)
        assert_same(*run(product, "CAST", x, out_tensor_type=str(target)), x.to(target), 0)


def test_a_cast_with_no_type_given():
    for source, target in ((F16, F32), (F32, F16)):
        assert_same(*run("a2", "CAST", x := sample((4,), source)), x.to(target), 0)
    for source, status in ((BF16, 4), (I32, 13)):
        with pytest.raises(RefusedError, match=f"setup, status {status}"):
            run("a2", "CAST", sample((4,), source))


def test_the_published_examples():
    def values(name, *inputs, **settings):
        arrays = [np.array(v, dtype) for v, dtype in inputs]
        with npusim.Device("a2"):
            return npusim.call(f"ELEWISE_{name}", *arrays, **settings)

    x = [-100, -1.25, -0.25, 0.25, 0.75, 1.25, 100] + [0] * 25
    y = values("QUANT", (x, "f2"), input_scale=2, input_offset=1)
    assert y[:7].tolist() == [-128, -2, 0, 2, 2, 4, 127]
    channels = ([1, 3, 5, 300], "f2"), ([2, 2, 0.5, 2], "f2"), ([0, 0, -3, 1], "i1")
    assert values("QUANT_PER_CHANNEL", *channels).tolist() == [0, 2, 7, 127]
    channels = ([-128, 0, 5], "i1"), ([0.5, 0.1, 2], "f2"), ([127, 1, -3], "i1")
    assert values("DEQUANT_PER_CHANNEL", *channels).tolist() == [-127.5, np.float16(-0.1), 16]
    y, scale = values("DYNAMIC_QUANT", ([[-127, -2.5, 0.5, 1.5, 2.5, 64], [0] * 6], "f2"))
    assert (y.tolist(), scale.tolist()) == ([[-127, -3, 1, 2, 3, 64], [0] * 6], [1, 0])


def test_quant(monkeypatch):
    x, scale = sample((101, 96), F16) * 40, torch.tensor(1.7, dtype=F16)
    settings = {"input_scale": 1.7, "input_offset": -3}
    assert_same(*run("a2", "QUANT", x, **settings), as_int8(x * scale - 3))
    monkeypatch.setenv("ASDOPS_QUANT_MIN_NEG_127", "1")
    assert_same(*run("a2", "QUANT", x, **settings), as_int8(x * scale - 3, -127))
    assert_same(*run("950", "QUANT", x, **settings), as_int8(x.float() * scale.float() - 3))


@pytest.mark.parametrize("source", [F16, BF16])
@pytest.mark.parametrize("target", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_the_950_quantises_to_8_bit_floats(source, target):
    x, peak = sample((9, 33), source) * 90, torch.finfo(target).max
    device, y = run("950", "QUANT", x, input_scale=2, input_offset=1, out_tensor_type=str(target))
    expected = (x.float() * 2 + 1).clamp(-peak, peak).to(target)
    assert device.read(y).astype("f4").tolist() == expected.float().tolist()
    device, (y, scale) = run("950", "DYNAMIC_QUANT", x, out_tensor_type=str(target))
    assert_same(device, scale, x.float().abs().amax(-1) / peak)
    expected = (x.float() / to_torch(device.read(scale))[:, None]).clamp(-peak, peak).to(target)
    assert device.read(y).astype("f4").tolist() == expected.float().tolist()
    with pytest.raises(InputError, match="does not model"):
        run("950", "QUANT", x, out_tensor_type="ACL_HIFLOAT8")


CHANNELS = [((101, 3, 32), (3, 32)), ((3, 50016), (50016,)), ((5, 9024), (1,)), ((64,), (64,))]


@pytest.mark.parametrize(("shape", "channels"), CHANNELS)
@pytest.mark.parametrize(
    ("product", "dtype"), [("a2", F16), ("a2", BF16), ("950", F16), ("950", BF16), ("910", F16)]
)
def test_quant_per_channel(product, dtype, shape, channels):
    x, scale = sample(shape, dtype) * 30, sample(channels, dtype, 1).abs() + 0.1
    offset = sample(channels, I8, 2) // 2
    if product == "950" or (channels, dtype) == ((1,), F16):
        quotient = x.float() * scale.reciprocal().float()
    elif channels == (1,):
        quotient = x.float() * scale.float().reciprocal()
    else:
        quotient = x.float() / scale.float()
    name = "QUANT_PER_CHANNEL"
    assert_same(*run(product, name, x, scale, offset), as_int8(quotient.half() + offset))
    assert_same(*run(product, name, x, scale, torch.empty(0)), as_int8(quotient.half()))


@pytest.mark.parametrize(("shape", "channels"), CHANNELS)
@pytest.mark.parametrize("tiling", [{}, {"tile_elements": 1000, "buffers": 1, "cores": 2}])
def test_dequant_per_channel(shape, channels, tiling):
    x, scale, offset = sample(shape, I8), sample(channels, F16, 1), sample(channels, I8, 2)
    name, tiling = "DEQUANT_PER_CHANNEL", npusim.Tiling(**tiling)
    expected = (x.half() - offset.half()) * scale
    assert_same(*run("a2", name, x, scale, offset, tiling=tiling), expected, 0)
    assert_same(*run("a2", name, x, scale, tiling=tiling), x.half() * scale, 0)


@pytest.mark.parametrize(
    ("product", "dtype", "shape"),
    [
        *[(p, d, (7, 19, 130)) for p in ("a2", "950") for d in (F16, BF16)],
        *[("a2", F16, (3, 26624)), ("a2", BF16, (3, 7552)), ("a2", BF16, (60000, 2))],
        *[("950", BF16, (2, 200000)), ("910", F16, (5, 4096))],
    ],
)
def test_dynamic_quant(product, dtype, shape):
    x = sample(shape, dtype) + 9
    largest = x.float().abs().amax(-1, keepdim=True)
    device, (y, scale) = run(product, "DYNAMIC_QUANT", x)
    assert_same(device, scale, largest[..., 0] / 127, 1e-6)
    ideal = as_int8(x.float() / (largest / 127))
    assert (to_torch(device.read(y)).int() - ideal).abs().max() <= 1
    if product != "950":
        factor = torch.tensor(127.0) / largest
        stretched = (x.float() * (factor.half() if dtype == F16 else factor)).half().double()
        assert_same(device, y, as_int8((stretched.abs() + 0.5).floor() * stretched.sign()))


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_asymmetric_dynamic_quant_is_computed_with_a_warning(dtype):
    x = sample((4, 5, 100), dtype) + 1
    with pytest.warns(NpusimWarning, match="refuses asymmetric"):
        device, (y, scale, offset) = run("a2", "DYNAMIC_QUANT", x, asymmetric=True)
    low, high = x.float().aminmax(dim=-1)
    step = (high - low) / 255
    shift = -(high + low) / (2 * step)
    assert_same(device, scale, step)
    assert_same(device, offset, shift)
    ideal = as_int8(x.float() / step[..., None] + shift[..., None])
    assert (to_torch(device.read(y)).int() - ideal).abs().max() <= 1


def test_routes_on_950():
    x, channel = ((8, 64), "f16"), ((64,), "f16")
    device = planned("950", "QUANT_PER_CHANNEL", x, channel, ((64,), "i8"))
    assert kernel_names(device) == ["Reciprocal", "Cast", "AscendQuantV3"]
    assert kernel_names(planned("950", "REALDIV", x, x)) == ["RealDiv"]
    with pytest.warns(NpusimWarning, match="ELEWISE_NEG has no known route on 950"):
        planned("950", "NEG", x)


@pytest.mark.parametrize(
    ("name", "layouts", "cores", "tiles"),
    [
        # 100 rows a core, in tiles of 49,152 / 4,096 = 12 rows.
        ("QUANT", [((4800, 4096), "f16")], 48, 48 * 9),
        ("QUANT", [((5, 32), "f16")], 5, 5),
        # A row of 81,920 B takes two cores, and 80% of the buffer holds 13,056 of its elements.
        ("QUANT_PER_CHANNEL", [((3, 40960), "f16"), ((40960,), "f16"), ((40960,), "i8")], 6, 12),
        # 80 rows a core, and (196,608 - 10,240 - 8,192) // 20,480 = 8 in a tile.
        ("DYNAMIC_QUANT", [((3840, 4096), "f16")], 48, 480),
    ],
)
def test_the_published_tilings_of_a2(name, layouts, cores, tiles):
    (kernel,) = planned("a2", name, *layouts).trace.calls[0].kernels
    assert (kernel.block_dim, kernel.tiles) == (cores, tiles)


def test_skipping_agrees_with_the_whole_per_channel_run():
    times_us = []
    for shortcuts in (True, False):
        device = npusim.Device("a2", timing_only=True, shortcuts=shortcuts)
        x, scale = device.empty((4000, 8192), "f16"), device.empty((8192,), "f16")
        device.call("ELEWISE_QUANT_PER_CHANNEL", x, scale)
        times_us.append(device.trace.total_us)
    assert times_us[0] == pytest.approx(times_us[1], rel=0.03)


@pytest.mark.parametrize(
    ("product", "name", "layouts", "refusal"),
    [
        ("910", "QUANT", [((), "i8")], "create, status 1"),
        ("950", "DEQUANT_PER_CHANNEL", [((4,), "i8"), ((4,), "f16")], "create, status 1"),
        ("a2", "NEG", [((1,) * 9, "f16")], "dimNum 9 is invalid"),
        ("a2", "ADD", [((), "bool"), ((0,), "f16")], "infer_shape, status 8"),
        ("a2", "ADD", [((0,), "bool"), ((), "f16")], "infer_shape, status 9"),
        ("910", "ADD", [((2,), "bf16"), ((3,), "bf16")], "infer_shape, status 6"),
        ("a2", "QUANT", [((1, 49184), "f16")], "at most 49152 .setup, status 1"),
        ("950", "QUANT", [((1, 32), "bf16")], "setup, status 13"),
        ("a2", "QUANT_PER_CHANNEL", [((2, 4), "f16"), ((1, 4), "f16")], "setup, status 4"),
        ("910", "QUANT_PER_CHANNEL", [((8, 4), "f16"), ((4,), "f16")], "setup, status 1"),
        ("950", "DYNAMIC_QUANT", [((1, 4097), "f16")], "infer_shape, status 8"),
    ],
)
def test_the_first_failing_check_wins(product, name, layouts, refusal):
    with pytest.raises(RefusedError, match=refusal):
        planned(product, name, *layouts)


def test_views_and_numpy_dtypes(tmp_path):
    x = np.arange(24, dtype=np.float32).reshape(4, 6).T[::2]
    with npusim.Device("a2") as device:
        y = npusim.call("ELEWISE_CAST", x, out_tensor_type=ml_dtypes.bfloat16)
    device.trace.save(tmp_path / "t")
    assert (
        str(npusim.load_trace(tmp_path / "t").calls[0].arguments["out_tensor_type"]) == "bfloat16"
    )
    assert (y.dtype, y.astype("f4").tolist()) == (ml_dtypes.bfloat16, x.tolist())


def test_in_a_workload_file(tmp_path, capsys):
    (tmp_path / "w.yaml").write_text(
        "tensors:\n"
        "  x: {values: [[1, -63.5]], dtype: float16}\n"
        "  wide: {shape: [1, 2], dtype: float32}\n"
        "ops:\n"
        "  - {op: ELEWISE_MULS, inputs: [x], var_attr: 2, outputs: [y]}\n"
        "  - {op: ELEWISE_DYNAMIC_QUANT, inputs: [y], asymmetric: false, outputs: [q, s]}\n"
        "  - {op: ELEWISE_CAST, inputs: [y], out_tensor_type: ACL_FLOAT, outputs: [wide]}\n"
    )
    files = ["--save-outputs", str(tmp_path), "--trace", str(tmp_path / "t")]
    assert main(["run", str(tmp_path / "w.yaml"), "--json", *files]) == 0
    assert [op["basis"] for op in json.loads(capsys.readouterr().out)["ops"]] == ["modelled"] * 3
    saved = [np.load(tmp_path / f"{name}.npy").tolist() for name in ("q", "s", "wide")]
    assert saved == [[[2, -127]], [1], [[2, -127]]]
