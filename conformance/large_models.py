"""Runs ordinary transformers scripts under `npusim exec`, large ones for their timing alone.

Usage: python conformance/large_models.py [CASE]... [--checkpoint FOLDER_OR_NAME] [--tokens N]

The large checkpoints have the published shapes and layout, in sparse files that take no disk.
`train` needs the package accelerate, and `text` downloads its checkpoint unless given a folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from math import prod
from pathlib import Path

MOST_GIB = 3
QWEN3 = {"vocab_size": 151936, "num_attention_heads": 32, "head_dim": 128, "eos_token_id": 151645}
SHAPES = {
    "qwen3-8b": {
        **QWEN3,
        **{"model_type": "qwen3", "num_hidden_layers": 36, "num_key_value_heads": 8},
        **{"hidden_size": 4096, "intermediate_size": 12288},
    },
    "qwen3-30b-a3b": {
        **QWEN3,
        **{"model_type": "qwen3_moe", "num_hidden_layers": 48, "num_key_value_heads": 4},
        **{"hidden_size": 2048, "moe_intermediate_size": 768, "norm_topk_prob": True},
        **{"num_experts": 128, "num_experts_per_tok": 8},
    },
    # Llama 3.2 1B.
    "train": {
        **{"model_type": "llama", "num_hidden_layers": 16, "num_key_value_heads": 8},
        **{"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32},
        **{"vocab_size": 128256, "tie_word_embeddings": True},
    },
}
GENERATE = """
import sys, torch, torch_npu
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained(sys.argv[1]).to("npu")
prompt, tokens = torch.arange(1000, 1128)[None].npu(), int(sys.argv[2])
output = model.generate(prompt, max_new_tokens=tokens, do_sample=True, top_k=20, top_p=0.95)
assert len(output[0].tolist()) == 128 + tokens
"""
TRAIN = """
import sys, torch, torch_npu
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(100, 100000, (4, 512))]
options = TrainingArguments(
    sys.argv[1], max_steps=2, per_device_train_batch_size=2, bf16=True, save_strategy="no"
)
assert Trainer(model, options, train_dataset=data).train().global_step == 2
assert model.device.type == "npu"
"""
TEXT = """
import sys, torch, torch_npu
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
def text(place, attention):
    model = AutoModelForCausalLM.from_pretrained(
        sys.argv[1], dtype=torch.float16, attn_implementation=attention
    ).to(place)
    prompt = tokenizer("The capital of France is", return_tensors="pt").to(place)
    output = model.generate(**prompt, max_new_tokens=int(sys.argv[2]), do_sample=False)
    return tokenizer.decode(output[0])
expected = text("cpu", "eager")
for attention in ("eager", "sdpa", "flash_attention_2"):
    got = text("npu", attention)
    print(f"{attention}: {got!r}", flush=True)
    assert got == expected, expected
"""
LIST_WEIGHTS = """
import json, sys, torch, transformers
config = transformers.AutoConfig.from_pretrained(sys.argv[1])
with torch.device("meta"):
    model = transformers.AutoModelForCausalLM.from_config(config)
print(json.dumps({name: list(weight.shape) for name, weight in model.named_parameters()}))
"""


def published_layout(shapes):
    """transformers joins the experts of a layer, which a checkpoint holds one by one."""
    for name, shape in shapes.items():
        layer, is_joined, kind = name.partition(".experts.")
        if not is_joined:
            yield name, shape
            continue
        parts = kind.removesuffix("_proj").split("_")
        for expert in range(shape[0]):
            for part in parts:
                rows = shape[1] // len(parts)
                yield f"{layer}.experts.{expert}.{part}_proj.weight", [rows, shape[2]]


def write_checkpoint(folder, config):
    (folder / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))
    shapes = json.loads(subprocess.check_output([sys.executable, "-c", LIST_WEIGHTS, folder]))
    shards, index = [{}], {}
    end_bytes = 0
    for name, shape in published_layout(shapes):
        if end_bytes > 4e9:
            shards.append({})
            end_bytes = 0
        start_bytes, end_bytes = end_bytes, end_bytes + 2 * prod(shape)
        place = [start_bytes, end_bytes]
        shards[-1][name] = {"dtype": "BF16", "shape": shape, "data_offsets": place}
        index[name] = f"model-{len(shards)}.safetensors"
    for number, shard in enumerate(shards, 1):
        header = json.dumps(shard).encode()
        header += b" " * (-len(header) % 8)
        with open(folder / f"model-{number}.safetensors", "wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            file.truncate(file.tell() + max(t["data_offsets"][1] for t in shard.values()))
    document = {"metadata": {}, "weight_map": index}
    (folder / "model.safetensors.index.json").write_text(json.dumps(document))


def run(case, folder, arguments):
    if case == "text":
        script, options, source = TEXT, [], arguments.checkpoint
    else:
        write_checkpoint(folder, SHAPES[case])
        script, options, source = TRAIN if case == "train" else GENERATE, ["--timing-only"], folder
    (folder / "script.py").write_text(script)
    command = [sys.executable, "-m", "npusim", "exec", *options, folder / "script.py"]
    process = subprocess.Popen([*command, source, str(arguments.tokens)])
    _, status, usage = os.wait4(process.pid, 0)
    peak_gib = usage.ru_maxrss / 2**20
    passed = status == 0 and peak_gib < MOST_GIB
    spent = f"{peak_gib:.2f} GiB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    print(f"{case}: {'passed' if passed else 'FAILED'}, {spent}", flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*SHAPES, "text"], metavar="CASE")
    parser.add_argument("--checkpoint", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=4)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*SHAPES, "text"}:
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join(SHAPES)} and text")
    results = []
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            results.append(run(case, Path(folder), arguments))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
