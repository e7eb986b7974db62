import ml_dtypes
import numpy as np
import pytest

from npusim import Device
from npusim.base import host
from npusim.base.errors import InputError, RefusedError
from npusim.frontends.workload import (
    check_host_memory,
    load_workload,
    run_workload,
    save_outputs,
)

COPY = "{op: aclnnAdds, inputs: [x], other: 0, outputs: [y]}"
X = "x: {values: [1.0, 2.0]}"


@pytest.fixture
def load(tmp_path):
    """A workload of one line per entry: the tensors from line 2, then `ops:`, then the ops."""

    def load(tensors, *ops):
        lines = ["tensors:", *(f"  {t}" for t in tensors.split("\n")), "ops:"]
        (tmp_path / "w.yaml").write_text("\n".join([*lines, *(f"  - {op}" for op in ops)]))
        return load_workload(tmp_path / "w.yaml")

    return load


@pytest.fixture
def run(load):
    def run(tensors, *ops):
        device = Device()
        written = run_workload(load(tensors, *ops), device)
        return {name: device.read(tensor) for name, tensor in written.items()}

    return run


def test_ops_feed_one_another(run):
    out = run(
        "k: {values: [[1, 2], [4, 8]], dtype: float32}\nunused: {shape: [2], dtype: int8}",
        "{op: aclnnPowTensorScalar, inputs: [k], exponent: 2, outputs: [k2]}",
        "{op: aclnnForeachAddcdivScalar, inputs: [[k], [k], [k2]], scalar: 0.5, outputs: [[y]]}",
        "{op: aclnnInplaceAdds, inputs: [k], other: 2.0, alpha: 1.5}",
        "{op: aclnnAdd, inputs: [k, k]}",
    )
    assert {name: values.tolist() for name, values in out.items()} == {
        "k2": [[1, 4], [16, 64]],
        "y": [[1.5, 2.25], [4.125, 8.0625]],
        "k": [[4, 5], [7, 11]],
        "op3_out0": [[8, 10], [14, 22]],
    }


def test_a_declared_output_keeps_its_dtype(run):
    out = run(f"{X}\ny: {{shape: [2], dtype: half}}", COPY)
    assert out["y"].dtype == np.float16 and out["y"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("scalar", "expected"),
    [("1+2j", 2 + 2j), ("'1 - 2j'", 2 - 2j), ("inf", np.inf), ("{value: 3, dtype: int8}", 4)],
)
def test_scalar_forms(run, scalar, expected):
    op = f"{{op: aclnnAdds, inputs: [x], other: {scalar}, outputs: [y]}}"
    assert run("x: {values: [1.0]}", op)["y"].tolist() == [expected]


def test_a_scalar_may_be_a_tensor(run):
    op = "{op: aclnnForeachAddcdivScalar, inputs: [[x], [x], [x]], scalar: s, outputs: [[y]]}"
    assert run(f"{X}\ns: {{values: [0.5]}}", op)["y"].tolist() == [1.5, 2.5]


def test_random_values_depend_only_on_the_name(run):
    x = "x: {shape: [100], dtype: float32}"
    alone = run(x, COPY)["y"]
    assert alone.min() >= 0.5 and alone.max() <= 2 and len(set(alone)) > 90
    assert np.array_equal(alone, run(f"a: {{shape: [9], dtype: float32}}\n{x}", COPY)["y"])
    assert not np.array_equal(alone, run(x.replace("x", "q"), COPY.replace("x", "q"))["y"])


