"""The names other than ops that scripts for the device use."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import npusim
from npusim.base.errors import NpusimWarning
from npusim.frontends.pytorch import torch_npu, torchair

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(("product", "version"), [("910b4", 224), ("a3", 253), ("950", 260)])
def test_soc_version(product, version):
    with npusim.Device(product, overrides=["name=mine"]):
        assert torch_npu.npu.get_soc_version() == version


def test_a_generator_has_its_own_stream():
    generator, state = torch.Generator("npu").manual_seed(3), torch.npu.get_rng_state()
    twins = copy.deepcopy(generator), pickle.loads(pickle.dumps(generator)), generator.clone_state()
    expected = torch.randn(5, generator=torch.Generator().manual_seed(3))
    for each in (generator, *twins):
        assert each.device.type == "npu" and isinstance(each, torch.Generator)
        assert torch.equal(torch.randn(5, generator=each, device="npu").cpu(), expected)
    assert torch.equal(torch.npu.get_rng_state(), state)
    assert isinstance(torch.default_generator, torch.Generator)


def test_pinned_memory():
    plain = torch.arange(4)
    for pinned in plain.pin_memory(), torch.tensor([0, 1, 2, 3], pin_memory=True):
        assert pinned[1:].is_pinned() and pinned.pin_memory() is pinned
        assert pinned.npu(non_blocking=True).tolist() == [0, 1, 2, 3]
    assert not plain.is_pinned()
    (batch,) = torch.utils.data.DataLoader(plain, batch_size=4, pin_memory=True)
    assert batch.is_pinned()
    with pytest.raises(RuntimeError, match="only CPU tensors"):
        torch.zeros(2, device="npu", pin_memory=True)


def shifted(x: torch.Tensor):
    return x + torch.ones(2) + torch.zeros_like(x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_factories_still_pass_for_pytorchs_own():
    assert torch._C._VariableFunctions.zeros in {torch.zeros}
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros
    for function in (
        torch.jit.script(shifted),
        torch.compile(shifted, backend="eager", fullgraph=True),
    ):
        assert function(torch.ones(2)).tolist() == [2, 2]


def test_the_current_stream_belongs_to_the_thread():
    with torch.npu.stream(torch.npu.Stream()) as stream, ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.npu.current_stream).result() is torch.npu.default_stream()
        pool.submit(torch.npu.set_stream, torch.npu.Stream()).result()
        assert torch.npu.current_stream() is stream


def test_a_memory_fraction_limits_allocation():
    torch.npu.memory.set_per_process_memory_fraction(1 / 64)
    kept = torch.npu.ByteTensor(1 << 30)
    assert isinstance(kept, torch.npu.ByteTensor) and not isinstance(kept, torch.npu.IntTensor)
    assert torch.npu.mem_get_info() == (63 << 30, 64 << 30)
    with pytest.raises(torch.OutOfMemoryError):
        torch.npu.FloatTensor([1.0])


@pytest.mark.parametrize("backend", ["inductor", "npu", "torchair"])
def test_compile_runs_the_ops_of_eager_mode(device, backend):
    if backend == "torchair":
        config = torchair.CompilerConfig()
        config.experimental_config.frozen_parameter = True
        backend = torchair.get_npu_backend(compiler_config=config)
    model, x = nn.Sequential(nn.Linear(4, 4), nn.GELU()).npu(), torch.randn(2, 4).npu()

    def run(function):
        device.trace.calls.clear()
        return function(x).tolist(), [call.op for call in device.trace.calls]

    compiled = torch.compile(model, backend=backend, dynamic=False)
    assert compiled._orig_mod is model
    for function in compiled, torch.compile(backend=backend)(model.forward):
        with pytest.warns(NpusimWarning, match="fusion is not modelled"):
            assert run(function) == run(model)


@pytest.mark.parametrize(("dynamic", "scales"), [(True, [16, 8]), (False, [8, 8])])
def test_the_scaler(device, dynamic, scales):
    weight = nn.Parameter(torch.ones(2).npu())
    optimizer = torch.optim.SGD([weight], lr=0.25)
    scaler = torch.npu.amp.GradScaler(8, growth_interval=1, dynamic=dynamic)
    for factor, scale in zip((2, torch.inf), scales, strict=True):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert scaler.get_scale() == scale
    assert weight.tolist() == [0.5 if dynamic else -torch.inf] * 2
    assert scaler.state_dict()["dynamic"] is dynamic
    assert not any("AI CPU" in note for call in device.trace.calls for note in call.notes)


def test_the_scaler_takes_its_switches_by_position():
    assert torch.npu.amp.GradScaler(8, 2, 0.5, 1, False, True).state_dict()["dynamic"] is False
    assert not torch.npu.amp.GradScaler(8, 2, 0.5, 1, True, False).is_enabled()
    assert not torch.npu.amp.GradScaler(8, 2, 0.5, 1, False).is_enabled()


@pytest.mark.parametrize("amsgrad", [False, True])
def test_fused_adamw_joins_its_tensors(device, amsgrad):
    on_cpu, x = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2)), torch.randn(5, 3)
    on_npu = copy.deepcopy(on_cpu).npu()
    plain = torch.optim.AdamW(on_cpu.parameters(), 0.1, amsgrad=amsgrad)
    fused = torch_npu.optim.NpuFusedAdamW(on_npu.parameters(), 0.1, amsgrad=amsgrad)
    for step in range(3):
        for model, optimizer, inputs in (on_cpu, plain, x), (on_npu, fused, x.npu()):
            optimizer.zero_grad()
            model(inputs).square().sum().backward()
        norm = nn.utils.clip_grad_norm_(on_cpu.parameters(), 0.5)
        assert_close(fused.clip_grad_norm_fused_(0.5).cpu(), norm)
        device.trace.calls.clear()
        plain.step()
        fused.step()
        if step == 0:
            fused.load_state_dict(copy.deepcopy(fused.state_dict()))
    ops = [call.op for call in device.trace.calls]
    assert sum("Addcdiv" in op for op in ops) == 1 and "aclnnCat" not in ops
    assert_close(on_npu.cpu().state_dict(), on_cpu.state_dict())


def test_the_older_module_of_device_functions():
    from torch_npu.npu.utils import current_device, set_device

    set_device(0)
    assert current_device() == torch.npu.current_device() == 0


def test_a_missing_name_is_blamed_on_npusim():
    modules = torch.npu, torch.npu.amp, torch.npu.memory, torch.npu.utils, torch.ops.npu
    for module in torch_npu, torch_npu.optim, torchair, *modules:
        with pytest.raises(AttributeError, match=r"npusim lacks torch\S+\.unheard_of"):
            _ = module.unheard_of
