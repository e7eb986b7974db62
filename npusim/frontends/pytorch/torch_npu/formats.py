"""Storage formats, and the encoding of scales for the FIX pipe."""

import torch
from torch import Tensor

from npusim.base.errors import InputError
from npusim.program.meanings.fixpipe import OFFSET_SHIFT, SIGNED_BIT

_ND, _FRACTAL_NZ = 2, 29
# The FIX pipe keeps a scale's sign, its exponent and ten bits of its mantissa.
_KEPT_BITS, _HALF_STEP = 0xFFFFE000, 0x1000


def npu_format_cast(self: Tensor, acl_format: int) -> Tensor:
    """A copy labelled with the format. Its bytes stay row-major, and a kernel reads the label."""
    if acl_format not in (_ND, _FRACTAL_NZ):
        raise InputError(
            f"npu_format_cast: give format 2 (ND) or 29 (FRACTAL_NZ), not {acl_format}"
        )
    result = self.clone(memory_format=torch.contiguous_format)
    vars(result)["is_fractal_nz"] = acl_format == _FRACTAL_NZ
    return result


def get_npu_format(self: Tensor) -> int:
    return _FRACTAL_NZ if getattr(self, "is_fractal_nz", False) else _ND


def npu_trans_quant_param(
    scale: Tensor, offset: Tensor | None = None, round_mode: int = 0
) -> Tensor:
    """Scale words. Mode 0 cuts a scale to the bits that are kept, and 1 rounds it to them."""
    if scale.dtype is not torch.float32 or round_mode not in (0, 1):
        raise InputError("npu_trans_quant_param: give a float32 scale, and a round_mode of 0 or 1")
    bits = scale.cpu().view(torch.int32).long()
    if round_mode:
        bits = bits + _HALF_STEP - 1 + (bits // (2 * _HALF_STEP) & 1)
    words = bits & _KEPT_BITS | SIGNED_BIT
    if offset is not None:
        words = words | (offset.cpu().round().clamp(-256, 255).long() & 0x1FF) << OFFSET_SHIFT
    return words.to(scale.device)
