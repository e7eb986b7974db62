"""A kernel that never ends says where it is looping, and is stopped."""

import numpy as np
import pytest

import npusim
from npusim.base import limits, runaway
from npusim.base.errors import ProgramError
from npusim.frontends.pypto_pro import language as pl

Flat = pl.Tensor[[1, 64], pl.DT_FP32]


@pl.jit()
def loading(x: Flat):
    tile = pl.make_tile(pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addr=0, size=256)
    with pl.section_vector():
        for _ in pl.range(0, 1 << 40):
            pl.load(tile, x, [0, 0])


@pl.jit()
def spinning(x: Flat):
    with pl.section_vector():
        turn = 0
        while turn >= 0:
            turn = turn % 7 + 1


@pytest.mark.parametrize(("kernel", "line"), [(loading, 19), (spinning, 26)])
def test_it_reports_its_line_before_the_limit(kernel, line, monkeypatch, caplog):
    monkeypatch.setattr(runaway, "FIRST_REPORT", 4096)
    monkeypatch.setattr(limits, "MAX_INSTRUCTIONS", 10_000)
    with npusim.Device("950"), pytest.raises(ProgramError, match=f"test_endless.py:{line}"):
        kernel(np.zeros((1, 64), np.float32))
    assert len(caplog.messages) == 2
    assert all(f"test_endless.py:{line}" in message for message in caplog.messages)
