"""The speed of the `npu` device on whole models. Run: python benchmarks/pytorch.py"""

import resource
import sys
from collections.abc import Iterator
from copy import deepcopy
from functools import partial

import torch
import transformers
from measure import report, seconds

import npusim
from npusim.frontends.pytorch import activate

DECODE_STEPS = 16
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


def decode_seconds(place: str) -> Iterator[float]:
    """Each of the first steps after a prompt. The cache grows, so each has kernels of its own."""
    with torch.device(place):
        model = transformers.AutoModelForCausalLM.from_config(LLAMA_8B, dtype=torch.bfloat16).eval()
        prompt, token = torch.zeros(1, 512, dtype=torch.long), torch.zeros(1, 1, dtype=torch.long)
    cache = transformers.DynamicCache(config=LLAMA_8B)
    model(prompt, cache=cache)
    return (seconds(lambda: model(token, cache=cache), 1) for _ in range(DECODE_STEPS))


def decoding() -> bool:
    with npusim.Device("a2", timing_only=True):
        # The two take turns, so that a slow spell of the machine meets both.
        steps = zip(decode_seconds("npu"), decode_seconds("meta"), strict=True)
        simulated, on_meta = zip(*steps, strict=True)
    print(f"the first decode step alone, over meta: {simulated[0] / on_meta[0]:.3g}")
    return report(
        "timing-only decode steps of Llama 8B, over meta", sum(simulated) / sum(on_meta), 1.2
    )


def full() -> list[bool]:
    """Each simulated run has a new device, and so schedules every kernel for the first time."""
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    ids = torch.randint(model.config.vocab_size, (1, 128))
    options = {"max_new_tokens": 16, "min_new_tokens": 16, "do_sample": False, "pad_token_id": 0}
    works = [
        ("forward pass at 128 tokens", lambda model, ids: model(ids), 6),
        ("16 tokens generated", lambda model, ids: model.generate(ids[:, :16], **options), 15),
    ]
    met = []
    for name, work, most in works:
        on_cpu = seconds(partial(work, model, ids))
        with npusim.Device("a2"):
            simulated = seconds(partial(work, deepcopy(model).to("npu"), ids.to("npu")), 1)
        met.append(report(f"full GPT-2, {name}, over the CPU", simulated / on_cpu, most))
    return met


if __name__ == "__main__":
    activate()
    torch.set_num_threads(1)
    with torch.no_grad():
        sys.exit(not all([*timing_only(), decoding(), *full()]))
