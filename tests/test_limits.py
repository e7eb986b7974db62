import gzip
import io
import re
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from npusim import Device, load_trace
from npusim.base import host, limits
from npusim.base.errors import InputError
from npusim.base.files import read_text
from npusim.base.units import format_bytes
from npusim.base.yamlfile import read_yaml
from npusim.frontends.profile import read_profile
from npusim.frontends.workload import check_host_memory, load_workload
from npusim.frontends.workload.npy import read_header
from npusim.planning.models.configs import load_model
from npusim.product import load_product

ROOT = Path(__file__).parents[1]
PROFILE = 'Type,Input Shapes,Input Data Types\nAbs,"4",FLOAT\n'


def peak_bytes_to_refuse(complaint, read, *arguments):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=complaint):
            read(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_manual_lists_every_limit():
    rows = re.findall(r"\| ([^|]+) \| `(MAX_\w+)` \|", (ROOT / "docs/files.md").read_text())
    assert {name: shown for shown, name in rows} == {
        name: format_bytes(value) if name.endswith("_BYTES") else f"{value:,}"
        for name, value in vars(limits).items()
        if name.startswith("MAX_")
    }


def test_a_large_file_is_refused_unread(tmp_path):
    with open(tmp_path / "f", "wb") as file:
        file.truncate(17 << 20)
    assert peak_bytes_to_refuse("limit of 16 MiB", read_yaml, tmp_path / "f") < 1 << 20


def test_a_gzip_bomb_is_measured_but_not_kept(tmp_path):
    (tmp_path / "f").write_bytes(gzip.compress(bytes(1 << 20)) * 64)
    assert peak_bytes_to_refuse("limit of 32 MiB", read_text, tmp_path / "f", 32 << 20) < 8 << 20


def test_a_small_file_does_not_reserve_its_limit(tmp_path):
    (tmp_path / "f").write_text("a,b\n")
    assert peak_bytes_to_refuse("no header", read_profile, tmp_path / "f") < 64 << 20


def test_a_file_too_large_for_the_host_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_available_bytes", lambda: 1 << 20)
    with open(tmp_path / "f", "wb") as file:
        file.truncate(16 << 20)
    with pytest.raises(InputError, match="this machine has 1 MiB free"):
        read_profile(tmp_path / "f")


@pytest.mark.parametrize(
    ("limit", "complaint"),
    [("MAX_CSV_LINES", "limit of 40 lines"), ("MAX_CSV_LINE_BYTES", ":53: a line past the limit")],
)
def test_lines_of_a_csv_are_bounded(tmp_path, monkeypatch, limit, complaint):
    monkeypatch.setattr(limits, limit, 40)
    (tmp_path / "f").write_text(PROFILE + "\n" * 50 + "," * 50)
    with pytest.raises(InputError, match=complaint):
        read_profile(tmp_path / "f")


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_yaml, "[" * 100_000),
        (read_yaml, f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}"),
        (load_model, '{"a":' * 100_000),
        (load_model, '{"a":' * 70 + "1" + "}" * 70),
    ],
    ids=["yaml", "yaml through an alias", "json past the parser", "json"],
)
def test_nesting_is_bounded(tmp_path, read, text):
    (tmp_path / "f").write_text(text)
    with pytest.raises(InputError, match="nested deeper than the limit of 64"):
        read(tmp_path / "f")


def test_an_alias_bomb_is_not_expanded(tmp_path):
    lines = (f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
    (tmp_path / "f").write_text("a0: &a0 1\n" + "".join(lines))
    assert peak_bytes_to_refuse("2,000,000 values", read_yaml, tmp_path / "f") < 4 << 20


def test_a_chain_of_extends_is_bounded(tmp_path):
    for n in range(20):
        (tmp_path / f"{n}.yaml").write_text(f"extends: {n + 1}.yaml")
    with pytest.raises(InputError, match="more than 16 files"):
        load_product(tmp_path / "0.yaml")


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("vector.cores=1000000000", "65536"),
        ("vector.unified_buffer=1TiB", "vector.unified_buffer: past the limit of 64 MiB"),
        ("cube.l0c=1GiB", "cube.l0c: past the limit of 64 MiB"),
        ("clock=1e-300Hz", "far from any real frequency"),
        ("vector.startup_cycles=1e308", "far from any real value"),
    ],
)
def test_an_absurd_product_is_refused(override, complaint):
    with pytest.raises(InputError, match=complaint):
        load_product("910b2", [override])


def test_too_many_instructions_are_refused_before_the_run(tmp_path):
    (tmp_path / "f").write_text(
        "tensors: {x: {shape: [1e8], dtype: half}}\n"
        "ops: [{op: aclnnInplaceAdd, inputs: [x, x], tile_elements: 16}]"
    )
    with pytest.raises(InputError, match=r"f:2: a full run .* limit of 20,000,000"):
        check_host_memory(load_workload(tmp_path / "f"), load_product("910b2", ["l2.size=1MiB"]))


def test_what_a_npy_header_claims_is_not_allocated(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (1 << 42,)}
    np.lib.format.write_array_header_1_0(header, claim)
    endless_header = b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"
    for data, complaint in ((header.getvalue(), "cut short"), (endless_header, "not a .npy")):
        (tmp_path / "f").write_bytes(data)
        assert peak_bytes_to_refuse(complaint, read_header, tmp_path / "f", None) < 1 << 20


def test_a_trace_that_understates_its_size_is_not_expanded(tmp_path):
    with zipfile.ZipFile(tmp_path / "f", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("trace.json", b" " * (16 << 20))
        archive.getinfo("trace.json").file_size = 100
    assert peak_bytes_to_refuse("damaged", load_trace, tmp_path / "f") < 4 << 20


def test_the_json_of_a_trace_has_its_own_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRACE_JSON_BYTES", 1024)
    with pytest.raises(InputError, match="limit of 1 KiB"):
        load_trace(ROOT / "traces/matmul-v1.trace")


def test_help_and_products_import_no_heavy_library():
    script = (
        "import sys; from npusim.cli.entry import main\n"
        "for argv in (['--help'], ['products'], ['products', 'a2']): assert main(argv) == 0\n"
        "assert not {'pandas', 'matplotlib', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_tensor_too_large_for_the_host_points_to_timing_only():
    device = Device("a2", overrides=["hbm.size=64TiB"])
    with pytest.raises(InputError, match="timing-only"):
        device.call("aclnnInplaceAdds", device.empty([1 << 43], "float32"), 1.0)
