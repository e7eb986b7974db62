import numpy as np
import pytest

import npusim
from npusim import acl


@pytest.fixture
def device():
    with npusim.Device("a2") as device:
        yield device


@pytest.fixture
def create_tensor():
    """The helper of the vendor's examples: allocate, copy in, describe."""

    def create(values, shape, data_type=acl.ACL_FLOAT, dtype=np.float32):
        host = np.array(values, dtype)
        address, status = acl.aclrtMalloc(host.nbytes, acl.ACL_MEM_MALLOC_HUGE_FIRST)
        assert status == acl.ACL_SUCCESS
        status = acl.aclrtMemcpy(
            address, host.nbytes, host, host.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE
        )
        assert status == acl.ACL_SUCCESS
        strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        return address, acl.aclCreateTensor(
            shape, data_type, strides, 0, acl.ACL_FORMAT_ND, shape, address
        )

    return create


@pytest.fixture
def copy_out():
    def copy(address, count, dtype=np.float32):
        host = np.zeros(count, dtype)
        status = acl.aclrtMemcpy(
            host, host.nbytes, address, host.nbytes, acl.ACL_MEMCPY_DEVICE_TO_HOST
        )
        assert status == acl.ACL_SUCCESS
        return host.tolist()

    return copy
