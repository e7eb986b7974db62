"""The `_foreach_` ops. What is not translated here runs as one op for each tensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch.aten.elementwise import functional_overloads
from npusim.frontends.pytorch.translation import Launcher, translates
from npusim.ops.pointwise.forms import Form, forms
from npusim.ops.promotion import CORE_FLOATS
from npusim.ops.registry import find_op

# The vendor's stack cuts the lists so that a launch has this many tensors, read or written.
_TENSORS_PER_LAUNCH = 48
_DIVIDED_IN_PLACE = 50


def _in_launches(name: str, launch: Launcher, given: dict[str, Any], most: int = 0) -> Any:
    """Call an op on parts of the lists among its arguments, if they are dense and alike."""
    lists = {key: value for key, value in given.items() if isinstance(value, list | tuple)}
    if not all(lists.values()):
        return NotImplemented
    first, *others = (items for items in lists.values() if type(items[0]) is Tensor)
    fits = "Foreach" in launch.product.library.kernels and first[0].dtype in CORE_FLOATS
    alike = all(len(items) == len(first) for items in lists.values()) and all(
        (tensor.dtype, tensor.shape) == (first[0].dtype, model.shape) and tensor.is_contiguous
        for items in (first, *others)
        for tensor, model in zip(items, first, strict=True)
    )
    if not (fits and alike):
        return NotImplemented
    most = most or _TENSORS_PER_LAUNCH // (1 + len(others) + (launch.out != first))
    results: list[Tensor] = []
    call: Callable[..., Any] = launch.attempt
    for start in range(0, len(first), most):
        part = slice(start, start + most)
        arguments = given | {key: items[part] for key, items in lists.items()}
        if "out" in find_op(name).signature.parameters:
            arguments["out"] = launch.out and launch.out[part]
        found = call(name, **arguments)
        if found is NotImplemented:
            return found
        # Once a part is written, there is no way back to one op for each tensor.
        call = launch
        results += found
    return results


def _elementwise(form: Form, launch: Launcher, /, *args: Any, **kwargs: Any) -> Any:
    # The schemas of the foreach ops keep the order of the single forms, but not their names.
    given = dict(zip((*form.operands, *form.settings), args, strict=False)) | kwargs
    if any(isinstance(given.get(key), Tensor | list | tuple) for key in form.settings):
        return NotImplemented
    if not isinstance(args[0], list | tuple):
        return NotImplemented
    by_numbers = form.name == "Div" and not (type(args[1]) is list and Tensor in map(type, args[1]))
    most = _DIVIDED_IN_PLACE if by_numbers and launch.out == args[0] else 0
    return _in_launches(f"aclnnForeach{form.name}", launch, given, most)


@translates("aclnnForeachAddcdivScalar")
def addcdiv(
    launch: Launcher, self: list[Tensor], x2: list[Tensor], x3: list[Tensor], value: Number = 1
) -> Any:
    given = {"x1": self, "x2": x2, "x3": x3, "scalar": value}
    return _in_launches("aclnnForeachAddcdivScalar", launch, given)


@translates("aclnnForeachZeroInplace")
def zero(launch: Launcher, self: list[Tensor]) -> Any:
    return _in_launches("aclnnForeachZeroInplace", launch, {"self": self})


@translates("aclnnForeachCopy")
def copy(launch: Launcher, self: list[Tensor], src: list[Tensor], *non_blocking: bool) -> Any:
    return _in_launches("aclnnForeachCopy", launch, {"self": self, "src": src}, _TENSORS_PER_LAUNCH)


for _form in forms():
    if _form.foreach:
        translates(*functional_overloads(f"_foreach_{_form.aten}"))(partial(_elementwise, _form))
