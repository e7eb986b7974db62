import copy
import io
import pickle
import subprocess
import sys

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import npusim
from npusim.base.errors import InputError, NoDataError
from npusim.frontends.pytorch import backend

pytestmark = pytest.mark.usefixtures("device")


def ops(device):
    return [call.op for call in device.trace.calls if not call.op.startswith("Memcpy")]


def through_a_view(x):
    x.t()[1:].add_(2, alpha=3)
    x[0] = x[1]
    x[2, 1:3] = 7
    x[x > 7] = 0
    return x


def resized(x):
    row = x[0]
    x.resize_(40)[12:] = 1
    row.add_(1)
    return x


CASES = {
    "view": through_a_view,
    "resize": resized,
    "set": lambda x: x.new_empty(0).set_(x.untyped_storage(), 2, (2, 2), (4, 1)),
    "out": lambda x: torch.add(x, x, out=x.new_empty(0)),
    "out of another dtype": lambda x: torch.add(x, 1, out=x.new_empty(3, 4, dtype=torch.float64)),
    "matmul out": lambda x: torch.mm(x, x.t(), out=x.new_empty(3, 3).t()),
    "generic out": lambda x: torch.cummax(x, 0, out=(x.new_empty(0), x.new_empty(0).long()))[1],
    "strides": lambda x: (x.view(3, 2, 2).permute(2, 0, 1) + x[0, :2]).contiguous(),
    "cpu scalar": lambda x: torch.tensor(2.0) + x + torch.tensor(3),
    "cpu scalar that promotes": lambda x: x.int() + torch.tensor(2.0, dtype=torch.float64),
    "cpu index": lambda x: x[torch.tensor([2, 0])],
    "wrapped number": lambda x: torch.xlogy(2, x.abs()) + x % 2 + torch.copysign(x, -1),
    "bool": lambda x: (x > 0) + (x > 1),
    "data-dependent": lambda x: x[x > 0].sort().values,
    "complex": lambda x: torch.fft.fft(x).conj().resolve_conj().imag + 1,
    "bits": lambda x: x.view(torch.int32).unfold(1, 2, 1).clone(),
    "like": lambda x: torch.full_like(x.t(), 2),
    "empty": lambda x: x[:0] + 1,
    "foreach": lambda x: torch._foreach_addcdiv([x], [x], [x.abs()], 0.5)[0],
    "addmm": lambda x: torch.addmm(x[:, :3], x, x.t(), beta=2, alpha=0.5),
    "baddbmm": lambda x: torch.baddbmm(x[0, :3], x[None], x.t()[None], beta=0, alpha=2),
    "addmv": lambda x: torch.addmv(x[:, 0], x, x[0]) + x @ x[1],
    "linear": lambda x: F.linear(x.expand(2, 3, 4), x, x[:, 0]) + F.linear(x[0], x),
    "int8": lambda x: torch._int_mm((x * 9).char(), (x * 9).char().t()),
    "float64": lambda x: (x.to(x.device, torch.float64) * x).sum(-1),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_as_on_the_cpu(device, name, mode):
    torch.manual_seed(0)
    with mode():
        x = torch.randn(3, 4)
        got, expected = CASES[name](x.npu()), CASES[name](x)
    assert got.device == torch.device("npu:0")
    assert got.stride() == expected.stride()
    assert_close(got.cpu(), expected)
    del got
    assert device.memory.allocated_bytes == 0


def test_aten_ops_reach_the_aclnn_ops(device):
    x = torch.ones(4).npu()
    x.add_(2, alpha=3)
    torch._foreach_addcdiv_([x], [x.pow(2)], [x])
    assert ops(device) == ["aclnnInplaceAdds", "aclnnPowTensorScalar", "aclnnForeachAddcdivScalar"]
    assert x.tolist() == [14] * 4
    assert device.trace.calls[1].source.startswith(f"{__file__}:")


def test_views_are_free_and_keep_the_block(device):
    x = torch.arange(1024.0).npu()
    view = x.view(32, 32).t()[3:].unsqueeze(0).detach()
    del x
    assert (ops(device), torch.npu.memory_allocated()) == ([], 4096)
    assert view[0, 0, 1].item() == 35
    del view
    assert (torch.npu.memory_allocated(), torch.npu.max_memory_allocated()) == (0, 4096)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda x: x + torch.ones(4), "same device"),
        (lambda x: torch.ones(4).add_(x), "same device"),
        (lambda x: torch.cat([x, torch.ones(4)]), "same device"),
        (lambda x: F.linear(x, torch.ones(2, 4)), "same device"),
        (lambda x: torch.ones(4)[x.long()], "same device"),
        (lambda x: x + x[:3], "broadcast"),
        (lambda x: x.int().add_(0.5), "cast"),
        (lambda x: x[1:].add_(x[:3]), "single memory location"),
        (lambda x: x.expand(2, 4).add_(1), "single memory location"),
        (lambda x: x.view([1] * 8 + [4]) + 1, "status 161002"),
        (lambda x: x.to("npu:1"), "--devices"),
    ],
)
def test_refusals(device, work, message):
    x = torch.ones(4).npu()
    with pytest.raises(RuntimeError, match=message):
        work(x)


