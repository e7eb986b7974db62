"""Casts, with HiFloat8, which PyTorch lacks: a tensor holds its codes as uint8."""

import torch

from npusim.program.meanings.hifloat8 import HIFLOAT8, decode, encode

hifloat8 = HIFLOAT8


def npu_dtype_cast(self: torch.Tensor, dtype: object, input_dtype: object = None) -> torch.Tensor:
    """HiFloat8 is converted on the host, so the trace shows only its copies."""
    if input_dtype is hifloat8:
        self = torch.from_numpy(decode(self.cpu().numpy())).to(self.device)
    if dtype is hifloat8:
        return torch.from_numpy(encode(self.detach().cpu().float().numpy())).to(self.device)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"npu_dtype_cast takes a torch dtype or torch_npu.hifloat8, not {dtype!r}")
    return self.to(dtype)
