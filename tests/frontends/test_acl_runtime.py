import subprocess
import sys

import numpy as np
import pytest

import npusim.acl
from npusim import acl
from npusim.base.errors import NpusimWarning

pytestmark = pytest.mark.usefixtures("device")
TO_DEVICE, TO_HOST = acl.ACL_MEMCPY_HOST_TO_DEVICE, acl.ACL_MEMCPY_DEVICE_TO_HOST


def test_the_package_imports_lazily():
    script = "import sys, npusim; assert 'numpy' not in sys.modules; npusim.acl.aclInit"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_init_and_finalize_once_per_device():
    assert acl.aclGetRecentErrMsg() is None
    assert [acl.aclInit(None), acl.aclInit(None)] == [0, 100002]
    with npusim.Device():
        assert acl.aclInit(None) == 0
        assert acl.aclGetRecentErrMsg() is None
    assert "aclInit" in acl.aclGetRecentErrMsg()
    assert [acl.aclFinalize(), acl.aclFinalize()] == [0, 100037]


def test_there_is_one_device():
    assert acl.aclrtGetDeviceCount() == (1, 0)
    assert acl.aclrtSetDevice(1) == acl.aclrtResetDevice(-1) == 107001
    assert acl.aclrtCreateContext(1) == (None, 107001)


def test_destroyed_handles_are_refused():
    stream, context = acl.aclrtCreateStream()[0], acl.aclrtCreateContext(0)[0]
    assert acl.aclrtSynchronizeStream(None) == acl.aclrtSetCurrentContext(context) == 0
    assert acl.aclrtDestroyStream(stream) == acl.aclrtDestroyContext(context) == 0
    assert acl.aclrtSynchronizeStream(stream) == acl.aclrtDestroyStream(stream) == 107003
    assert acl.aclrtSetCurrentContext(context) == 107002
    assert acl.aclrtDestroyStream(None) == acl.aclrtDestroyContext(None) == 100000


def test_malloc_and_free(device):
    free_bytes, total_bytes, _ = acl.aclrtGetMemInfo(acl.ACL_HBM_MEM)
    assert free_bytes == total_bytes == device.product.hbm.size_bytes
    assert acl.aclrtMalloc(0) == acl.aclrtMallocHost(0) == (None, 100000)
    # The padding makes the whole of HBM too much.
    assert acl.aclrtMalloc(total_bytes) == (None, 207001)
    assert "out of memory" in acl.aclGetRecentErrMsg()
    address, _ = acl.aclrtMalloc(total_bytes - 32)
    assert acl.aclrtGetMemInfo(acl.ACL_HBM_MEM)[0] == 0
    assert [acl.aclrtFree(p) for p in (None, address + 4, address, address)] == [
        100000,
        107000,
        0,
        107000,
    ]


def test_bytes_pass_through_every_kind_and_leave_no_trace(device):
    host = np.arange(6, dtype=np.int32).reshape(2, 3)
    a, b = acl.aclrtMalloc(24)[0], acl.aclrtMalloc(24)[0]
    middle, last = acl.aclrtMallocHost(24)[0], np.zeros((2, 3), np.int32, order="F")
    assert acl.aclrtMemcpy(a, 24, host, 24, TO_DEVICE) == 0
    assert acl.aclrtMemcpyAsync(b, 24, a, 24, acl.ACL_MEMCPY_DEVICE_TO_DEVICE, None) == 0
    assert acl.aclrtSynchronizeDevice() == 0
    assert acl.aclrtMemset(b + 4, 20, -1, 4) == 0
    assert acl.aclrtMemcpy(middle, 24, b, 24, acl.ACL_MEMCPY_DEFAULT) == 0
    assert acl.aclrtMemcpy(last, 24, middle, 20, acl.ACL_MEMCPY_HOST_TO_HOST) == 0
    assert last.tolist() == [[0, -1, 2], [3, 4, 0]]
    assert not device.trace.calls


def test_memcpy_statuses():
    host, address = np.zeros(4096, np.uint8), acl.aclrtMalloc(16)[0]
    assert acl.aclrtMemcpy(None, 0, None, 0, TO_DEVICE) == 0
    assert acl.aclrtMemcpy(None, 8, host, 16, TO_DEVICE) == 100000
    assert acl.aclrtMemcpy(address, 16, None, 16, TO_DEVICE) == 100000
    assert acl.aclrtMemcpy(address, 16, host, 16, 99) == 100000
    assert acl.aclrtMemcpy(address, 8, host, 16, TO_DEVICE) == 107000
    assert acl.aclrtMemcpy(address, 16, host, 16, TO_HOST) == 107000
    assert acl.aclrtMemcpy(address, 16, host[:8], 16, TO_DEVICE) == 107000
    assert acl.aclrtMemcpy(address, 4096, host, 4096, TO_DEVICE) == 107000
    assert acl.aclrtMemset(address, 8, 0, 16) == 107000
    host.flags.writeable = False
    assert acl.aclrtMemcpy(host, 16, address, 16, TO_HOST) == 107000


def test_a_timing_only_copy_to_the_host_warns():
    with npusim.Device(timing_only=True):
        host, address = np.ones(4, np.uint8), acl.aclrtMalloc(4)[0]
        assert acl.aclrtMemcpy(address, 4, host, 4, TO_DEVICE) == 0
        with pytest.warns(NpusimWarning, match="timing-only"):
            assert acl.aclrtMemcpy(host, 4, address, 4, TO_HOST) == 0
    assert host.all()


def test_descriptors():
    assert acl.aclCreateScalar(1.2, acl.ACL_FLOAT).value == float(np.float32(1.2))
    assert acl.aclCreateScalar(np.array([3]), acl.ACL_BF16).value == 3.0
    for value in (None, "two", [1, 2], 1j):
        assert acl.aclCreateScalar(value, acl.ACL_FLOAT) is None
    assert acl.aclDestroyTensor(None) == acl.aclDestroyScalar(None) == 0
    assert acl.aclDestroyTensorList(None) == 0
    assert acl.aclDataTypeSize(acl.ACL_BF16) == 2