def test_out_of_memory():
    with pytest.raises(torch.OutOfMemoryError, match="NPU out of memory"):
        torch.empty(1 << 40, device="npu")
    column = torch.empty(1 << 20, 1, device="npu")
    with pytest.raises(torch.OutOfMemoryError):
        column + column.t()


def test_a_tensor_stays_with_its_device(device):
    with npusim.Device("950") as other:
        x = torch.ones(4, device="npu")
    assert (x.half() + 1).erfinv().clone().shape == (4,)
    assert not device.trace.calls and "aclnnAdds" in ops(other)
    with pytest.raises(RuntimeError, match="two simulated devices"):
        x + torch.ones(4, device="npu")


def test_printing(device):
    assert repr(torch.tensor([1.5, 2], device="npu")) == "tensor([1.5000, 2.0000], device='npu:0')"
    assert f"{torch.tensor(0.25).npu():.1e}" == "2.5e-01"
    assert ops(device) == []


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved])
def test_duplicates_keep_their_aliasing(duplicate):
    x = torch.arange(4.0).npu()
    whole, part = duplicate([x, x[2:]])
    part.add_(10)
    assert (whole.is_npu, whole.tolist(), x.tolist()) == (True, [0, 1, 12, 13], [0, 1, 2, 3])


def test_modules_move_and_load():
    layer = torch.nn.Linear(2, 2)
    weight, values = layer.weight, layer.weight.detach().clone()
    assert layer.npu().weight is weight and weight.is_npu
    assert_close(saved(layer.state_dict(), map_location="cpu")["weight"], values)
    assert_close(pickle.loads(pickle.dumps(layer)).cpu().weight.data, values)
    assert saved(values, map_location="npu").is_npu
    assert_close(values.pin_memory().npu(non_blocking=True).to("cpu", non_blocking=True), values)


def test_bare_storages():
    storage = torch.UntypedStorage([1, 2, 3]).to(device=torch.device("npu"))
    assert (storage.device.type, storage.tolist(), storage.new().nbytes()) == ("npu", [1, 2, 3], 0)
    assert storage.resize_(1024).cpu().tolist()[:3] == [1, 2, 3]
    assert torch.accelerator.memory_allocated() == 1024


def test_the_device_has_its_own_random_stream():
    torch.manual_seed(3)
    first, on_host = torch.randn(4, device="npu"), torch.randn(4)
    assert torch.randn(4, device="npu").tolist() != first.tolist()
    torch.manual_seed(3)
    assert_close(torch.randn(4), on_host)
    with torch.device("npu"):
        assert torch.randn(4).tolist() == first.tolist()
        assert set(F.dropout(torch.ones(64)).tolist()) == {0, 2}


