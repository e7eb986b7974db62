"""Run by `npusim exec`: prints the vendor's names, and makes calls for the summary to hold."""

import importlib
import json

import numpy as np
import pypto_pro.language as pl
import torch
import torch_atb
import torch_npu

from tests.released.support import describe_members

NPU = """is_available device_count set_device synchronize get_device_name get_device_properties
    Event Event.record Event.elapsed_time Event.synchronize Stream stream current_stream
    memory_allocated max_memory_allocated memory_reserved memory_stats mem_get_info
    reset_peak_memory_stats manual_seed get_rng_state set_rng_state amp.autocast amp.GradScaler"""
TORCH_NPU = """npu contrib.transfer_to_npu npu_rms_norm npu_add_rms_norm npu_swiglu npu_rotary_mul
    npu_dynamic_quant npu_fusion_attention npu_format_cast get_npu_format npu_dtype_cast
    npu_trans_quant_param hifloat8"""
ATB = "ElewiseParam Operation Operation.forward"
Rows = pl.Tensor[[32, 256], pl.DT_FP32]


@pl.jit()
def unsynced_copy(x: Rows, y: Rows):
    tile = pl.make_tile(pl.TileType(shape=[32, 256], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        pl.store(y, tile, [0, 0])


unsynced_copy[None, 1](np.ones((32, 256), np.float32), np.ones((32, 256), np.float32))
torch.nn.Linear(16, 16).half().npu()(torch.ones(4, 16).half().npu()).cpu()

importlib.import_module("torch_npu.contrib.transfer_to_npu")
assert torch_npu.npu is torch.npu
names = describe_members("torch.npu", torch.npu, NPU)
names |= describe_members("torch_npu", torch_npu, TORCH_NPU)
names |= describe_members("torch_atb", torch_atb, ATB)
for path, kind in [
    ("AclDataType", torch_atb.AclDataType),
    ("ElewiseParam.ElewiseType", torch_atb.ElewiseParam.ElewiseType),
]:
    names |= {f"torch_atb.{path}.{name}": each.value for name, each in kind.__members__.items()}
print(json.dumps(names))
