"""The vendor's numbers for dtypes, and casts to those that PyTorch lacks, which uint8 holds."""

import torch

from npusim.program.meanings.hifloat8 import HIFLOAT8, decode, encode

hifloat8 = HIFLOAT8
# Each is 256 more than its number in the C API.
int4, float8_e5m2, float8_e4m3fn, float8_e8m0fnu = 285, 291, 292, 293
float4_e2m1fn_x2, float4_e1m2fn_x2 = 296, 297

_NAMES: dict[object, str] = {
    **{int4: "int4", hifloat8: "hifloat8", float8_e8m0fnu: "float8_e8m0"},
    **{float8_e5m2: "float8_e5m2", float8_e4m3fn: "float8_e4m3fn"},
    **{float4_e2m1fn_x2: "float4_e2m1", float4_e1m2fn_x2: "float4_e1m2"},
    **{torch.qint8: "int8", torch.quint8: "uint8", torch.qint32: "int32", torch.quint4x2: "int4"},
    **{torch.float8_e8m0fnu: "float8_e8m0", torch.float4_e2m1fn_x2: "float4_e2m1"},
    # PyTorch's own numbers, which the vendor's functions also take.
    **{0: "uint8", 1: "int8", 3: "int32", 5: "float16", 6: "float32", 15: "bfloat16"},
    **{16: "int4", 23: "float8_e5m2", 24: "float8_e4m3fn"},
}


def format_name(dtype: object) -> str:
    return _NAMES.get(dtype) or str(dtype).removeprefix("torch.")


def npu_dtype_cast(self: torch.Tensor, dtype: object, input_dtype: object = None) -> torch.Tensor:
    """HiFloat8 is converted on the host, so the trace shows only its copies."""
    if input_dtype is hifloat8:
        self = torch.from_numpy(decode(self.cpu().numpy())).to(self.device)
    elif input_dtype is not None and format_name(input_dtype) != format_name(self.dtype):
        raise NotImplementedError(f"npusim does not model input_dtype {format_name(input_dtype)}")
    if dtype is hifloat8:
        return torch.from_numpy(encode(self.detach().cpu().float().numpy())).to(self.device)
    dtype = (
        vars(torch).get(_NAMES.get(dtype, "")) if dtype in (float8_e5m2, float8_e4m3fn) else dtype
    )
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"npu_dtype_cast takes a torch dtype or torch_npu.hifloat8, not {dtype!r}")
    return self.to(dtype)
