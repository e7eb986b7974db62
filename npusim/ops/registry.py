"""Ops by name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, TypeVar

from npusim.base.dtypes import DType
from npusim.base.errors import InputError, suggest
from npusim.base.lazy import import_all
from npusim.kernels.spec import all_kernels
from npusim.ops.accepted import require_accepted
from npusim.ops.call_plan import Plan

# Takes a Plan, then the op's arguments: tensors, numbers, dtypes, text, or sequences of these.
# Gives the tensors that it wrote: one, or a sequence.
Planner = Callable[..., Any]
_P = TypeVar("_P", bound=Planner)


@dataclass(frozen=True)
class Op:
    name: str
    # Takes the arguments by name, and first refuses the dtypes and ranks that the product does.
    planner: Planner
    # The planner's parameters, without the Plan.
    signature: inspect.Signature
    # The PyTorch overloads that it answers to, such as "tril" and "sum.dim_IntList".
    aten: tuple[str, ...] = ()
    # Its function in torch_npu.
    npu: str = ""
    # Whether its parameters are those of a C function that c-functions.yaml does not list.
    in_c: bool = False
    # Of an op that gives timing alone: the parameters that take the results which PyTorch computed.
    results: tuple[str, ...] = ()

    def bind(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The arguments by name."""
        names = self.signature.parameters
        for key in kwargs.keys() - names:
            raise InputError(f"{self.name} has no argument '{key}'. {suggest(key, names)}")
        try:
            return dict(self.signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise InputError(f"{self.name}({', '.join(names)}): {error}") from None


_OPS: dict[str, Op] = {}


def op(
    name: str, aten: str = "", npu: str = "", in_c: bool = False, results: str = ""
) -> Callable[[_P], _P]:
    """Register a planner, with the names that `Op` describes; lists are parted by spaces.

    Stored traces hold its name and its parameters' names.
    """

    def register(planner: _P) -> _P:
        parameters = list(inspect.signature(planner).parameters.values())[1:]
        default_dtypes = {p.name: p.default for p in parameters if isinstance(p.default, DType)}

        @wraps(planner)
        def checked(plan: Plan, /, **arguments: Any) -> Any:
            require_accepted(plan, name, default_dtypes | arguments)
            return planner(plan, **arguments)

        signature, answers = inspect.Signature(parameters), tuple(aten.split())
        _OPS[name] = Op(name, checked, signature, answers, npu, in_c, tuple(results.split()))
        return planner

    return register


@cache
def all_ops() -> dict[str, Op]:
    """Every op. A new file under `npusim.ops` is found without being listed anywhere."""
    all_kernels()
    import_all("npusim.ops")
    return _OPS


def find_op(name: str) -> Op:
    ops = all_ops()
    if name not in ops:
        raise InputError(f"unknown op '{name}'. {suggest(name, ops)}")
    return ops[name]
