import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from npusim import Device, load_trace
from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.tensor import Space, Tensor
from npusim.calibration.microbenchmarks import run_add
from npusim.program import Copy, Program, group_blocks


def two_adds():
    device = Device("a2", overrides=["l2.size=1MiB"])
    run_add(device, elements=4096, cores=2, tile_elements=512)
    run_add(device, elements=1000, cores=1, tile_elements=512, buffers=2)
    return device.trace


@pytest.fixture(scope="module")
def trace():
    return two_adds()


@pytest.fixture
def stored(trace, tmp_path):
    trace.save(tmp_path / "run.trace")
    return tmp_path / "run.trace"


def test_calls_start_as_the_host_queues_them_and_count_their_bytes(trace):
    ops = trace.ops
    assert list(ops["start_us"]) == [6.7, 13.4]
    assert list(ops["read_bytes"]) == [4 * 4096, 4 * 1000]
    assert list(ops["written_bytes"]) == [2 * 4096, 2 * 1000]
    assert list(ops["block_dim"]) == [2, 1]
    assert list(ops["cycles"]) == list((ops["duration_us"] * 1800).round())
    assert list(trace.kernels["tiles"]) == [8, 2]


def test_instructions_lie_within_their_kernel_and_take_turns_on_a_pipe(trace):
    rows = trace.instructions
    assert rows["pipe"].value_counts().to_dict() == {"MTE2": 20, "V": 10, "MTE3": 10, "S": 3}
    kernels = trace.kernels.loc[rows["kernel"]].reset_index()
    assert (rows["start_us"] >= kernels["start_us"] + kernels["launch_us"] - 1e-9).all()
    assert (rows["end_us"] <= kernels["start_us"] + kernels["duration_us"]).all()
    for _, track in rows.groupby(["core", "pipe"], observed=True):
        assert (track["start_us"].values[1:] >= track["end_us"].values[:-1] - 1e-9).all()


def test_an_instruction_names_what_it_waited_for(trace):
    rows = trace.instructions
    stores = rows[rows["pipe"] == "MTE3"]
    causes = rows.loc[stores["after"]]
    assert set(stores["waited_for"]) == set(causes["pipe"]) == {"V"}
    np.testing.assert_allclose(stores["start_us"], causes["end_us"])


def test_busy_shares_add_up_from_the_instructions(trace):
    rows = trace.instructions.query("call == 0 and pipe == 'V'")
    busy_us = (rows["end_us"] - rows["start_us"]).sum() / 2
    assert trace.ops["V_busy"][0] == pytest.approx(busy_us / trace.ops["duration_us"][0])


def test_an_empty_trace_has_the_same_columns(trace, tmp_path):
    Device().trace.save(tmp_path / "empty")
    empty = load_trace(tmp_path / "empty")
    for level in ("ops", "kernels", "instructions"):
        assert getattr(empty, level).empty
        assert list(getattr(empty, level)) == list(getattr(trace, level))


def test_a_stored_trace_comes_back_whole(trace, stored):
    loaded = load_trace(stored)
    assert loaded.product == trace.product
    assert loaded.summary() == json.loads(json.dumps(trace.summary()))
    for level in ("ops", "kernels", "instructions"):
        pd.testing.assert_frame_equal(getattr(loaded, level), getattr(trace, level))


def test_hazards_are_stored(tmp_path):
    device = Device()
    x = device.empty([8], "int8")
    tile = Tensor.at(0, x.dtype, (8,), space=Space.UB)
    program = [Copy(tile, x, source="k.py:1"), Copy(x, tile, source="k.py:2")]
    device.launch(Program("k", "vector", group_blocks([0], lambda _: program), [x], [x]))
    device.trace.save(tmp_path / "t")
    assert load_trace(tmp_path / "t").hazards == device.trace.hazards
    assert device.trace.hazards[0]["sources"] == ["k.py:1", "k.py:2"]


def test_equal_runs_give_equal_files(stored, tmp_path):
    two_adds().save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == stored.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"op,duration\n",
        lambda data: data[: len(data) // 2],
        lambda data: data[:200] + bytes(50) + data[250:],
    ],
    ids=["empty", "text", "cut short", "overwritten"],
)
def test_a_damaged_file_is_bad_input(stored, damage):
    stored.write_bytes(damage(stored.read_bytes()))
    with pytest.raises(InputError, match=r"run\.trace: not an npusim trace"):
        load_trace(stored)


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda document: document.update(version=3), "upgrade npusim"),
        (lambda document: document.pop("calls"), "damaged"),
        (lambda document: document["runs"][0].update(tracks=[]), "damaged"),
        (lambda document: document["runs"][1].update(instructions=999), "damaged"),
        (lambda document: document["calls"][0].update(kernels=[7]), "damaged"),
        (lambda document: document["runs"][0].update(duration_us="long"), "damaged"),
    ],
)
def test_an_edited_document_is_bad_input(stored, edit, complaint):
    with zipfile.ZipFile(stored) as archive:
        document, table = json.loads(archive.read("trace.json")), archive.read("instructions.npy")
    edit(document)
    with zipfile.ZipFile(stored, "w") as archive:
        archive.writestr("trace.json", json.dumps(document))
        archive.writestr("instructions.npy", table)
    with pytest.raises(InputError, match=complaint):
        load_trace(stored)


def test_a_missing_or_oversized_trace_is_bad_input(stored, monkeypatch):
    with pytest.raises(InputError, match="cannot read it"):
        load_trace(stored.with_name("absent"))
    monkeypatch.setattr(limits, "MAX_TRACE_BYTES", 1024)
    with pytest.raises(InputError, match="limit of 1 KiB"):
        load_trace(stored)
