"""Storage formats, and the encoding of scales for the FIX pipe.

A format is a label on a storage. The bytes stay row-major, and a kernel reads the label.
"""

import warnings
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

from npusim.base.errors import InputError, NpusimWarning
from npusim.frontends.capturing import recorded
from npusim.frontends.pytorch import switches
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.tensor_storage import block_of, describe, host_view
from npusim.program.meanings.fixpipe import OFFSET_SHIFT, SIGNED_BIT

# The FIX pipe keeps a scale's sign, its exponent and ten bits of its mantissa.
_KEPT_BITS, _HALF_STEP = 0xFFFFE000, 0x1000


class Format(IntEnum):
    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54

    def __str__(self) -> str:
        return self.name


def _blocks(format: Format) -> str | None:
    """What TransData calls a format that keeps an axis in blocks, or None for a plain one."""
    name = format.name.partition("_C0")[0]
    return name if "FRACTAL" in name or "C1" in name else None


def _plain(tensor: Tensor) -> Format:
    return {4: Format.NCHW, 5: Format.NCDHW}.get(tensor.ndim, Format.ND)


def get_npu_format(self: Tensor) -> Format:
    block_of(self)
    return getattr(self.untyped_storage(), "npu_format", _plain(self))


def npu_format_cast(
    self: Tensor, acl_format: int | Tensor, *, customize_dtype: Any = None, input_dtype: Any = None
) -> Tensor:
    """The tensor in a format, or in that of another tensor. The dtypes change only the padding."""
    old, new = get_npu_format(self), _format_for(self, acl_format)
    result = self
    if new is not old and (_blocks(old) or _blocks(new)):
        result = _Converted.apply(self, old, new)  # type: ignore[no-untyped-call]
        if new is Format.ND and self.ndim == 4:
            new = Format.NCHW
    return _labelled(result, new)


def npu_format_cast_(self: Tensor, src: int | Tensor, **dtypes: Any) -> Tensor:
    """Change the format in place, or copy a tensor into the format that `self` has."""
    if isinstance(src, Tensor):
        return self.copy_(src)
    self.data = npu_format_cast(self.data, src, **dtypes)
    return self


def empty_with_format(size: Sequence[int], *, acl_format: int = 2, **options: Any) -> Tensor:
    tensor = torch.empty(size, device=options.pop("device", None) or "npu", **options)
    block_of(tensor)
    return _labelled(tensor, _format_for(tensor, acl_format))


def _labelled(tensor: Tensor, format: Format) -> Tensor:
    vars(tensor.untyped_storage()).update(npu_format=format, is_fractal_nz="NZ" in format.name)
    return tensor


def _format_for(tensor: Tensor, wanted: int | Tensor) -> Format:
    if isinstance(wanted, Tensor):
        wanted = get_npu_format(wanted)
    if wanted not in list(Format)[1:]:
        known = ", ".join(f"{each.value} ({each})" for each in list(Format)[1:])
        raise InputError(f"npu_format_cast: there is no format {wanted}; give one of {known}")
    blocks = _blocks(Format(wanted))
    if blocks == "FRACTAL_NZ" and tensor.ndim < 2:
        cause = "FRACTAL_NZ takes two dimensions or more"
    elif blocks not in (None, "FRACTAL_NZ") and not switches.settings.internal_formats:
        cause = "torch.npu.config.allow_internal_format is False"
    else:
        return Format(wanted)
    warnings.warn(f"{cause}, so the tensor keeps a plain format", NpusimWarning, stacklevel=3)
    return _plain(tensor)


class _Converted(torch.autograd.Function):
    """A copy, timed as a TransData out of the old blocks and one into the new."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, old: Format, new: Format) -> Tensor:
        return _Converted._copy(tensor, old, new)

    @staticmethod
    @recorded
    def _copy(tensor: Tensor, old: Format, new: Format) -> Tensor:
        tensor = tensor.contiguous()
        source, result = block_of(tensor), torch.empty_like(tensor)
        for format, to_blocked in ((old, False), (new, True)):
            if blocks := _blocks(format):
                plain = describe(tensor if to_blocked else result)
                call(source.device, "aclnnNpuFormatCast", plain, blocks, to_blocked)
        block_of(result).known = source.known
        if source.known or not source.device.timing_only:
            host_view(result).copy_(host_view(tensor))
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return upstream, None, None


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
