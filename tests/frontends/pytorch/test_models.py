import copy

import pytest
import torch
import transformers as hf
from torch import nn
from torch.testing import assert_close

import npusim
from npusim.base.errors import NoDataError, NpusimWarning

SIZES = {"vocab_size": 96, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
MODELS = {
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0)),
    "llama": lambda: hf.LlamaForCausalLM(
        hf.LlamaConfig(**SIZES, intermediate_size=64, num_key_value_heads=2)
    ),
    "bert": lambda: hf.BertForMaskedLM(hf.BertConfig(**SIZES, intermediate_size=64)),
}


def both(build):
    torch.manual_seed(0)
    model = build().eval()
    return model, copy.deepcopy(model).npu()


def batch(place="cpu"):
    ids = torch.randint(3, 96, (2, 12), generator=torch.Generator().manual_seed(1))
    mask = torch.ones_like(ids)
    mask[0, :3] = 0
    return {"input_ids": ids.to(place), "attention_mask": mask.to(place)}


@pytest.mark.parametrize("name", MODELS)
def test_logits_match_and_most_time_is_modelled(device, name):
    on_cpu, on_npu = both(MODELS[name])
    inputs = batch("npu")
    device.trace.calls.clear()
    with torch.no_grad():
        assert_close(on_npu(**inputs).logits.cpu(), on_cpu(**batch()).logits, atol=1e-4, rtol=1e-4)
    calls = [call for call in device.trace.calls if not call.op.startswith("Memcpy")]
    modelled_us = sum(call.duration_us for call in calls if call.basis == "modelled")
    assert modelled_us >= 0.9 * sum(call.duration_us for call in calls)
    assert sum(call.op == "aclnnFlashAttentionScore" for call in calls) == 2
    assert all(call.module.startswith(type(on_npu).__name__) for call in calls)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_generate_gives_the_same_tokens(device, name):
    on_cpu, on_npu = both(MODELS[name])
    options = {"max_new_tokens": 3, "do_sample": False, "pad_token_id": 0}
    expected = on_cpu.generate(**batch(), **options)
    assert on_npu.generate(**batch("npu"), **options).tolist() == expected.tolist()


def losses(model, loss_of):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    seen = []
    for _ in range(3):
        optimizer.zero_grad()
        loss = loss_of(model)
        loss.backward()
        optimizer.step()
        seen.append(loss.item())
    return seen


@pytest.mark.parametrize("name", MODELS)
def test_adamw_gives_the_same_losses(device, name):
    def loss_of(model):
        inputs = batch(model.device)
        return model(**inputs, labels=inputs["input_ids"]).loss

    on_cpu, on_npu = both(MODELS[name])
    assert losses(on_npu, loss_of) == pytest.approx(losses(on_cpu, loss_of), rel=1e-4)


def convolutional():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(4, 4, 2), nn.GroupNorm(2, 4), nn.Upsample(scale_factor=2)),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 5)),
    )


def test_a_convolutional_model_trains_alike(device):
    on_cpu, on_npu = both(convolutional)
    images, labels = torch.randn(4, 3, 8, 8), torch.tensor([0, 3, 4, 1])

    def loss_of(model):
        place = model[0].weight.device
        return nn.functional.cross_entropy(model.train()(images.to(place)), labels.to(place))

    assert losses(on_npu, loss_of) == pytest.approx(losses(on_cpu, loss_of), rel=1e-3)
    assert_close(on_npu[1].running_var.cpu(), on_cpu[1].running_var, atol=1e-3, rtol=1e-3)
    rows = {(call.op, call.basis, call.values, call.module) for call in device.trace.calls}
    assert ("aclnnConvolution", "modelled", "host", "Sequential.0") in rows


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(8, 8),
        lambda: nn.GRU(8, 8),
        lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    ],
)
def test_other_layers(device, build):
    on_cpu, on_npu = both(build)
    x = torch.randn(2, 3, 8)
    with torch.no_grad():
        assert_close(on_npu(x.npu())[0].cpu(), on_cpu(x)[0], atol=1e-5, rtol=1e-4)
    on_npu(x.npu())[0].square().sum().backward()
    on_cpu(x)[0].square().sum().backward()
    for got, expected in zip(on_npu.parameters(), on_cpu.parameters(), strict=True):
        assert_close(got.grad.cpu(), expected.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_timing_only_makes_the_calls_of_a_full_run(name):
    def calls(timing_only):
        with npusim.Device("a2", timing_only=timing_only) as device:
            inputs = batch("npu")
            MODELS[name]().eval().npu()(**inputs, labels=inputs["input_ids"]).loss.backward()
        return [call.op for call in device.trace.calls]

    assert calls(True) == calls(False)


@pytest.mark.parametrize("place", ["npu", "meta", "cpu"])
@pytest.mark.filterwarnings("ignore", category=NpusimWarning)
def test_timing_only_weights_take_no_host_memory(place):
    with npusim.Device("a2", timing_only=True) as device:
        with torch.device(place):
            model = nn.Linear(8192, 8192, bias=False)
        output = model.to("npu")(torch.randn(4, 8192, device="npu"))
        assert device.memory.allocated_bytes > 8192 * 8192 * 4
        assert not device.memory._storage
        with pytest.raises(NoDataError, match="without --timing-only"):
            output.argmax().item()


@pytest.mark.parametrize(
    ("layer", "shape", "products"),
    [
        (lambda: torch.nn.Conv2d(16, 32, 3, padding=1), (2, 16, 8, 8), 2 * 64 * 32 * 16 * 9),
        (lambda: torch.nn.Conv1d(32, 32, 3, 2, 1, groups=2), (4, 32, 20), 4 * 10 * 32 * 16 * 3),
        (lambda: torch.nn.Conv3d(8, 8, 1), (1, 8, 3, 4, 5), 60 * 8 * 8),
    ],
)
def test_a_convolution_is_timed_as_its_products(device, layer, shape, products):
    layer().npu()(torch.ones(shape, device="npu", requires_grad=True)).sum().backward()
    calls = {call.op: call for call in device.trace.calls}
    assert sum(kernel.cube_flops for kernel in calls["aclnnConvolution"].kernels) == 2 * products
    names = [k.name[6:] for k in calls["aclnnConvolutionBackward"].kernels if k.cube_flops]
    assert names == ["BackpropInput", "BackpropFilter"]
    assert device.trace.hazards == []


def test_a_module_that_is_no_part_of_the_model_has_its_callers_label(device):
    class Caller(nn.Module):
        def forward(self, x):
            return nn.ReLU()(x)

    nn.Sequential(Caller())(torch.ones(2).npu())
    assert device.last_call.module == "Sequential.0"
