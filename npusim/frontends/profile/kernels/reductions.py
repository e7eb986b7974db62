"""Reductions, whose axes a profile shows only through the shape of the result."""

from itertools import combinations, groupby
from math import prod

from npusim.base.tensor import Shape
from npusim.frontends.profile.translation import Placed, translates

_OPS = {
    "ReduceSum": "aclnnReduceSum",
    "ReduceMean": "aclnnMean",
    "ReduceProd": "aclnnProdDim",
    "ReduceMax": "aclnnAmax",
    "ReduceMin": "aclnnAmin",
    "ReduceAny": "aclnnAny",
    "ReduceAll": "aclnnAll",
    "ReduceStdV2": "aclnnStd",
    "ReduceVar": "aclnnVarCorrection",
    "LpNorm": "aclnnLinalgVectorNorm",
    "LpNormV2": "aclnnLinalgVectorNorm",
    "LpNormReduceV2": "aclnnLinalgVectorNorm",
    "ArgMaxV2": "aclnnArgMax",
    "ArgMax": "aclnnArgMax",
    "ArgMin": "aclnnArgMin",
    "ArgMaxWithValue": "aclnnMaxDim",
    "ArgMinWithValue": "aclnnMinDim",
}


def _reduced_axes(placed: Placed, shape: Shape, result: Shape) -> set[int]:
    dim = placed.row.attrs.get("dim")
    if isinstance(dim, int) and shape:
        return {dim % len(shape)}
    if len(result) == len(shape):
        return {axis for axis, n in enumerate(shape) if n != result[axis]}
    long, wanted = [a for a, n in enumerate(shape) if n != 1], [n for n in result if n != 1]
    choices = [c for c in combinations(long, len(wanted)) if [shape[a] for a in c] == wanted]
    if not choices:
        raise ValueError(f"no reduction of {list(shape)} gives {list(result)}")
    if len(choices) > 1:
        placed.plan.note("The shapes allow several choices of axes; the last are assumed.")
    return set(long) - set(choices[0])


@translates(*_OPS, *(f"{name}D" for name in _OPS))
def reduction(placed: Placed) -> None:
    """Axes that are not adjacent are reduced in stages, from the innermost."""
    x, name = placed.input(0), _OPS[placed.row.type.removesuffix("D")]
    axes = _reduced_axes(placed, x.shape, placed.output().shape)
    long = [(axis in axes, n) for axis, n in enumerate(x.shape) if n != 1]
    runs = [(goes, prod(n for _, n in run)) for goes, run in groupby(long, lambda pair: pair[0])]
    if not any(goes for goes, _ in runs):
        runs.append((True, 1))
    x = x.view(tuple(n for _, n in runs))
    # A sum of integers keeps its dtype; any widening was a kernel of its own.
    options = {"dtype": x.dtype} if name in ("aclnnReduceSum", "aclnnProdDim") else {}
    for axis in reversed([axis for axis, (goes, _) in enumerate(runs) if goes]):
        x = placed.op(name, x, dim=axis, **options)


@translates("MoeGatingTopK", "MoeGatingTopKSoftmax", "MoeGatingTopKSoftmaxV2")
def gating(placed: Placed) -> None:
    placed.op("MoeGatingTopK", placed.input(0), placed.output().shape[-1])
