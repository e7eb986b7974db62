import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from npusim import load_trace
from npusim.cli import main

DDP_STEP = """
import pytest, torch, torch.distributed as dist, npusim
dist.init_process_group("hccl")
dist.barrier(dist.new_group(backend="gloo"))
layers = (torch.nn.Linear(2048, 2048, device="npu") for _ in range(4))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers), bucket_cap_mb=16)
for step in "abc":
    with npusim.region(step):
        model(torch.empty(4096, 2048, device="npu")).sum().backward()
        model.module[0].weight.grad.neg_()
dist.all_reduce(count := torch.tensor([3], device="npu"))
assert count.item() == 3 * 64
import torch_npu
group = dist.group.WORLD.get_hccl_comm_name(0), 64, 0, 256
x = torch.empty(16, 7168, device="npu").half()
ids = torch.randn(16, 256, device="npu").topk(8).indices.int()
tokens, _, assist, _, sent, *_ = torch_npu.npu_moe_distribute_dispatch_v2(x, ids, *group)
y = torch_npu.npu_moe_distribute_combine_v2(tokens, ids, assist, sent, ids.float(), *group)
assert tokens.shape == (64 * 16 * 4, 7168) and y.shape == x.shape
with pytest.raises(RuntimeError, match="--every-rank"):
    dist.send(count, 1)
"""
FAILING = """
import subprocess, torch, torch.distributed as dist
dist.init_process_group("hccl")
child = subprocess.Popen(["sleep", "600"])
dist.all_reduce(x := torch.tensor([dist.get_rank() + 5], device="npu"))
if dist.get_rank():
    raise KeyError(x.item())
child.wait()
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def execute(*arguments, status=0):
    """It returns only when every process that holds the output has ended."""
    command = [sys.executable, "-m", "npusim", "exec", "--summary=s.json", "--trace=t.trace"]
    result = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def test_two_and_four_ranks_give_the_values_of_one_process():
    ranks = 4
    result = execute(f"--devices={ranks}", "--strict", Path(__file__).with_name("ranks_script.py"))
    assert result.stdout.count("is right") == ranks
    summary = json.loads(Path("s.json").read_text())
    assert [each["rank"] for each in summary["ranks"]] == list(range(ranks))
    assert summary["ops"] == summary["ranks"][0]["ops"]
    early, late = (load_trace(name).calls[-1] for name in ("t.trace", f"t.rank{ranks - 1}.trace"))
    assert early.start_us == pytest.approx(late.start_us)
    assert early.peers_us > 1000 > late.peers_us


def test_one_process_shows_ddp_hiding_its_all_reduce():
    Path("step.py").write_text(DDP_STEP)
    assert "stands for all 64" in execute("--ranks=64", "--timing-only", "step.py").stderr
    ranks = json.loads(Path("s.json").read_text())["ranks"]
    assert [each.get("same_as") for each in ranks] == [None] + [0] * 63
    step = load_trace("t.trace").select(region="c")
    reductions = step.select(op="HcclAllReduce").calls
    last_matmul = step.select(op="aclnnMm").calls[-1]
    assert reductions[0].start_us < last_matmul.start_us < reductions[-1].start_us
    assert step.calls[-1].start_us >= reductions[-1].end_us
    assert step.elapsed_us < step.total_us
    assert not step.hazards
    routing = [call for call in load_trace("t.trace").calls if "MoeDistribute" in call.op]
    assert [call.kernels[0].bound for call in routing] == ["interconnect"] * 2


def test_a_rank_that_fails_ends_the_others_and_their_children():
    Path("failing.py").write_text(FAILING)
    errors = execute("--ranks=2", "failing.py", status=1).stderr
    assert "KeyError: 11" in errors
    assert "rank 1 failed" in errors
    assert not os.path.exists("s.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--ranks=65", "from 1 to 64"),
        ("--devices=0", "from 1 to 64"),
        ("--ranks=4 --devices=2", "give 4 or more"),
        ("--every-rank", "needs --ranks"),
    ],
)
def test_counts_are_checked(options, message, capsys):
    assert main(["exec", *options.split(), __file__]) == 2
    assert message in capsys.readouterr().err
