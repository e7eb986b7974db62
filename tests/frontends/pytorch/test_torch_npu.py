import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from npusim.frontends.pytorch import torch_npu

pytestmark = pytest.mark.usefixtures("device")


def test_norm_and_swiglu():
    x, gamma = torch.randn(3, 8), torch.randn(8)
    scale = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    output, reciprocal = torch_npu.npu_rms_norm(x.npu(), gamma.npu())
    assert_close((output.cpu(), reciprocal.cpu()), (x * scale * gamma, scale))
    assert_close(torch_npu.npu_swiglu(x.npu()).cpu(), x[:, :4] * x[:, :4].sigmoid() * x[:, 4:])


@pytest.mark.parametrize(
    ("layout", "arrange"),
    [
        ("BNSD", lambda t: t),
        ("BSND", lambda t: t.transpose(1, 2)),
        ("BSH", lambda t: t.transpose(1, 2).flatten(2)),
        ("SBH", lambda t: t.permute(2, 0, 1, 3).flatten(2)),
    ],
)
def test_fusion_attention(layout, arrange):
    q, k, v = torch.randn(3, 2, 4, 5, 8)
    hidden = torch.ones(5, 5).triu(1).bool()
    expected = (q @ k.mT / 2).masked_fill(hidden, -torch.inf).softmax(-1) @ v
    inputs = [arrange(t).npu() for t in (q, k, v)]
    got = torch_npu.npu_fusion_attention(*inputs, 4, layout, atten_mask=hidden.npu(), scale=0.5)
    assert_close(got[0].cpu(), arrange(expected))
    with pytest.raises(RuntimeError, match="does not model sparse_mode 7"):
        torch_npu.npu_fusion_attention(*inputs, 4, layout, sparse_mode=7)


def test_a_prefetcher_records_its_stream():
    with torch.npu.stream(torch.npu.Stream()):
        batch = torch.arange(3).npu(non_blocking=True)
    batch.record_stream(torch.npu.current_stream())
    with torch.npu.device_of(batch):
        assert (batch + 1).tolist() == [1, 2, 3]


def test_amp_is_imported_under_both_names():
    script = """
import npusim; npusim.install("a2")
from torch_npu.npu.amp import autocast
from torch.npu.amp import GradScaler
import torch, torch_npu.npu.amp
x = torch.ones(2, 2).npu()
with autocast():
    print((x @ x).dtype, GradScaler(init_scale=8).scale(x.sum()).item())
print(torch_npu.npu.amp is torch.npu.amp)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "torch.float16 32.0\nTrue\n", run.stderr


def test_a_cuda_script_is_transferred():
    script = """
import npusim; npusim.install("a2")
import torch, torch_npu, torch_npu.npu
from torch_npu.contrib import transfer_to_npu
place = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
layer = torch.nn.Linear(2, 2).to(place)
layer(torch.ones(2, device="cuda") + torch.ones(2).cuda()).sum().backward()
torch.optim.SGD(layer.cuda().parameters(), 0.1).step()
torch.cuda.synchronize(place)
print(layer.bias.grad, torch_npu.npu.device_count())
with torch.autocast("cuda"), torch.cuda.device("cuda:0"), torch.device("cuda"):
    y = layer(torch.randn(2, generator=torch.Generator("cuda")))
import io; file = io.BytesIO(); torch.save(torch.ones(1), file); file.seek(0)
print(y.dtype, y.is_cuda, torch.load(file, map_location="cuda:0").device, torch.ones(1).is_cuda)
torch.cuda.reset_max_memory_allocated("cuda")
print(torch.cuda.memory.max_memory_allocated() == torch.npu.memory_allocated() > 0)
torch.set_default_device("cuda")
print(torch.ones(1).device, torch.cuda.FloatTensor([1]).device)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.splitlines() == [
        "tensor([1., 1.], device='npu:0') 1",
        "torch.float16 True npu:0 False",
        "True",
        "npu:0 npu:0",
    ], run.stderr
