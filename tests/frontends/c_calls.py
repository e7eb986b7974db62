"""Calling an aclnn function with PyTorch's tensors, and checking what it writes."""

from typing import NamedTuple

import numpy as np
import torch

from npusim import acl
from npusim.frontends.acl.descriptors import DTYPES
from npusim.frontends.acl.signatures import functions
from tests.oracle import to_numpy, to_torch

CODES = {dtype.numpy: code for code, dtype in DTYPES.items()}


def rand(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)) * 4 - 2


class Out:
    """An argument that must hold `expected` afterwards. It starts as `before`, or as zeros."""

    def __init__(self, expected, before=None):
        self.expected = expected.detach()
        self.before = torch.zeros_like(self.expected) if before is None else before


class Codes(NamedTuple):
    """Bytes or an `Out` of them, for a dtype that has `packing` values in each byte."""

    held: object
    data_type: int
    packing: int = 1


def outs(results):
    return [Out(result) for result in results]


def descriptor(kind, value, written):
    if value is None:
        return None
    if kind in ("tensor", "numbers", "codes"):
        value, data_type, packing = value if isinstance(value, Codes) else (value, None, 1)
        host = to_numpy((value.before if isinstance(value, Out) else value).detach().contiguous())
        address, _ = acl.aclrtMalloc(host.nbytes + 1)
        acl.aclrtMemcpy(address, host.nbytes, host, host.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE)
        if isinstance(value, Out):
            written.append((address, np.empty_like(host), value.expected))
        shape = host.shape and (*host.shape[:-1], host.shape[-1] * packing)
        return acl.aclCreateTensor(
            shape, data_type or CODES[host.dtype], None, 0, 2, shape, address
        )
    if kind == "scalar":
        return acl.aclCreateScalar(value, acl.ACL_INT32 if type(value) is int else acl.ACL_FLOAT)
    if kind == "list":
        return acl.aclCreateTensorList([descriptor("tensor", each, written) for each in value])
    if kind == "scalars":
        return acl.aclCreateScalarList([descriptor("scalar", each, written) for each in value])
    create = {"ints": acl.aclCreateIntArray, "bools": acl.aclCreateBoolArray}.get(kind)
    return create(value) if create else value


def named(name, **values):
    """A call whose other arguments are null or 0."""
    parameters = functions()[f"aclnn{name}"].parameters
    given = [values.pop(p.name, None if "*" in p.c_type else 0) for p in parameters]
    assert not values
    return name, *given


def first_phase(name, *values):
    written, parameters = [], functions()[f"aclnn{name}"].parameters
    given = [descriptor(p.kind, v, written) for p, v in zip(parameters, values, strict=True)]
    return (*getattr(acl, f"aclnn{name}GetWorkspaceSize")(*given), written)


def check(name, *values):
    size, executor, status, written = first_phase(name, *values)
    workspace = acl.aclrtMalloc(size)[0] if size else None
    status = status or getattr(acl, f"aclnn{name}")(workspace, size, executor, None)
    assert status == 0, acl.aclGetRecentErrMsg()
    acl.aclrtSynchronizeStream(None)
    for address, host, expected in written:
        acl.aclrtMemcpy(host, host.nbytes, address, host.nbytes, acl.ACL_MEMCPY_DEVICE_TO_HOST)
        slack = {torch.float32: 1e-4, torch.float16: 4e-3, torch.int8: 1}.get(expected.dtype, 0)
        relative = slack if expected.is_floating_point() else 0
        torch.testing.assert_close(to_torch(host), expected, rtol=relative, atol=slack)
    return written


def gradients(function, upstream, *inputs):
    leaves = [each.clone().requires_grad_() for each in inputs]
    return torch.autograd.grad(function(*leaves), leaves, upstream)


def quantised(values):
    scale = values.abs().amax(-1) / 127
    return Out((values / scale[:, None]).round().to(torch.int8)), Out(scale)
