"""Planning a call without running it, to learn what it would need and write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from npusim.base.tensor import round_up
from npusim.ops.call_plan import Plan
from npusim.ops.registry import find_op
from npusim.product import Product

_ALIGNMENT_BYTES = 512
# Above every real address, so that nothing in a dry run aliases an operand.
_OUTPUT_ADDRESS = 1 << 60
_WORKSPACE_ADDRESS = 1 << 61


@dataclass
class Arena:
    """Hands out addresses from `start` upwards, and counts the bytes."""

    start: int
    used_bytes: int = 0

    def allocate(self, size_bytes: int) -> int:
        address = self.start + self.used_bytes
        self.used_bytes += round_up(size_bytes, _ALIGNMENT_BYTES)
        return address


def dry_run(
    product: Product, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Any, int]:
    """The tensors that a call would write, and its workspace in bytes. Raises as the call would."""
    found = find_op(op)
    workspace = Arena(_WORKSPACE_ADDRESS)
    plan = Plan(product, Arena(_OUTPUT_ADDRESS).allocate, workspace.allocate)
    written = found.planner(plan, **found.bind(*args, **kwargs))
    return written, workspace.used_bytes
