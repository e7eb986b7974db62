"""What a timing-only run gives a script in place of the values that it does not compute."""

import math

import pytest
import torch
import transformers as hf
from torch import nn

import npusim
from npusim.base.errors import NoDataError, NpusimWarning
from npusim.frontends import stand_in_reads

pytestmark = pytest.mark.filterwarnings("ignore::npusim.base.errors.NpusimWarning")
SIZES = {
    **{"vocab_size": 96, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1},
    **{"num_attention_heads": 2, "num_key_value_heads": 2},
}


@pytest.fixture
def device():
    with npusim.Device("a2", timing_only=True) as device:
        stand_in_reads.allow(device)
        yield device


def unknown(*shape):
    return torch.randn(shape, device="npu")


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "top_p": 0.9}, {"num_beams": 2}])
def test_generate_runs_to_its_limit(device, options):
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES)).npu()
    prompt, ends = torch.tensor([[5, 6, 7], [8, 9, 10]]), [0, 1, 2, 95]
    output = model.generate(
        prompt.npu(), max_new_tokens=3, eos_token_id=ends, pad_token_id=0, **options
    ).cpu()
    assert output.shape == (2, 6)
    assert torch.equal(output[:, :3], prompt)
    assert not torch.isin(output, torch.tensor(ends)).any()


@pytest.mark.parametrize(
    "choose",
    [
        lambda scores: scores.topk(2).indices,
        lambda scores: scores.T.topk(2, dim=0).indices.T,
        lambda scores: scores.argsort(descending=True)[:, :2],
        lambda scores: scores.softmax(-1).multinomial(2),
        lambda scores: torch.distributions.Categorical(scores.softmax(-1)).sample()[:, None],
        lambda scores: scores.argmax(-1, keepdim=True),
        lambda scores: scores.T.max(0).indices[:, None],
    ],
)
def test_choices_are_even_and_distinct(device, choose):
    chosen = choose(unknown(16, 8)).cpu()
    assert chosen.flatten().bincount().tolist() == [chosen.numel() // 8] * 8
    assert all(len(set(row)) == len(row) for row in chosen.tolist())


@pytest.mark.parametrize("experts", ["eager", "grouped_mm"])
def test_experts_do_the_work_of_a_full_run(device, experts):
    config = hf.MixtralConfig(**SIZES, num_local_experts=4, experts_implementation=experts)
    model = hf.MixtralForCausalLM(config).eval()
    ids = torch.arange(8)[None]
    with torch.no_grad():
        expected = model(ids).logits
        with npusim.Device("a2") as full:
            twin = hf.MixtralForCausalLM(config).eval()
            twin.load_state_dict(model.state_dict())
            torch.testing.assert_close(twin.npu()(ids.npu()).logits.cpu(), expected)
        model.npu()(ids.npu())

    def flops(run):
        calls = [call for call in run.trace.calls if call.module.endswith("experts")]
        return sum(kernel.cube_flops for call in calls for kernel in call.kernels)

    assert flops(device) == flops(full) == 8 * 2 * 3 * 2 * 32 * 64


@pytest.mark.parametrize("shape", [(4,), (4096, 2048)])
def test_checks_for_faults_find_none(device, shape):
    x = unknown(*shape)
    assert torch.isfinite(x).all() and not (x.isnan() | x.isinf()).any()
    assert 0 < x.sum().item() < math.inf
    assert torch.isfinite(torch.full(shape, math.nan).copy_(x)).all()


def test_a_scaler_steps_and_grows(device):
    layer = nn.Linear(4, 4).npu()
    optimizer = torch.optim.Adam(layer.parameters())
    for scaler in (
        torch.npu.amp.GradScaler(8, growth_interval=1),
        torch.GradScaler("npu", 8, 2, 0.5, 1),
    ):
        scaler.scale(layer(unknown(4)).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert scaler.get_scale() == 16
    assert optimizer.state[layer.bias]["step"] == 2


def test_only_reads_of_stand_ins_are_listed(device):
    x, mask = unknown(3, 5), torch.tensor([True, False, True]).npu()
    chosen = x.argmax(-1)
    assert (x[mask].shape, x[chosen].shape) == ((2, 5), (3, 5))
    assert (mask.sum() / 4).item() == 0.5
    assert stand_in_reads.entries(device) == []
    with pytest.warns(NpusimWarning, match=r"test_stand_ins.py:\d+ reads") as caught:
        for _ in range(2):
            (chosen + 1).int().tolist()
        assert x[x > 0].shape == (15,)
    assert len(caught) == 1
    reads = [(read["dtype"], read["count"]) for read in stand_in_reads.entries(device)]
    assert reads == [("int32", 2), ("bool", 1)]


def test_what_has_no_stand_in_is_still_an_error(device):
    with pytest.raises(NoDataError, match="nonzero needs the values"):
        unknown(4).long().nonzero()
    with pytest.raises(NoDataError):
        device.read(device.empty([4], "float32"))


def test_weights_are_not_copied_on_the_host(device, tmp_path):
    from npusim.frontends.pytorch.host_weights import adapt_transformers

    adapt_transformers(hf.modeling_utils)
    sizes = SIZES | {"intermediate_size": 1 << 14, "num_local_experts": 2}
    with npusim.Device("a2"):
        saved = hf.MixtralForCausalLM(hf.MixtralConfig(**sizes))
        saved.save_pretrained(tmp_path)
        in_full = hf.MixtralForCausalLM.from_pretrained(tmp_path).half()
    with pytest.warns(NpusimWarning, match="left uninitialised"):
        loaded = hf.MixtralForCausalLM.from_pretrained(tmp_path).half()
    for name, weight in saved.half().state_dict().items():
        expected, got = in_full.state_dict()[name], loaded.state_dict()[name]
        assert (got.shape, got.dtype) == (weight.shape, weight.dtype)
        assert torch.equal(got, expected) == (".experts." not in name)


def test_idle_experts_launch_nothing_and_have_no_gradient():
    rows, weights = torch.randn(6, 8), torch.randn(4, 8, 16)
    with npusim.Device("a2") as device:
        on_npu = weights.npu().requires_grad_()
        ends = torch.tensor([0, 2, 2, 6], dtype=torch.int32).npu()
        output = nn.functional.grouped_mm(rows.npu(), on_npu, offs=ends)
        assert sum(not call.op.startswith("Memcpy") for call in device.trace.calls) == 2
        output.backward(torch.ones_like(output))
    expected = torch.cat([rows[:2] @ weights.requires_grad_()[1], rows[2:] @ weights[3]])
    expected.sum().backward()
    torch.testing.assert_close((output.cpu(), on_npu.grad.cpu()), (expected, weights.grad))
