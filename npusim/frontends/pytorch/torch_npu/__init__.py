"""What scripts import as `torch_npu`. The device itself does not need it."""

# ruff: noqa: E402, F401
import sys

from npusim.frontends.pytorch import activate

activate()

import torch

from npusim.frontends.pytorch import npu
from npusim.frontends.pytorch.torch_npu import optim
from npusim.frontends.pytorch.torch_npu.casts import hifloat8, npu_dtype_cast
from npusim.frontends.pytorch.torch_npu.composites import npu_fusion_attention, npu_rms_norm
from npusim.frontends.pytorch.torch_npu.formats import (
    Format,
    get_npu_format,
    npu_format_cast,
    npu_format_cast_,
    npu_trans_quant_param,
)
from npusim.frontends.pytorch.torch_npu.fused_functions import (
    declared_function,
    npu_add_rms_norm,
    npu_rotary_mul,
    npu_swiglu,
)
from npusim.frontends.pytorch.torch_npu.older_ops import *  # noqa: F403
from npusim.ops.registry import all_ops

__all__ = ["Format", "get_npu_format", "hifloat8", "npu"]
__all__ += [name for name in dir() if name.startswith("npu_")]
__all__ += [op.npu for op in all_ops().values() if op.npu and op.npu not in __all__]
__getattr__ = declared_function
__version__ = torch.__version__.partition("+")[0]

# For `import torch_npu.npu`, and `from torch_npu.npu.amp import autocast`.
sys.modules[f"{__name__}.npu"] = npu
for _name in ("amp", "memory", "random"):
    sys.modules[f"torch_npu.npu.{_name}"] = getattr(npu, _name)
