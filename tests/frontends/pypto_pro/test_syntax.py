"""Python that the vendor's parser refuses, each beside a twin that it takes."""

import math

import numpy as np
import pytest

import npusim
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, UnsupportedError
from tests.tile_snippets import NAMES, Rows, X, defined, launch, twins


def half(value, by=2):
    return value // by


def total(count):
    return sum(each for each in range(count + 1)) if count else total(1)


def nudge(y):
    y[0, 1] = pl.get_block_idx()


@pl.vector_function
def fills(t):
    vf.store_align(t, vf.full(1.0), vf.create_mask())  # noqa: F821


@pl.vector_function
def returns(t):
    return


@pl.vector_function
def calls_plain(t):
    vf.store_align(t + half(t), vf.full(1.0), vf.create_mask())  # noqa: F821
    nudge(t)


HELPERS = {each.__name__: each for each in (half, total, fills, returns, calls_plain)}
HELPERS |= {"math": math, "OFF": False, "ON": True}


# Each clean twin leaves 3 in y[0, 0].
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("for i in <<|pl.>>range(4):\n    y[0, 0] = i", r"`for` over `range\(4\)`; use pl.range"),
        ("for i in <<(1, 3)|pl.range(1, 4)>>:\n    y[0, 0] = i", "use pl.range"),
        ("y[0, 0] = <<np.minimum|pl.min>>(n + 5, 3)", r"np.minimum\(\) on run-time values"),
        ("y[0, 0] = math.isqrt(<<n|9>>)", "math.isqrt"),
        ("y[0, 0] = abs(<<x[0, 3]|-3>>)", r"abs\(\) on run-time"),
        ("y[0, 0] = <<max(n, 1, 3)|max(n, max(1, 3))>>", "nest the calls"),
        ("<<print|pl.printf>>('')\ny[0, 0] = 3", "use pl.printf"),
        ("y[0, 0] = <<n|2>> ** 2 - 1", r"`\*\*`"),
        ("y[0, 0] = 3 if <<1 < n < 3|1 < n and n < 3>> else 0", "chained comparison"),
        ("y[0, 0] = [k + <<n|2>> for k in (0, 1)][1]", "comprehension"),
        ("y[0, 0] = {1: <<n|3>>}[1]", "dict"),
        ("<<a = b = 3|a = 3>>\ny[0, 0] = a", "chained assignment"),
        ("<<y[0, 0], b|a, b>> = 3, 3\ny[0, 0] = b", "unpacking"),
        ("a: DT_INT32<<| = 3>>\ny[0, 0] = 3", "annotation without a value"),
        ("<<import os|pass>>\ny[0, 0] = 3", "`import`"),
        ("<<assert n|pl.pto_assert(n > 0)>>\ny[0, 0] = 3", "pl.pto_assert"),
        ("y[0, 0] = 3\nreturn<< n|>>", "`return` of a value"),
        ("y[0, 0] = half(n * 3, <<by=|>>2)", "keyword arguments to half"),
        ("y[0, 0] = total(<<n|2>>)", "recursive call of total"),
        ("y[0, 0] = 3\n<<returns|fills>>(tile(0))", "`return` in a vector function"),
        ("y[0, 0] = 3\n<<calls_plain|fills>>(tile(0))", "mark it @pl.vector_function"),
        ("y[0, 0] = 3\ntile(<<n|2>>)", "run-time value as the mutex_ids"),
        ("y[0, 0] = 3\npl.TileType([x.shape[<<0|1>>], 8], DT_FP32)", "run-time value as the shape"),
        ("if pl.constexpr(<<n > 0|ON>>):\n    y[0, 0] = 3", "condition of pl.constexpr"),
        ("y[0, 0] = <<pl.constexpr(3)|3>>", "whole condition"),
        ("y[0, 0] = 3\npl.system.bar_<<m|mte2>>()", "in a vector section"),
        # A branch is compiled even if it is not taken, unless its condition is a constant.
        ("y[0, 0] = 3\nif <<n < 0|OFF>>:\n    del n", "`del`"),
        ("k = 0\nwhile k < 3:\n    y[0, 0] = int(<<k|3>>)\n    k += 1", r"int\(\)"),
    ],
)
def test_a_construct(text, message):
    faulty, clean = twins(text)
    with pytest.raises(ParserSyntaxError, match=r"^\S+:\d+: a kernel cannot hold") as caught:
        launch(faulty, **HELPERS)
    assert caught.match(message)
    assert launch(clean, **HELPERS)[0][0, 0] == 3


def test_every_fault_is_listed_with_its_line():
    with pytest.raises(ParserSyntaxError, match=r":3: .*range.*\n.*:4: .*np.abs"):
        launch("for i in range(2):\n    y[0, 0] = np.abs(i)")


def test_a_parameter_needs_a_type():
    with npusim.Device("950"), pytest.raises(ParserSyntaxError, match="'n' without a type"):
        pl.jit()(defined("x: Rows, n", "pass", NAMES))(X, 1)


def test_a_later_spelling_imports_and_is_refused_at_the_launch():
    @pl.vector_function(mode="simt", max_threads=64)
    def threads(x: Rows):
        pass

    @pl.jit()
    def calls(x: Rows):
        threads(x)

    @pl.jit(later=True)
    def optioned(x: Rows):
        pass

    @pl.jit()
    def annotated(x: pl.Tensor[[16, 64], pl.DT_FP32, pl.Later]):
        pass

    @pl.jit()
    def misspelt(x: Rows):
        pl.system.bar_al()

    @pl.later_jit()
    def replaced(x: Rows):
        pass

    kind = pl.TileType([8, 8], pl.DT_HF4)

    @pl.jit()
    def typed(x: Rows):
        pl.make_tile(kind, addr=0)

    for kernel, spelling in [
        (calls, r"vector_function\(mode='simt', max_threads=64\)"),
        (optioned, r"jit\(later=True\)"),
        (annotated, "Later"),
        (replaced, "later_jit"),
        (misspelt, "system.bar_al.*bar_all"),
        (typed, "DT_HF4"),
    ]:
        with npusim.Device("950"), pytest.raises(UnsupportedError, match=f"support pl.{spelling}"):
            kernel(X)
    assert not hasattr(pl, "Later")


def test_only_a_static_length_makes_a_variant():
    @pl.jit()
    def kernel(x: pl.Tensor[[pl.DYNAMIC, pl.STATIC], pl.DT_FP32]):
        x[0, 0] = x.shape[1]

    with npusim.Device("950"):
        for shape in ((1, 8), (2, 8), (1, 16)):
            kernel(x := np.zeros(shape, np.float32))
            assert x[0, 0] == shape[1]
    assert len(kernel._compiled_by_signature) == 2
