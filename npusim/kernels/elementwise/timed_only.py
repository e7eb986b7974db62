"""Elementwise kernels that give timing alone."""

from collections.abc import Sequence
from math import gcd

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.errors import require
from npusim.base.tensor import Tensor, broadcast_shape
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.elementwise.channel_tiler import per_channel
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise, on_aicpu
from npusim.kernels.reduction.timed_rows import in_rows, timed_rows
from npusim.kernels.spec import kernel
from npusim.product import Product
from npusim.program import Step

# Euclid's algorithm takes this many rounds on random numbers of about twelve bits.
_EUCLID_ROUNDS = 7
# An int64 remainder is made of three of 32 bits.
_INT64_PARTS = 3
_PIECE_ELEMENTS = 128


class _InThreads(Formula):
    """A thread's registers are of 32 bits, whatever the operands' dtype."""

    def working_dtype(self, product: Product, dtypes: Sequence[DType]) -> DType:
        return dt.INT32


@kernel("Gcd", timing_only=True)
def greatest_common_divisor(build: Builder, x: Tensor, y: Tensor) -> None:
    build.note(f"The time of Gcd depends on its values; {_EUCLID_ROUNDS} rounds are assumed.")
    out = build.result(broadcast_shape(x, y), x.dtype)
    if build.product.vector.register_based:
        rounds = _EUCLID_ROUNDS * (_INT64_PARTS if x.dtype.size_bytes == 8 else 1)
        formula = _InThreads(
            no_values, f"select*{rounds * build.product.work.gcd_round_instructions}"
        )
        elementwise(build, formula, [x, y], [out])
    elif x.dtype.size_bytes == 8:
        on_aicpu(build, Formula(no_values), [x, y], [out], build.product.work.gcd_aicpu_operations)
    else:
        scalars = _EUCLID_ROUNDS + build.product.work.broadcast_values * (x.elements != y.elements)
        elementwise(build, Formula(no_values, f"scalar*{scalars}"), [x, y], [out])


@kernel("AutomaticBufferFusionOp", timing_only=True)
def fused_chain(build: Builder, *inputs: Tensor | None) -> None:
    """Elementwise ops that the graph compiler has made one kernel of."""
    build.note("The fused ops are not recorded; a scale, a shift and an exponential are timed.")
    given = [tensor for tensor in inputs if tensor]
    require(broadcast_shape(build.out, *given) == build.out.shape, "it is not elementwise")
    elementwise(build, Formula(no_values, "muls adds muls exp"), given, [build.out])


@kernel("MaskedScale", timing_only=True)
def masked_scale(build: Builder, x: Tensor, mask: Tensor) -> None:
    elementwise(build, Formula(no_values, "mul muls"), [x, mask], [build.out])


@kernel("AscendQuantV2 AscendQuant", "AscendAntiQuantV2 AscendAntiQuant", timing_only=True)
def fixed_scale(
    build: Builder, x: Tensor, scale: Tensor | None = None, offset: Tensor | None = None
) -> None:
    """To int8 or from it, with one scale and offset or with those of each channel."""
    out = build.out
    require(x.elements == out.elements, "the output is not as large as the input")
    if not scale:
        elementwise(build, Formula(no_values, "muls adds"), [x], [out.view(x.shape)])
        return
    parameters = [scale, offset] if offset else [scale]
    fits = x.elements % scale.elements == 0 and parameters[-1].elements == scale.elements
    require(fits, "the scales do not fit x")
    formula = Formula(no_values, "mul add" if offset else "mul")
    if build.name == "AscendAntiQuantV2":
        per_channel(build, formula, x, parameters, out)
        return
    # Rows are cut as well as shared out, so even a single token starts every core.
    count = x.elements // gcd(x.elements, _PIECE_ELEMENTS)

    def steps(pieces: int, length: int) -> list[Step]:
        return formula.steps(dt.FLOAT32, [x.dtype], [out.dtype], pieces * length)

    timed_rows(build, [in_rows(x, count)], [in_rows(out, count)], steps, parameters)
