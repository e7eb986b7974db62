"""Rows of elementwise kernels."""

import pytest

from npusim.base.dtypes import dtype_of
from npusim.frontends.profile import Row, estimate_rows
from npusim.frontends.profile.profile_row import Operand
from npusim.ops.pointwise.forms import forms
from npusim.product import load_product


def call_of(kernel, inputs, outputs, dtype="float32", **attrs):
    sides = (tuple(Operand(s, dtype_of(dtype), "ND") for s in side) for side in (inputs, outputs))
    row = Row(1, kernel, kernel, "", *sides, None, attrs=attrs)
    return estimate_rows([row], load_product("a2"))[0].call


def test_every_type_is_one_modelled_kernel():
    for kernel in {*(form.kernel for form in forms()), "Axpy", "Square", "Pows", "Cast", "Selu"}:
        call = call_of(kernel, [(4, 64), ()], [(4, 64)])
        assert (call.basis, [k.name for k in call.kernels]) == ("modelled", [kernel])


@pytest.mark.parametrize(("dtype", "cores"), [("bfloat16", 4), ("float32", 4), ("int64", 8)])
def test_small_tensors_get_the_cores_that_profiles_show(dtype, cores):
    assert call_of("Sub", [(4096,)] * 2, [(4096,)], dtype).kernels[0].block_dim == cores


@pytest.mark.parametrize("outputs", [[], [(6,), (4096,)]])
def test_list_lengths_are_inferred(outputs):
    inputs = [(2, 3), (4096,)] * 2 + [()]
    inferred = call_of("ForeachAddList", inputs, outputs)
    told = call_of("ForeachAddList", inputs, outputs, list_lengths=[2, 2])
    assert (inferred.basis, inferred.duration_us) == ("modelled", told.duration_us)


def test_a_square_transpose_is_taken_to_turn():
    inferred, transposed, kept = (
        call_of("Transpose", [(999, 999)], [(999, 999)], **attrs).duration_us
        for attrs in ({}, {"perm": [-1, 0]}, {"perm": [0, 1]})
    )
    assert inferred == transposed != kept


def test_a_row_that_does_not_fit_is_generic():
    assert call_of("Transpose", [(2, 3)], [(3, 2)], perm=[0, 0]).basis == "generic"
    assert call_of("Add", [(2, 3), (5,)], [(2, 3)]).basis == "generic"
