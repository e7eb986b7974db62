import sys

import numpy as np
import pytest
import torch

import npusim
from npusim import acl
from npusim.device import device


@pytest.fixture
def cards(monkeypatch):
    monkeypatch.setattr(device, "_default", [])
    monkeypatch.setattr(device, "_entered", device.ContextVar("entered", default=()))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    npusim.install("a2", devices=2)
    return npusim.cards()


def test_a_bare_npu_is_the_current_card(cards):
    x = torch.ones(2)
    with torch.npu.device(1):
        made = [x.npu(), x.to("npu"), x.to(device="npu"), torch.tensor([1], device="npu")]
        made += [torch.arange(2, device="npu"), torch.nn.Linear(2, 2).to("npu").weight]
        with torch.device("npu"):
            made += [torch.tensor([1]), torch.zeros(2)]
        assert (torch.npu.current_device(), torch.npu.current_stream().device.index) == (1, 1)
    assert {str(tensor.device) for tensor in made} == {"npu:1"}
    assert not cards[0].trace.calls
    assert (str(x.to("npu").device), torch.npu.device_count()) == ("npu:0", 2)
    with pytest.raises(RuntimeError, match="devices 0 to 1"):
        x.to("npu:2")
    with pytest.raises(RuntimeError, match="two devices, npu:0 and npu:1"):
        x.npu(0) + x.npu(1)


def test_a_model_on_two_cards_has_the_cpus_gradients(cards):
    def gradients(first, second):
        torch.manual_seed(0)
        a, b = (torch.randn(4, 4).to(place).requires_grad_() for place in (first, second))
        ((a @ a).T.to(second) @ b).square().sum().backward()
        assert (a.grad.device, b.grad.device) == (a.device, b.device)
        return a.grad.cpu(), b.grad.cpu()

    torch.testing.assert_close(gradients("npu:0", "npu:1"), gradients("cpu", "cpu"))


def test_a_copy_between_cards_waits_for_its_source(cards):
    x = torch.ones(256, 256, device="npu:0")
    cards[0].timeline.hold(0, 5000)
    x.neg_().to("npu:1")
    made, sent, received = *cards[0].trace.calls[-2:], cards[1].trace.calls[-1]
    assert (sent.op, received.op) == ("HcclSend", "HcclRecv")
    assert received.start_us == sent.start_us == made.end_us > 5000


def test_the_runtime_copies_between_cards(cards):
    values, back = np.arange(64, dtype=np.uint8), np.zeros(64, np.uint8)
    assert acl.aclrtGetDeviceCount() == (2, 0)
    first, _ = acl.aclrtMalloc(64)
    assert acl.aclrtMemcpy(first, 64, values, 64, acl.ACL_MEMCPY_HOST_TO_DEVICE) == 0
    assert (acl.aclrtSetDevice(1), acl.aclrtGetDevice()) == (0, (1, 0))
    second, _ = acl.aclrtMalloc(64)
    assert acl.aclrtMemcpy(back, 64, first, 64, acl.ACL_MEMCPY_DEVICE_TO_HOST) != 0
    assert acl.aclrtMemcpy(second, 64, first, 64, acl.ACL_MEMCPY_DEVICE_TO_DEVICE) == 0
    assert acl.aclrtMemcpy(back, 64, second, 64, acl.ACL_MEMCPY_DEVICE_TO_HOST) == 0
    assert (back == values).all()
    assert acl.aclrtFree(first) == cards[0].memory.allocated_bytes == 0
    assert acl.aclrtSetDevice(2) == acl.ACL_ERROR_RT_INVALID_DEVICEID
