import csv
import json
import os

import pytest
import torch
from torch.profiler import record_function

import npusim
from npusim.base.errors import InputError, NpusimWarning
from npusim.frontends.pytorch.torch_npu import profiler as p
from npusim.frontends.pytorch.torch_npu.profiler import dynamic_profile

OUTPUT = "ASCEND_PROFILER_OUTPUT"


@pytest.fixture(autouse=True)
def chip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RANK", raising=False)
    with npusim.Device("a2", timing_only=True) as device:
        yield device


@pytest.fixture
def x(chip):
    return torch.empty(64, device="npu")


def profile(level="Level1", metrics=p.AiCMetrics.PipeUtilization, **options):
    config, handler = p._ExperimentalConfig(level, metrics), p.tensorboard_trace_handler("prof")
    return p.profile(experimental_config=config, on_trace_ready=handler, **options)


def tables(tmp_path):
    paths = sorted(tmp_path.rglob(f"*_ascend_pt/{OUTPUT}/kernel_details.csv"))
    return [list(csv.DictReader(path.read_text().splitlines())) for path in paths]


def regions(chip):
    return [call.region for call in chip.trace.calls]


def test_a_schedule_gives_a_folder_for_each_cycle(tmp_path, chip, x):
    with profile(schedule=p.schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1)) as prof:
        for _ in range(11):
            x.abs()
            prof.step()
    x.abs()
    steps = [[row["Step Id"] for row in rows] for rows in tables(tmp_path)]
    assert steps == [["3", "4"], ["7", "8"]]
    assert regions(chip) == [*(f"ProfilerStep#{n}" for n in range(11)), ""]


@pytest.mark.parametrize(
    ("level", "metrics", "columns", "kind"),
    [
        (p.ProfilerLevel.Level0, p.AiCMetrics.PipeUtilization, 8, "N/A"),
        (p.ProfilerLevel.Level1, p.AiCMetrics.AiCoreNone, 21, "Abs"),
        (p.ProfilerLevel.Level2, p.AiCMetrics.PipeUtilization, 46, "Abs"),
    ],
)
def test_the_level_decides_the_columns(tmp_path, x, level, metrics, columns, kind):
    x.neg()
    with profile(level, metrics):
        x.abs()
    ((row,),) = tables(tmp_path)
    assert (len(row), row["Type"]) == (columns, kind)


@pytest.mark.parametrize("side", p.ProfilerActivity)
def test_activities_decide_the_processes(tmp_path, x, side):
    with p.profile(activities=[side]) as prof:
        x.abs()
    prof.export_chrome_trace("t.json")
    events = json.loads((tmp_path / "t.json").read_text())
    names = {event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert names == ({"Python"} if side.name == "CPU" else {"Ascend Hardware", "Overlap Analysis"})
    assert os.listdir() == ["t.json"]


def test_a_folder_carries_its_rank(tmp_path, monkeypatch, x):
    monkeypatch.setenv("RANK", "3")
    with profile() as prof:
        prof.add_metadata_json("layout", '{"tp": 4}')
        x.abs()
    (folder,) = tmp_path.glob("prof/*_rank3_*_ascend_pt")
    assert json.loads((folder / "profiler_info_3.json").read_text())["rank_id"] == 3
    assert json.loads((folder / "profiler_metadata.json").read_text()) == {"layout": {"tp": 4}}
    p.profiler.analyse("prof")
    with pytest.raises(InputError, match="holds no"):
        p.profiler.analyse("elsewhere")


def test_what_cannot_be_recorded_is_said():
    with pytest.warns(NpusimWarning, match="no counters for"):
        p._ExperimentalConfig(p.ProfilerLevel.Level1, p.AiCMetrics.MemoryL0)
    with pytest.warns(NpusimWarning, match="active is 0"):
        assert p.schedule(0, 0)(0) is p.ProfilerAction.RECORD_AND_SAVE
    with pytest.warns(NpusimWarning, match="no recording has ended"):
        p.profile().export_chrome_trace("t.json")


def test_record_function_labels_calls_with_no_profiler(chip, x):
    weight = x.requires_grad_()
    with npusim.region("train"), record_function("a/b"):
        weight.sum().backward()
    with pytest.raises(KeyError), record_function("fails"):
        raise KeyError
    torch.optim.SGD([weight], lr=0.1).step()
    assert set(regions(chip)) == {"train/a/b", "Optimizer.step#SGD.step"}


def test_a_step_may_end_inside_a_range(chip, x):
    with p.profile(schedule=p.schedule(wait=0, active=5)) as prof:
        for _ in range(2):
            with record_function("loop"):
                x.abs()
                prof.step()
    x.abs()
    assert regions(chip) == ["ProfilerStep#0/loop", "ProfilerStep#1/loop", ""]


def test_mstx_ranges_may_cross(chip, x):
    mstx = torch.npu.mstx
    first = mstx.range_start("first")
    assert mstx.range_push("second") == 0
    mstx.mstx_range("third")(x.abs)()
    mstx.range_end(first)
    x.abs()
    assert (mstx.range_pop(), mstx.range_pop()) == (0, -1)
    x.abs()
    assert regions(chip) == ["first/second/third", "second", ""]


def test_editing_the_file_starts_a_dynamic_profile(tmp_path, monkeypatch, x):
    monkeypatch.setattr(dynamic_profile, "_job", dynamic_profile._Job())
    dynamic_profile.init(".")
    path = tmp_path / "profiler_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"start_step": 2, "active": 2}))
    os.utime(path, (1, 1))
    for _ in range(6):
        x.abs()
        dynamic_profile.step()
    assert [[row["Step Id"] for row in rows] for rows in tables(tmp_path)] == [["2", "3"]]
    path.write_text('{"active": "many"}')
    with pytest.warns(NpusimWarning, match="profiler_config.json: active"):
        dynamic_profile.step()
