"""What scripts import as `torch_npu`. The device itself does not need it."""

# ruff: noqa: E402, F401
import sys

from npusim.frontends.pytorch import activate

activate()

import torch

from npusim.frontends.lacking import lacking_attribute
from npusim.frontends.pytorch import npu
from npusim.frontends.pytorch.torch_npu import optim, profiler
from npusim.frontends.pytorch.torch_npu.casts import (
    float4_e1m2fn_x2,
    float4_e2m1fn_x2,
    float8_e4m3fn,
    float8_e5m2,
    float8_e8m0fnu,
    hifloat8,
    int4,
)
from npusim.frontends.pytorch.torch_npu.formats import (
    Format,
    empty_with_format,
    get_npu_format,
    npu_format_cast,
    npu_format_cast_,
    npu_trans_quant_param,
)
from npusim.frontends.pytorch.torch_npu.offered import offer

globals().update(offer())
__all__ = ["Format", "empty_with_format", "get_npu_format", "hifloat8", "npu", "optim"]
__all__ += ["profiler"]
__all__ += [name for name in dir() if name.startswith(("npu_", "float", "int"))]
__version__ = torch.__version__.partition("+")[0]

# For `import torch_npu.npu`, and `from torch_npu.npu.amp import autocast`.
sys.modules[f"{__name__}.npu"] = npu
for _name in npu._SUBMODULES:
    sys.modules[f"torch_npu.npu.{_name}"] = getattr(npu, _name)


def __getattr__(name: str) -> object:
    """An op may have been declared since this module was imported."""
    if name.startswith("npu_") and name in (functions := offer()):
        return functions[name]
    lacking_attribute("torch_npu", name)
