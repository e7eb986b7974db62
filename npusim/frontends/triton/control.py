"""What a rewritten kernel calls for its assignments, branches and loops."""

import sys
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import triton.language as tl

from npusim.frontends.triton import internals
from npusim.frontends.triton.internals import running, tagged, unwrapped


def enter() -> None:
    running.recording.frame = sys._getframe(1)


def assigned(value: Any) -> Any:
    """A number that is assigned without `tl.constexpr` becomes a scalar of the kernel."""
    value = unwrapped(value)
    return internals.as_tensor(value) if isinstance(value, int | float) else value


def number(value: Any) -> Any:
    """A scalar's value, for Python to branch on."""
    if not isinstance(value, tl.tensor):
        return unwrapped(value)
    array, tag = tagged(value)
    if array.size != 1:
        cause = "a branch or a loop needs a scalar, and this is a block; use tl.where"
        raise internals.BlockAsScalarError(f"{running.recording.source}: {cause}")
    running.recording.steer(tag.sources)
    return array.item()


def truth(value: Any) -> bool:
    return bool(number(value))


def _as_flags(value: Any) -> Any:
    return value if value.dtype == tl.int1 else value != 0


def negated(value: Any) -> Any:
    """The vendor's `not` inverts every bit of an integer."""
    return ~value if isinstance(value, tl.tensor) else not value


def _chain(operands: tuple[Callable[[], Any], ...], ends_at: bool) -> Any:
    """Only a constant ends the chain early. Tensors are combined lane by lane."""
    tensors = []
    for operand in operands:
        if isinstance(value := operand(), tl.tensor):
            tensors.append(value)
        elif bool(value) == ends_at:
            return value
    if len(tensors) < 2:
        return tensors[0] if tensors else value
    return reduce(lambda a, b: a | b if ends_at else a & b, map(_as_flags, tensors))


def both(*operands: Callable[[], Any]) -> Any:
    return _chain(operands, ends_at=False)


def either(*operands: Callable[[], Any]) -> Any:
    return _chain(operands, ends_at=True)


def static_range(arg1: Any, arg2: Any = None, step: Any = None, **hints: Any) -> range:
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    return range(number(start), number(end), 1 if step is None else number(step))


def loop(
    arg1: Any, arg2: Any = None, step: Any = None, *unused: Any, **hints: Any
) -> Iterator[Any]:
    indices = static_range(arg1, arg2, step)
    tags = [tagged(b) for b in (arg1, arg2, step) if isinstance(b, tl.tensor)]
    is_wide = any(array.itemsize == 8 for array, _ in tags) or abs(indices.stop) >= 1 << 31
    is_real = len(indices) > 1 or any(tag.value for _, tag in tags)
    for index in running.recording.loop(indices, is_real):
        yield internals.scalar(index, tl.int64 if is_wide else tl.int32)


def turns(test: Callable[[], Any]) -> Iterator[bool]:
    return running.recording.loop(iter(lambda: truth(test()), False))


def _extreme(plain: Callable[..., Any], name: str) -> Callable[..., Any]:
    def choose(*values: Any, **options: Any) -> Any:
        if any(isinstance(value, tl.tensor) for value in values):
            return reduce(lambda a, b: getattr(tl, name)(a, b, **options), values)
        return plain(*values)

    return choose


builtin_min, builtin_max = _extreme(min, "minimum"), _extreme(max, "maximum")


def builtin_print(*values: Any, **options: Any) -> None:
    if running.memory.stores:
        print(*values)
