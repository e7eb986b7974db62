"""What holds for all the `npu_*` functions."""

import csv
import re
from collections import Counter
from functools import reduce
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import npusim
from npusim import Device
from npusim.analysis.replay import replay
from npusim.frontends.pytorch import torch_npu

ROOT = Path(__file__).parents[4]
USAGE = ROOT.parent / "shared/reference/torch-npu-usage.csv"
NAMES = [name for name in dir(torch_npu) if re.match("_?npu_", name)]


@pytest.mark.skipif(not USAGE.exists(), reason="the counts of uses are in ../shared")
@pytest.mark.parametrize(("pattern", "share"), [("", 0.9), (r"\._?npu_\w+$", 0.85)])
def test_most_uses_are_covered(pattern, share):
    uses, modules = Counter(), SimpleNamespace(torch=torch, torch_npu=torch_npu)
    for row in csv.DictReader(USAGE.read_text().splitlines()):
        if re.search(pattern, row["name"]):
            found = reduce(
                lambda at, part: getattr(at, part, None), row["name"].split("."), modules
            )
            uses[found is not None] += int(row["total"])
    print(f"{uses[True]} of {uses.total()} uses")
    assert uses[True] >= share * uses.total()


def test_each_is_tested_documented_and_under_torch_ops():
    tests = "".join(path.read_text() for path in (ROOT / "tests/frontends").rglob("*.py"))
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for name in NAMES:
        assert re.search(rf'[."]{name}\b', tests), name
        assert f"`{name}`" in docs, name
        assert getattr(torch.ops.npu, name).default is getattr(torch_npu, name)


def test_adamw_steps_as_pytorch_does(a2):
    weight = torch.nn.Parameter(torch.randn(40))
    states = weight.detach().clone(), torch.zeros(40), torch.zeros(40)
    optimizer = torch.optim.AdamW([weight], 0.1, (0.8, 0.9), 0.05, 0.3)
    for step in range(3):
        weight.grad = torch.randn(40)
        optimizer.step()
        settings = 0.8**step, 0.9**step, 0.1, 0.3, 0.8, 0.9, 0.05
        a2.npu_apply_adam_w(*settings, weight.grad, None, False, False, out=states)
    torch.testing.assert_close(states[0], weight.detach())


def test_refusals_name_the_cause(a2):
    x = torch.ones(4, 64).half()
    with pytest.raises(RuntimeError, match=r"dst_type is float4_e2m1, which \w+ lacks"):
        a2.npu_dynamic_mx_quant(x)
    with pytest.raises(RuntimeError, match="row_block_size is 128; use 1"):
        a2.npu_dynamic_block_quant(x, row_block_size=128)
    with pytest.raises(NotImplementedError, match="does not model quant_scale2 of npu_fused_infer"):
        a2.npu_fused_infer_attention_score(x[None], x[None], x[None], quant_scale2=x)
    with pytest.raises(TypeError, match="unexpected keyword argument 'axes'"):
        a2.npu_dynamic_quant(x, axes=None)
    with pytest.raises(RuntimeError, match="group_list must give 2 groups, in order, of at most 4"):
        a2.npu_grouped_matmul([x], [x.view(2, 64, 2)], group_list=[3, 5], group_type=0)
    with Device(), pytest.raises(RuntimeError, match="aclnnClippedSwiglu has no gradient"):
        torch_npu.npu_clipped_swiglu(x.npu().requires_grad_()).sum().backward()


def test_unknown_groups_are_equal_and_a_stored_trace_replays(tmp_path):
    with Device(timing_only=True) as device, torch.device("npu"):
        x, w = torch.empty(512, 256).half(), torch.empty(4, 256, 256).half()
        times = []
        for sizes in (torch.empty(4).long(), torch.full((4,), 128), torch.tensor([16, 0, 0, 0])):
            device.evict_all()
            torch_npu.npu_grouped_matmul(
                [x], [w], group_list=sizes, group_list_type=1, split_item=3, group_type=0
            )
            times.append(device.last_call.duration_us)
            assert any("not known" in note for note in device.last_call.notes) == (len(times) == 1)
    assert times[0] == pytest.approx(times[1]) and times[2] < times[1]
    device.trace.save(tmp_path / "run.trace")
    again = replay(npusim.load_trace(tmp_path / "run.trace").calls, device.product)
    assert [call.op for call in again.calls] == [call.op for call in device.trace.calls]


def test_a_repeated_call_has_its_own_operands_and_results():
    with Device():
        rows = [torch.tensor([[1.0, top]]).npu() for top in (2, 0, 3)]
        results = [torch_npu.npu_top_k_top_p(x, None, torch.ones(1).int().npu()) for x in rows]
    assert [y.tolist() for y in results] == [[[-np.inf, 2]], [[1, -np.inf]], [[-np.inf, 3]]]


def test_numpy_gets_the_values_too():
    x = np.array([[1, 4, 2, 3]], np.float32)
    with Device():
        got = npusim.call("aclnnApplyTopKTopP", x, k=np.array([2], np.int32))
    assert got.tolist() == [[-np.inf, 4, -np.inf, 3]]
