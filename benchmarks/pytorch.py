"""The speed of the `npu` device on whole models. Run: python benchmarks/pytorch.py"""

import resource
import sys

import torch
import transformers
from measure import report, seconds

import npusim
from npusim.frontends.pytorch import activate

LLAMA_8B = transformers.LlamaConfig(
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=8192,
)


def llama_seconds(place: str) -> float:
    """The first pass, in which the engine has no result to reuse."""
    with torch.device(place):
        model = transformers.AutoModelForCausalLM.from_config(LLAMA_8B, dtype=torch.bfloat16).eval()
        ids = torch.randint(LLAMA_8B.vocab_size, (1, 2048))
    return seconds(lambda: model(ids), 3 if place == "meta" else 1)


def timing_only() -> list[bool]:
    with npusim.Device("a2", timing_only=True):
        simulated = llama_seconds("npu")
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes *= 1 if sys.platform == "darwin" else 1024
    limit = 3 * llama_seconds("meta") + 5
    return [
        report("timing-only Llama 8B, GiB", peak_bytes / 2**30, 2),
        report("timing-only Llama 8B, over 3 x meta + 5 s", simulated / limit, 1),
    ]


def full() -> bool:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    ids = torch.randint(model.config.vocab_size, (1, 128))
    on_cpu = seconds(lambda: model(ids))
    with npusim.Device("a2"):
        model, ids = model.to("npu"), ids.to("npu")
        simulated = seconds(lambda: model(ids), 2)
    return report("full GPT-2 at 128 tokens, over the CPU", simulated / on_cpu, 30)


if __name__ == "__main__":
    activate()
    with torch.no_grad():
        sys.exit(not all([*timing_only(), full()]))
