"""Elementwise kernels over lists, which a profile records flattened."""

from npusim.base.errors import InputError, require
from npusim.base.tensor import Tensor
from npusim.frontends.profile.placing import Placed, reads
from npusim.kernels.spec import all_kernels


@reads(*(name for name in all_kernels() if name.startswith("Foreach") and name != "ForeachNorm"))
def _foreach(placed: Placed) -> None:
    inputs, outputs = ([t for t in side if t] for side in (placed.inputs, placed.outputs))
    require(inputs, "no input is recorded")
    lengths = placed.row.attrs.get("list_lengths")
    if isinstance(lengths, list) and lengths and type(lengths[0]) is int and lengths[0] > 0:
        length = lengths[0]
    else:
        length = len(outputs) or _period(inputs)
        placed.plan.note("The lengths of the lists are inferred from the shapes.")
    lists = _lists(inputs, length)
    if not lists or (outputs and _sizes(outputs) != _sizes(lists[0])):
        raise InputError("its operands do not form lists of the same sizes")
    # The rows of a benchmark stand alone; a model's come from its optimiser, which works in place.
    if placed.row.cache is None or not outputs:
        outputs = lists[0]
        placed.plan.note("The results are taken to overwrite the first list.")
    placed.launch([tensor for members in lists for tensor in members], *outputs, lists=len(lists))


def _sizes(tensors: list[Tensor]) -> list[int]:
    return [tensor.elements for tensor in tensors]


def _lists(tensors: list[Tensor], length: int) -> list[list[Tensor]]:
    """The lists that match the first in size; what is left over holds scalars."""
    parts = (tensors[at : at + length] for at in range(0, len(tensors), length))
    return [part for part in parts if _sizes(part) == _sizes(tensors[:length])]


def _period(tensors: list[Tensor]) -> int:
    """The length of a list, where no outputs tell: that of the most lists that fit, up to three."""
    count = len(tensors) - (len(tensors) > 1 and not tensors[-1].shape)
    fitting = (n for n in (3, 2) if count % n == 0 and len(_lists(tensors, count // n)) >= n)
    return count // next(fitting, 1)
