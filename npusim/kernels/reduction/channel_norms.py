"""Group norm and batch norm, of [batch, channel, ...]."""

from math import prod

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.reduction.row_formula import Chains, timed_formula
from npusim.kernels.reduction.row_tiler import rowwise
from npusim.kernels.spec import kernel

_USUAL_GROUPS = 32


@kernel("GroupNorm GroupNormV2 GroupNormSilu GroupNormSwish", timing_only=True)
def group_norm(build: Builder, x: Tensor, *, num_groups: int | None = None) -> None:
    """A group of one sample stays on one core, however few the groups are."""
    require(x.ndim >= 2, "x has no axis of channels")
    (batch, channels), pixels = x.shape[:2], prod(x.shape[2:])
    if num_groups is None and len(build.outputs) > 1:
        num_groups = build.outputs[1].elements // batch
    elif num_groups is None:
        num_groups = _USUAL_GROUPS
        build.note(f"The groups are not recorded; {num_groups} are assumed.")
    require(num_groups > 0 and channels % num_groups == 0, "the groups do not divide the channels")
    rows = x.view((batch * num_groups, channels // num_groups * pixels, 1))
    # Channels of one pixel line up with their weights, so whole vectors are scaled.
    scalars = build.product.work.group_values + build.product.work.channel_values * (
        channels // num_groups
    ) * (pixels > 1)
    share = 0.0 if build.product.vector.register_based else scalars / rows.shape[1]
    chains = Chains("", "add axpy", "muls*2 adds sqrt div", apply="muls adds")
    formula = timed_formula(chains, scalar_share=share, row_by_row="always")
    rowwise(build, formula, [rows], [build.result(x.shape, x.dtype)])


@kernel("BatchNormV3 BatchNorm", "BNInfer BNInferD", timing_only=True)
def batch_norm(build: Builder, x: Tensor) -> None:
    """Training first takes each channel's moments; inference only scales and shifts."""
    require(x.ndim >= 2, "x has no axis of channels")
    batch, channels, pixels = *x.shape[:2], prod(x.shape[2:])
    build.note("No timing of batch norm is published; a likely route is timed.")
    if build.name != "BNInfer":
        rows = x.view((batch * channels, pixels, 1) if pixels > 1 else (1, batch, channels))
        sums = build.temporary(rows.shape[::2], dt.FLOAT32)
        rowwise(build, timed_formula(Chains("mul", "add add")), [rows], row_outputs=[sums])
    # A channel's two factors are scalars of the instructions, so only x moves.
    flat = [x.view((x.elements,)), build.result((x.elements,), x.dtype)]
    elementwise(build, Formula(no_values, "muls adds"), flat[:1], flat[1:])
