import numpy as np
import pytest

import npusim
from npusim import acl

pytestmark = pytest.mark.usefixtures("device")


def describe(
    shape=(4,),
    data_type=acl.ACL_FLOAT,
    strides=None,
    offset=0,
    layout=acl.ACL_FORMAT_ND,
    storage=None,
    data=None,
):
    return acl.aclCreateTensor(shape, data_type, strides, offset, layout, storage or shape, data)


def increment(x):
    one = acl.aclCreateScalar(1, acl.ACL_INT32)
    return acl.aclnnInplaceAddsGetWorkspaceSize(x, one, one)


def foreach(tensor, scalar):
    tensors = acl.aclCreateTensorList([tensor])
    return acl.aclnnForeachAddcdivScalarGetWorkspaceSize(
        tensors, tensors, tensors, scalar, tensors
    )[2]


def test_an_executor_runs_once(device, create_tensor, copy_out):
    address, x = create_tensor([0], [1])
    size, executor, _ = increment(x)
    assert size == 0
    assert not device.trace.calls
    assert [acl.aclnnInplaceAdds(None, 0, executor, None) for _ in range(2)] == [0, 161001]
    assert "Repeatable" in acl.aclGetRecentErrMsg()
    assert copy_out(address, 1) == [1]


def test_a_repeatable_executor_runs_until_destroyed(create_tensor, copy_out):
    address, x = create_tensor([0], [1])
    executor = increment(x)[1]
    assert acl.aclSetAclOpExecutorRepeatable(executor) == 0
    assert [acl.aclnnInplaceAdds(None, 0, executor, None) for _ in range(3)] == [0, 0, 0]
    assert acl.aclDestroyAclOpExecutor(executor) == 0
    assert acl.aclnnInplaceAdds(None, 0, executor, None) == 161001
    assert copy_out(address, 1) == [3]
    assert acl.aclDestroyAclOpExecutor(None) == acl.aclSetAclOpExecutorRepeatable(None) == 561103


def test_a_strided_view_runs_in_the_callers_workspace(device, create_tensor, copy_out):
    address, _ = create_tensor([0] * 6, [6])
    x = describe([3], strides=[2], offset=1, storage=[6], data=address)
    size, executor, _ = increment(x)
    assert size > 0
    assert acl.aclnnInplaceAdds(None, size, executor, None) == 161001
    workspace, _ = acl.aclrtMalloc(size)
    assert acl.aclnnInplaceAdds(workspace, size, executor, None) == 161001
    assert acl.aclnnInplaceAdds(workspace, size - 1, increment(x)[1], None) == 161002
    held_bytes = device.memory.peak_bytes
    assert acl.aclnnInplaceAdds(workspace, size, increment(x)[1], None) == 0
    assert device.memory.peak_bytes == held_bytes
    assert copy_out(address, 6) == [0, 1] * 3


def test_phase_two_refuses_what_would_fault(create_tensor):
    address, x = create_tensor([0], [1])
    assert acl.aclnnInplaceAdds(None, 0, None, None) == 161001
    executor = increment(x)[1]
    with npusim.Device():
        assert acl.aclnnInplaceAdds(None, 0, executor, None) == 161002
        foreign_stream, _ = acl.aclrtCreateStream()
    assert acl.aclnnInplaceAdds(None, 0, increment(x)[1], foreign_stream) == 361001
    for faulty in (describe(), describe([4096], data=address)):
        assert acl.aclnnInplaceAdds(None, 0, increment(faulty)[1], None) == 361001
    acl.aclrtFree(address)
    assert acl.aclnnInplaceAdds(None, 0, increment(x)[1], None) == 361001


@pytest.mark.parametrize(
    ("x", "status", "cause"),
    [
        (None, 161001, "selfRef is null"),
        (2.0, 161002, "must be an aclTensor"),
        (describe(data_type=acl.ACL_INT4), 161002, "aclDataType 29"),
        (describe(data_type=acl.ACL_UINT32), 161002, "uint32"),
        (describe([-1]), 161002, "negative"),
        (describe([2, 2], strides=[1]), 161002, "strides"),
        (describe(data=np.zeros(4, np.float32)), 161002, "device address"),
        (describe(strides=[2]), 561103, "storage"),
        (describe(strides=[-1], offset=2), 561103, "storage"),
    ],
)
def test_phase_one_gives_a_status_and_a_cause(x, status, cause):
    assert increment(x) == (0, None, status)
    assert cause in acl.aclGetRecentErrMsg()


def test_null_is_found_before_any_other_fault():
    assert acl.aclnnInplacePowTensorScalarGetWorkspaceSize(describe([-1]), None)[2] == 161001
    assert foreach(None, describe([1])) == 161001


def test_an_empty_tensor_needs_no_memory(device):
    size, executor, status = increment(describe([0, 3]))
    assert (size, status, acl.aclnnInplaceAdds(None, 0, executor, None)) == (0, 0, 0)
    assert device.trace.calls[0].kernels == ()


def test_only_lists_refuse_private_formats():
    x = describe(layout=acl.ACL_FORMAT_FRACTAL_NZ)
    assert increment(x)[2] == 0
    assert foreach(x, describe([1])) == 161002
    assert foreach(describe(layout=acl.ACL_FORMAT_NCHW), describe([1])) == 0


@pytest.mark.parametrize("data", [None, np.ones(2, np.float32)])
def test_the_scalar_tensor_has_the_same_rules_on_host_and_device(data):
    assert foreach(describe(), describe([2], data=data)) == 561103
    assert foreach(describe(), describe([1], acl.ACL_INT32, data=data)) == 161002


def test_destroying_a_list_destroys_its_tensors():
    x = describe()
    acl.aclDestroyTensorList(acl.aclCreateTensorList([x]))
    assert increment(x)[2] == 161001
    assert "destroyed" in acl.aclGetRecentErrMsg()


def test_phase_1_takes_the_vendor_s_parameter_names(device, create_tensor):
    _, x = create_tensor([1, 2], [2])
    two = acl.aclCreateScalar(2.0, acl.ACL_FLOAT)
    *_, status = acl.aclnnPowTensorScalarGetWorkspaceSize(out=x, exponent=two, self=x)
    assert status == acl.ACLNN_SUCCESS
    with pytest.raises(TypeError, match=r"WorkspaceSize\(self, exponent, out\): missing.*'out'"):
        acl.aclnnPowTensorScalarGetWorkspaceSize(x, two)
