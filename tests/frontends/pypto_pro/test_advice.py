"""Take one sync out of a correct kernel, do what the hazard says, and the kernel is clean."""

import re

import numpy as np
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import npusim
from npusim.frontends.pypto_pro import language as pl

Rows = pl.Tensor[[pl.DYNAMIC, 256], pl.DT_FP32]
# The syncs of a correct kernel: after which of its three steps, and from which pipe to which.
CORRECT = [(0, "MTE2", "V"), (1, "V", "MTE3"), (1, "V", "MTE2"), (2, "MTE3", "V")]
IN_PLACE = [(0, "MTE2", "V"), (1, "V", "MTE3"), (2, "MTE3", "MTE2")]
ADVICE = re.compile(
    r"no sync orders \w+ on \w+ (\w+) .*?(later iteration.*)?"
    r"Set a flag on (\w+) and wait for it on (\w+)"
)
STEPS = {"MTE2": 0, "V": 1, "MTE3": 2}


SOURCE = """
@pl.jit(auto_mutex=False)
def kernel(x: Rows, y: Rows):
    kind = pl.TileType(shape=[{height}, 256], dtype=pl.DT_FP32)
    a = pl.make_tile(kind, addr=0)
    b = {result}
    with pl.section_vector():
        for row in pl.range(0, x.shape[0], {height}):{0}
            pl.load(a, x, [row, 0]){1}
            pl.add(b, a, a)
            for _ in pl.range(0, {repeats}):
                pl.maximum(b, b, b){2}
            pl.store(y, b, [row, 0]){3}
"""
SYNC = """
            pl.system.sync_src(set_pipe=pl.PipeType.{0}, wait_pipe=pl.PipeType.{1}, event_id=0)
            pl.system.sync_dst(set_pipe=pl.PipeType.{0}, wait_pipe=pl.PipeType.{1}, event_id=0)"""


def run(syncs, folder, is_in_place, height, repeats, rounds, **options):
    lines = (
        "".join(SYNC.format(a, b) for at, a, b in syncs if at == step) for step in range(-1, 3)
    )
    result = "a" if is_in_place else "pl.make_tile(kind, addr=0x10000)"
    path = folder / f"kernel{len([*folder.iterdir()])}.py"
    path.write_text(SOURCE.format(*lines, height=height, repeats=repeats, result=result))
    names = {"pl": pl, "Rows": Rows}
    exec(compile(path.read_text(), path, "exec"), names)
    x = np.random.default_rng(0).random((height * rounds, 256), np.float32)
    y = np.zeros_like(x)
    with npusim.Device("950", **options) as device:
        names["kernel"](x, y)
    return device.trace.hazards, (y == 2 * x).all()


@settings(max_examples=30, phases=[Phase.explicit, Phase.generate])
@example(False, 2, 16, 0, 4, False)
@given(
    st.booleans(),
    st.integers(0, 3),
    st.sampled_from([1, 16, 48]),
    st.sampled_from([0, 1, 12]),
    st.integers(2, 9),
    st.booleans(),
)
def test_the_advice_mends_a_kernel_that_lacks_one_sync(
    tmp_path, is_in_place, missing, height, repeats, rounds, timing_only
):
    syncs = [*(IN_PLACE if is_in_place else CORRECT)]
    shape = tmp_path, is_in_place, height, repeats, rounds
    assert run(syncs, *shape) == ([], True)
    _, source, target = syncs.pop(missing % len(syncs))
    hazards, _ = run(syncs, *shape, timing_only=timing_only)
    assert not any("bar_mte2" in hazard["message"] for hazard in hazards if source == "V")
    pipe, is_later, first, second = ADVICE.search(hazards[0]["message"]).groups()
    assert (pipe, first, second) == (source, source, target)
    assert bool(is_later) == (STEPS[target] < STEPS[source])
    assert run([*syncs, (STEPS[second] - 1, first, second)], *shape) == ([], True)
