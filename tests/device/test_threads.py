"""One device on several threads, and a current device for each."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import torch

import npusim
from npusim import Device
from npusim.device import current_device
from npusim.frontends.pytorch import activate


@pytest.fixture(autouse=True)
def frequent_switches():
    before_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before_s)


def on_threads(job, count):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(job, range(count)))


def test_threads_share_a_device():
    device = Device("a2")

    def job(number):
        with device:
            x = np.full(20_000, number, np.float32)
            return set(npusim.call("aclnnAdd", x, x))

    assert on_threads(job, 24) == [{2 * number} for number in range(24)]
    ops = device.trace.ops
    assert list(ops["start_us"]) == pytest.approx([6.7 * (n + 1) for n in range(24)])
    assert device.memory.allocated_bytes == 0


@pytest.mark.parametrize("is_shared", [True, False])
def test_threads_train_on_their_own_current_device(is_shared):
    activate()
    shared = Device("a2")

    def job(number):
        with shared if is_shared else Device("950"):
            x = torch.full((3000,), float(number)).to("npu").requires_grad_()
            (x[:2000] * x[:2000]).sum().backward()
            return x.grad.cpu().tolist()

    assert on_threads(job, 8) == [[2.0 * number] * 2000 + [0.0] * 1000 for number in range(8)]


def test_a_block_holds_for_its_own_thread():
    together = Barrier(4)

    def job(_):
        with Device("a2") as own:
            together.wait(30)
            is_current = current_device() is own
            together.wait(30)
        return is_current, current_device()

    assert on_threads(job, 4) == [(True, current_device())] * 4


def test_a_block_holds_for_its_own_task():
    async def task(name):
        with Device(name):
            await asyncio.sleep(0)
            return current_device().product.name

    async def both():
        return await asyncio.gather(task("910b4"), task("950pr"))

    assert asyncio.run(both()) == ["910b4", "950pr"]
