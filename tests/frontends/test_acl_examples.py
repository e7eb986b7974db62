"""The vendor's C examples, call for call."""

import numpy as np
import pytest

import npusim
from npusim import acl

ADDS = [2.4, 3.4, 4.4, 5.4, 6.4, 7.4, 8.4, 9.4]
ADD = [1.2, 2.2, 3.2, 5.4, 6.4, 7.4, 9.6, 10.6]
POW = [0, 1, 17.148375, 90.40597]


@pytest.fixture(params=["a2", "a3", "950"])
def stream(request):
    with npusim.Device(request.param) as device:
        assert acl.aclInit(None) == 0
        assert acl.aclrtSetDevice(0) == 0
        stream, status = acl.aclrtCreateStream()
        assert status == 0
        yield stream
        assert acl.aclrtDestroyStream(stream) == 0
        assert acl.aclrtResetDevice(0) == 0
        assert acl.aclFinalize() == 0
        assert device.memory.allocated_bytes == 0
        assert len(device.trace.calls) == 1
        assert device.trace.total_us > 0


def run(op, stream, *arguments):
    size, executor, status = getattr(acl, f"{op}GetWorkspaceSize")(*arguments)
    assert status == 0, acl.aclGetRecentErrMsg()
    workspace = None
    if size > 0:
        workspace, status = acl.aclrtMalloc(size, acl.ACL_MEM_MALLOC_HUGE_FIRST)
        assert status == 0
    assert getattr(acl, op)(workspace, size, executor, stream) == 0, acl.aclGetRecentErrMsg()
    assert acl.aclrtSynchronizeStream(stream) == 0
    if size > 0:
        assert acl.aclrtFree(workspace) == 0


def release(*pairs):
    for address, tensor in pairs:
        assert acl.aclDestroyTensor(tensor) == 0
        assert acl.aclrtFree(address) == 0


@pytest.mark.parametrize("op", ["aclnnAdds", "aclnnInplaceAdds"])
def test_adds(op, stream, create_tensor, copy_out):
    x_address, x = create_tensor(range(8), [4, 2])
    out_address, out = create_tensor([0] * 8, [4, 2])
    other = acl.aclCreateScalar(2.0, acl.ACL_FLOAT)
    alpha = acl.aclCreateScalar(1.2, acl.ACL_FLOAT)
    run(op, stream, x, other, alpha, *([] if "Inplace" in op else [out]))
    assert copy_out(x_address if "Inplace" in op else out_address, 8) == pytest.approx(ADDS)
    assert acl.aclDestroyScalar(other) == acl.aclDestroyScalar(alpha) == 0
    release((x_address, x), (out_address, out))


@pytest.mark.parametrize("op", ["aclnnAdd", "aclnnInplaceAdd"])
def test_add(op, stream, create_tensor, copy_out):
    x_address, x = create_tensor(range(8), [4, 2])
    other_address, other = create_tensor([1, 1, 1, 2, 2, 2, 3, 3], [4, 2])
    out_address, out = create_tensor([0] * 8, [4, 2])
    alpha = acl.aclCreateScalar(1.2, acl.ACL_FLOAT)
    run(op, stream, x, other, alpha, *([] if "Inplace" in op else [out]))
    assert copy_out(x_address if "Inplace" in op else out_address, 8) == pytest.approx(ADD)
    assert acl.aclDestroyScalar(alpha) == 0
    release((x_address, x), (other_address, other), (out_address, out))


@pytest.mark.parametrize("op", ["aclnnPowTensorScalar", "aclnnInplacePowTensorScalar"])
def test_pow(op, stream, create_tensor, copy_out):
    x_address, x = create_tensor(range(4), [2, 2])
    out_address, out = create_tensor([0] * 4, [2, 2])
    exponent = acl.aclCreateScalar(4.1, acl.ACL_FLOAT)
    run(op, stream, x, exponent, *([] if "Inplace" in op else [out]))
    assert copy_out(x_address if "Inplace" in op else out_address, 4) == pytest.approx(POW)
    assert acl.aclDestroyScalar(exponent) == 0
    release((x_address, x), (out_address, out))


@pytest.mark.parametrize("form", ["device tensor", "host tensor", "scalar", "V2"])
def test_foreach_addcdiv(form, stream, create_tensor, copy_out):
    first = [create_tensor(range(1, 7), [2, 3]) for _ in range(4)]
    second = [create_tensor([7, 8, 9], [1, 3]) for _ in range(4)]
    lists = [acl.aclCreateTensorList([a, b]) for (_, a), (_, b) in zip(first, second, strict=True)]
    scalar_address, scalar = create_tensor([1.2], [1])
    if form == "host tensor":
        host = np.array([1.2], np.float32)
        scalar = acl.aclCreateTensor([1], acl.ACL_FLOAT, [1], 0, acl.ACL_FORMAT_ND, [1], host)
    elif form != "device tensor":
        scalar = acl.aclCreateScalar(1.2, acl.ACL_FLOAT)
    op = "aclnnForeachAddcdivScalar" + ("V2" if form == "V2" else "")
    run(op, stream, *lists[:3], scalar, lists[3])
    assert copy_out(first[3][0], 6) == pytest.approx([2.2, 3.2, 4.2, 5.2, 6.2, 7.2])
    assert copy_out(second[3][0], 3) == pytest.approx([8.2, 9.2, 10.2])
    assert [acl.aclDestroyTensorList(tensors) for tensors in lists] == [0] * 4
    for address in [scalar_address, *(address for address, _ in first + second)]:
        assert acl.aclrtFree(address) == 0