def test_autocast_with_a_scaler():
    layer = torch.nn.Linear(4, 4).npu()
    optimizer, scaler = torch.optim.SGD(layer.parameters(), 1), torch.npu.amp.GradScaler(8.0)
    before = layer.bias.detach().cpu()
    with torch.autocast("npu"):
        output = layer(torch.ones(2, 4).npu())
        loss = output.sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (output.dtype, loss.dtype) == (torch.float16, torch.float32)
    assert_close(layer.bias.detach().cpu(), before - 2)


def test_attention_stays_fused_under_autograd(device):
    def gradients(place):
        torch.manual_seed(0)
        inputs = [torch.randn(1, n, 5, 8).to(place).requires_grad_() for n in (4, 2, 2)]
        output = F.scaled_dot_product_attention(*inputs, is_causal=True, enable_gqa=True)
        return [g.cpu() for g in torch.autograd.grad(output, inputs, output.detach())]

    assert_close(gradients("npu"), gradients("cpu"))
    assert ops(device) == [
        *("aclnnInplaceFillScalar", "aclnnTriu"),
        *("aclnnFlashAttentionScore", "aclnnFlashAttentionScoreGrad"),
    ]


def test_events_tell_simulated_time(device):
    x = torch.ones(4).npu()
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    with torch.npu.stream(torch.npu.Stream()):
        start.record()
        x.add_(1)
        end.record()
    torch.npu.synchronize()
    assert start.elapsed_time(end) == pytest.approx(
        (6.7 + device.trace.calls[-1].duration_us) / 1000
    )
    assert torch.npu.get_device_name(0) == "Ascend910B2"
    assert torch.npu.get_device_properties("npu:0").total_memory == 64 << 30


def test_timing_only_keeps_indices_and_masks():
    with npusim.Device("a2", timing_only=True):
        ids = torch.tensor([3, 0, 5]).npu()
        positions = torch.empty(3, dtype=torch.long, device="npu")
        positions[:] = (ids != 0).float().cumsum(0)
        assert positions.tolist() == [1, 1, 2]
        assert ids[ids > 0].tolist() == [3, 5]
        assert torch.randint(4, 5, (2,), device="npu").tolist() == [4, 4]
        x = torch.randn(3, device="npu")
        positions[0] = x.argmax()
        for read in (x.cpu, x.nonzero, x.__repr__, positions.tolist, (x > 0).any().item):
            with pytest.raises(NoDataError, match="without --timing-only"):
                read()
        with pytest.raises(NoDataError):
            saved(torch.ones(4, device="npu") * x[0])


def test_an_older_torch_is_named(monkeypatch):
    monkeypatch.delattr(backend.backend_registration, "_setup_privateuseone_for_python_backend")
    with pytest.raises(InputError, match="pip install"):
        backend.register()


def test_npusim_works_without_torch():
    script = """
import sys; sys.modules["torch"] = None
import npusim, npusim.frontends.pytorch as front
device = npusim.Device(); device.call("aclnnAdds", device.empty([4], "float32"), 1)
try: front.activate()
except npusim.NpusimError as error: print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "npusim[torch]" in run.stdout


def test_streams_need_an_event_and_a_read_makes_the_host_wait():
    with npusim.Device("a2", timing_only=True) as device:
        x, side = torch.empty(1 << 26, device="npu"), torch.npu.Stream()
        y = x + 1
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            z = y * 2
        torch.ones(4).to("npu", non_blocking=True)
        assert device.timeline.host.now_us == pytest.approx(3 * 6.7)
        assert not device.trace.hazards
        with pytest.warns(UserWarning, match="read-after-write"):
            z + 1
        torch.ones(4).npu()
    assert [call.stream for call in device.trace.calls] == [0, 1, 0, 0, 0]
    assert device.timeline.host.now_us == device.trace.calls[-1].end_us
