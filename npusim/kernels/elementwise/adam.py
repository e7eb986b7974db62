"""One step of AdamW, in place."""

from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.table import CHAIN_NOTE
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.spec import kernel

_UPDATE = "muls*7 mul*2 add*3 adds sqrt div"


@kernel("ApplyAdamW", "ApplyAdamWV2")
def adamw(build: Builder, var: Tensor, *rest: Tensor | None) -> None:
    """The meaning maps the weights, the moments and the gradient to the new weights and moments.

    A profile also lists the settings among these, as tensors of one element.
    """
    alike = [t.view((t.elements,)) for t in (var, *rest) if t and t.elements == var.elements]
    *states, grad = alike if var.elements > 1 else alike[:4]
    require(len(states) >= 3, "it needs weights, two moments and a gradient of one size")
    # The older kernel gets its settings as tensors, and works on them a whole tile at a time.
    is_older = build.name == "ApplyAdamW"
    instructions = "duplicate*8 mul*6 sub*4 div*2 " * is_older + _UPDATE
    formula = Formula(build.meaning, instructions, is_older, temporaries=2)
    elementwise(build, formula, [*states, grad], states)
    build.note(CHAIN_NOTE)
