"""The parts of the Triton front end that need no Triton."""

from functools import cache

import numpy as np
import pytest

from npusim.frontends.triton import patterns, sampling


@pytest.mark.parametrize(
    ("grid", "kind", "most"),
    [
        ((60_000, 1, 1), lambda i: i == 59_999, 10),
        ((5000, 1, 1), lambda i: min(2, max(0, i - 1233)), 40),
        ((300, 7, 1), lambda i: (i // 7 == 299) + 2 * (i % 7 == 6), 25),
    ],
)
def test_a_few_instances_find_the_kinds_of_a_regular_grid(grid, kind, most):
    kind_of = cache(kind)
    stands_for, is_regular = sampling.sample(grid, kind_of, lambda: False)
    assert is_regular and kind_of.cache_info().currsize <= most
    assert [kind(int(i)) for i in stands_for] == [kind(i) for i in range(np.prod(grid))]


@pytest.mark.parametrize("period", [2, 8, 32, 64])
def test_an_irregular_grid_keeps_its_mean(period):
    stands_for, is_regular = sampling.sample((8192, 1, 1), lambda i: i % period, lambda: False)
    assert not is_regular
    assert (stands_for % period).mean() == pytest.approx((period - 1) / 2, rel=0.05)


@pytest.mark.parametrize("view", [np.s_[2:5, 1:4, 0], np.s_[::2, :, ::-3], np.s_[1, 2, 3:4]])
def test_offsets_give_back_their_view(view):
    offsets = np.arange(6 * 7 * 8).reshape(6, 7, 8)[view].ravel()
    shape, strides, _ = patterns.strided(offsets)
    assert (offsets[0] + np.tensordot(strides, np.indices(shape), 1).ravel() == offsets).all()
    assert patterns.strided(np.array([0, 1, 2, 10, 11, 13])) is None
