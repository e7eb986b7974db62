"""Running an op beside PyTorch on the CPU."""

import ml_dtypes
import numpy as np
import torch

TOLERANCES = {
    torch.float16: 1e-3,
    torch.bfloat16: 2**-7,
    torch.float32: 1e-5,
    torch.complex64: 1e-4,
    torch.float64: 1e-12,
    torch.complex128: 1e-11,
}


def to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.float().numpy().astype(ml_dtypes.bfloat16)
    return tensor.numpy()


def to_torch(array):
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array)


def sample(shape, dtype, seed=0, specials=False):
    """Integers over their whole range; floats around 1, with NaN and infinities if asked."""
    generator = torch.Generator().manual_seed(seed)
    if dtype == torch.bool:
        return torch.rand(shape, generator=generator) < 0.5
    if not (dtype.is_floating_point or dtype.is_complex):
        limits = torch.iinfo(dtype)
        return torch.randint(limits.min, limits.max, shape, generator=generator, dtype=dtype)
    values = torch.randn(shape, generator=generator, dtype=dtype) * 2
    if specials and dtype.is_floating_point:
        odd = [float("nan"), float("inf"), -float("inf"), 0.0, torch.finfo(dtype).max]
        values.view(-1)[seed : seed + len(odd)] = torch.tensor(odd, dtype=dtype)
    return values


def assert_same(device, result, expected, tolerance=None):
    tolerance = TOLERANCES.get(expected.dtype, 0) if tolerance is None else tolerance
    actual = to_torch(device.read(result))
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    assert device.trace.hazards == []


def kernel_names(device):
    return [kernel.name for kernel in device.trace.calls[-1].kernels]