def test_a_strided_view_holds_the_values_as_written(load):
    workload = load(
        "x: {values: [[1, 2], [3, 4]], dtype: float32, strides: [1, 5], offset: 3}",
        "{op: aclnnInplaceAdds, inputs: [x], other: 1}",
    )
    device = Device()
    x = run_workload(workload, device)["x"]
    assert (x.strides, x.address - x.origin) == ((1, 5), 12)
    assert device.read(x).tolist() == [[2, 3], [4, 5]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("stored", "dtype"), [("<f4", "fp32"), (">f2", "bf16"), (ml_dtypes.bfloat16, "bf16")]
)
def test_npy_layouts(run, tmp_path, order, stored, dtype):
    np.save(tmp_path / "x.npy", np.array([[1, 2, 3], [4, 5, 6]], stored, order=order))
    y = run(f"x: {{file: x.npy, dtype: {dtype}}}", COPY)["y"]
    assert y.astype(float).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_bad_npy_files(run, tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.array([{}], object))
    with pytest.raises(InputError, match="holds object values"):
        run("x: {file: x.npy}", COPY)
    np.save(path, np.full(9, 300))
    with pytest.raises(InputError, match="values that int8 cannot"):
        run("x: {file: x.npy, dtype: int8}", COPY)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        run("x: {file: x.npy}", COPY)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        ("{shap: [2], dtype: half}", "Did you mean 'shape'"),
        ("{shape: [2]}", "has no `dtype`"),
        ("{shape: [-2], dtype: half}", "whole numbers"),
        ("{shape: [2], dtype: flaot16}", "Did you mean 'float16'"),
        ("{values: [[1], [2, 3]]}", "differ in length"),
        ("{values: [300], dtype: int8}", "does not fit int8"),
        ("{values: [1.5], dtype: int32}", "does not fit int32"),
        ("{values: [1, 2], shape: [3]}", "correct `shape`"),
        ("{values: [1, 2], strides: [0]}", "overlap"),
        ("{file: absent.npy}", "relative to the workload"),
        ("{file: w.yaml}", "not a .npy file"),
        ("{shape: [1e12], dtype: half}", "out of memory"),
    ],
)
def test_a_bad_tensor_gives_its_line(run, tensor, message):
    with pytest.raises(InputError, match=rf"w\.yaml:2: tensor 'x': .*{message}"):
        run(f"x: {tensor}", COPY)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("{op: aclnnAddz, inputs: [x]}", "Did you mean"),
        ("{op: aclnnAdd, inputs: [x, xx]}", "no tensor is named 'xx'"),
        ("{op: aclnnAdd, inputs: [x], other: 2}", "takes a tensor's name"),
        ("{op: aclnnAdds, inputs: [x], other: x}", "takes a number"),
        ("{op: aclnnAdds, inputs: [x]}", "missing .* 'other'"),
        ("{op: aclnnAdds, inputs: [x], other: 1, alfa: 2}", "Did you mean 'alpha'"),
        ("{op: aclnnAdds, inputs: [x], other: 1, cores: 0}", "above zero"),
        ("{op: aclnnAdds, inputs: [x], other: 1, outputs: [a, b]}", "writes 1"),
        ("{op: aclnnForeachAddcdivScalar, inputs: [x, x, x], scalar: 1}", "takes a list"),
    ],
)
def test_a_bad_op_gives_its_line(run, op, message):
    with pytest.raises(InputError, match=rf"w\.yaml:4: .*{message}"):
        run(X, op)


def test_a_refusal_keeps_the_vendors_status(run):
    with pytest.raises(RefusedError, match=r"w\.yaml:5: .*status 161002"):
        run(f"{X}\nz: {{values: [1.0, 2.0, 3.0]}}", "{op: aclnnAdd, inputs: [x, z]}")


def test_tiling_and_a_warm_cache_reach_the_device(load):
    workload = load("x: {shape: [1048576], dtype: half}", COPY.replace("}", ", cores: 2}"))
    cold, warm = Device(timing_only=True), Device(timing_only=True)
    run_workload(workload, cold)
    run_workload(workload, warm, warm=True)
    first, second = (device.trace.summary()["ops"][0] for device in (cold, warm))
    assert first["block_dim"] == 2
    assert (first["hbm_read_bytes"], second["hbm_read_bytes"]) == (2 << 20, 0)


def test_a_name_used_again_frees_its_tensor(load):
    again = "{op: aclnnAdds, inputs: [y], other: 1, outputs: [y]}"
    device = Device(timing_only=True)
    run_workload(load("x: {shape: [1024], dtype: float32}", COPY, *[again] * 5), device)
    assert device.memory.allocated_bytes == 2 * 4096


def test_saved_outputs_stay_in_their_folder(load, tmp_path):
    device = Device()
    workload = load("x: {values: [1.5], dtype: bf16}", COPY.replace("[y]", "[../y]"))
    save_outputs(device, run_workload(workload, device), tmp_path / "out")
    (path,) = tmp_path.rglob("*.npy")
    assert path == tmp_path / "out" / "..%2Fy.npy"
    assert np.load(path).dtype == np.float32 and np.load(path).tolist() == [1.5]


def test_a_run_too_large_for_the_host_is_refused(load, monkeypatch):
    monkeypatch.setattr(host, "_available_bytes", lambda: 1 << 30)
    with pytest.raises(InputError, match="--timing-only"):
        check_host_memory(load("x: {shape: [1e9], dtype: half}", COPY), Device().product)


def test_pasted_spaces_and_quoted_numbers(run):
    op = "{op:\u00a0aclnnAdds,\u00a0inputs: [x], other: '2', cores: '1', outputs: [y]}"
    assert run("x:\u00a0{values: ['1.5'], shape: ['1']}", op)["y"].tolist() == [3.5]


@pytest.mark.parametrize(("text", "fix"), [("```yaml\n", "Markdown"), ("a:\n\tb: 1", "not tabs")])
def test_a_syntax_error_names_its_cause(tmp_path, text, fix):
    (tmp_path / "w.yaml").write_text(text)
    with pytest.raises(InputError, match=fix):
        load_workload(tmp_path / "w.yaml")
