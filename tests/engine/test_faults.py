"""Values come from the schedule, so a faulty program is caught."""

from dataclasses import replace

import numpy as np
import pytest

from npusim import Device
from npusim.base import limits
from npusim.base.dtypes import FLOAT32
from npusim.base.errors import BufferOverflowError, DeadlockError, ProgramError
from npusim.base.tensor import Space, Tensor
from npusim.calibration.microbenchmarks import add_kernel
from npusim.program import Compute, Copy, Loop, Program, SetFlag, Step, WaitFlag, group_blocks
from npusim.program.pipes import MTE2, MTE3, S, V

X, Y = np.random.default_rng(0).normal(size=(2, 4000)).astype(np.float32)
TILE = Tensor.at(0, FLOAT32, (64,), space=Space.UB)


def without(stream, drop):
    for item in stream:
        if isinstance(item, Loop):
            yield Loop(item.count, lambda turn, body=item.body: without(body(turn), drop))
        elif not drop(item):
            yield item


def broken_add(drop, buffers=2, timing_only=False):
    device = Device(timing_only=timing_only)
    x, y, z = device.upload(X), device.upload(Y), device.upload(np.zeros_like(X))
    kernel = add_kernel(x, y, z, cores=1, tile_elements=512, buffers=buffers)
    (group,) = kernel.groups
    groups = [group._replace(stream=lambda block: without(group.stream(block), drop))]
    device.launch(replace(kernel, groups=groups))
    return device, z


def launch(device, stream, inputs=(), outputs=(), cores=1):
    kernel = Program("k", "vector", group_blocks([0] * cores, stream), inputs, outputs)
    return device.launch(kernel).kernels[0]


def test_the_whole_program_is_right():
    device, z = broken_add(lambda item: False)
    np.testing.assert_array_equal(device.read(z), X + Y)
    assert device.trace.hazards == []


@pytest.mark.parametrize("timing_only", [False, True])
@pytest.mark.parametrize("buffers", [1, 2])
@pytest.mark.parametrize(("ring", "copy"), [("in", "gm_to_ub"), ("out", "ub_to_gm")])
@pytest.mark.parametrize("flag", ["full", "free"])
def test_any_missing_wait_is_a_hazard(ring, copy, flag, buffers, timing_only):
    def drop(item):
        return isinstance(item, WaitFlag) and item.flag.startswith(f"{ring} {flag}")

    device, _ = broken_add(drop, buffers, timing_only)
    messages = [hazard["message"] for hazard in device.trace.hazards]
    assert any(f"{copy} on" in message and "add on" in message for message in messages)


def test_a_hazard_is_reported_though_the_timing_was_safe():
    # Each store ends long before the loads of the tile that next uses its slot.
    device, z = broken_add(lambda i: isinstance(i, WaitFlag) and i.flag.startswith("out free"))
    np.testing.assert_array_equal(device.read(z), X + Y)
    (hazard,) = device.trace.hazards
    assert "ub_to_gm on vector0 MTE3 and add on vector0 V" in hazard["message"]


@pytest.mark.parametrize(
    ("ring", "flag", "waiter"),
    [("in", "full", "V"), ("in", "free", "MTE2"), ("out", "full", "MTE3"), ("out", "free", "V")],
)
def test_any_missing_set_is_a_deadlock_that_names_the_pipe(ring, flag, waiter):
    with pytest.raises(DeadlockError, match=rf"vector0 {waiter} waits for flag {ring} {flag}"):
        broken_add(
            lambda item: isinstance(item, SetFlag) and item.flag.startswith(f"{ring} {flag}")
        )


@pytest.mark.parametrize(("pipe", "left"), [(MTE3, 0.0), (MTE2, np.nan)])
def test_a_missing_store_or_load_shows_in_the_output(pipe, left):
    device, z = broken_add(lambda item: isinstance(item, Copy) and item.pipe == pipe)
    np.testing.assert_array_equal(device.read(z), np.full_like(X, left))


def test_a_circular_wait_names_both_pipes_and_their_lines():
    program = [WaitFlag(V, "a", source="k.py:1"), SetFlag(V, "b")]
    program += [WaitFlag(MTE2, "b", source="k.py:3"), SetFlag(MTE2, "a")]
    with pytest.raises(DeadlockError, match=r"V waits for flag a at k.py:1\n.*MTE2 .* at k.py:3"):
        launch(Device(), lambda _: program)


def test_a_full_queue_is_no_deadlock():
    work = Compute("abs", np.abs, (TILE,), (TILE,), (Step("abs", FLOAT32, 64),))
    run = launch(Device(), lambda _: [WaitFlag(V, "go"), *[work] * 200, SetFlag(MTE2, "go")])
    assert len(run.instructions) == 1 + 200, "the prologue, and the work"


@pytest.mark.parametrize(("how", "hazards"), [("racing", 1), ("ordered", 0), ("atomic", 0)])
def test_two_cores_that_write_the_same_bytes(how, hazards):
    device = Device()
    out = device.empty([64], FLOAT32)

    def stream(block):
        if how == "ordered" and block == 1:
            yield WaitFlag(MTE3, "turn", shared=True)
        yield Copy(out, TILE, atomic=how == "atomic")
        yield SetFlag(MTE3, "turn", shared=True)

    found = launch(device, stream, [], [out], cores=2).hazards
    assert [hazard.memory for hazard in found].count("GM") == hazards


def test_a_program_can_branch_on_a_value_that_it_loaded():
    device, seen = Device(), []
    x = device.upload(np.full(64, 3, np.float32))

    def stream(_):
        yield from (Copy(TILE, x), SetFlag(MTE2, "in"), WaitFlag(S, "in"))
        steps = (Step("move", FLOAT32, 1),)
        yield Compute("read", lambda values: seen.append(int(values[0])), (), (TILE,), steps, S)
        yield from [Copy(x, TILE)] * seen[0]

    run = launch(device, stream, [x], [x])
    assert (run.written_bytes, run.hazards) == (3 * 256, ())


def test_an_overflow_lists_each_buffer():
    device = Device()
    x = device.upload(X)
    with pytest.raises(BufferOverflowError, match="needs 393216 B, and 910b2 has 196608") as caught:
        device.launch(add_kernel(x, x, x, cores=1, tile_elements=16384, buffers=2))
    assert all(f"{name}: 2 x 65536 B = 131072 B" in str(caught.value) for name in "xyz")


def test_a_tile_past_the_end_of_its_buffer_overflows():
    device = Device()
    x = device.empty([64], FLOAT32)
    with pytest.raises(BufferOverflowError, match="bytes 196576 to 196832 of UB"):
        launch(device, lambda _: [Copy(TILE._replace(address=196576), x)], [x])


def test_a_load_past_its_allocation_is_an_error():
    device = Device()
    x = device.empty([64], FLOAT32)
    with pytest.raises(ProgramError, match="outside allocated"):
        launch(device, lambda _: [Copy(TILE, x.narrow(0, 100, 64))], [x])


def test_a_runaway_program_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "MAX_INSTRUCTIONS", 100)
    work = Compute("idle", lambda: None, (), (), (Step("abs", FLOAT32, 64),))
    with pytest.raises(ProgramError, match="limit of 100"):
        launch(Device(), lambda _: [Loop(100_000, lambda turn: [work])])
