"""Elementwise kernels, and the optimiser steps that are built like them."""

from npusim.frontends.profile.translation import Placed, translates
from npusim.ops.pointwise import adam, recorded
from npusim.ops.untiled import generic


@translates(*recorded.chains())
def _elementwise(placed: Placed) -> None:
    inputs, kernel = [tensor for tensor in placed.inputs if tensor], placed.row.type
    out = placed.output() if any(placed.outputs) else placed.input(0)
    if kernel.startswith("DropOutDoMask"):
        inputs = inputs[:1]
        placed.plan.note("The mask, at one bit for each element, is left out of the traffic.")
    recorded.single(placed.plan, kernel, inputs, out)


@translates("AutomaticBufferFusionOp")
def _fused(placed: Placed) -> None:
    inputs, outputs = ([t for t in side if t] for side in (placed.inputs, placed.outputs))
    generic(placed.plan, inputs, outputs, placed.row.type)
    placed.plan.note("The ops that were fused are not recorded; only their traffic is timed.")


@translates(*adam.KERNELS)
def _adam(placed: Placed) -> None:
    """The settings may come as tensors of one element, among the states and the gradient."""
    var = placed.input(0)
    alike = [t.view((t.elements,)) for t in placed.inputs if t and t.elements == var.elements]
    *states, grad = alike if var.elements > 1 else alike[:4]
    if len(states) < 3:
        raise ValueError("it needs weights, two moments and a gradient of one size")
    adam.update(placed.plan, placed.row.type, lambda *_: None, states, grad)
