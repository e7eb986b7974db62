"""Telling the calls that set a run up from those that do its work."""

import re
from collections.abc import Sequence

from npusim.trace.records import Call

SETUP_REGION = "setup"
_FILLING = re.compile(
    r"MemcpyHostToDevice|aclrtMem(cpy|set)|aclnnInplace(Copy|FillScalar|Zero|One)"
    r"|aten\.(rand|normal|uniform|bernoulli).*"
)


def split_setup(calls: Sequence[Call]) -> tuple[list[Call], list[Call]]:
    """The set-up, and the rest. A run that is all set-up has none."""
    has_model = any(call.module for call in calls)
    setup: list[Call] = []
    work: list[Call] = []
    for position, call in enumerate(calls):
        # A selection that lacks the start of its run has no set-up but what the user named.
        is_leading = not work and call.number == position
        if call.region:
            is_setup = SETUP_REGION in call.region.split("/")
        else:
            is_setup = is_leading and _prepares(call, has_model)
        (setup if is_setup else work).append(call)
    return (setup, work) if work else ([], setup)


def _prepares(call: Call, has_model: bool) -> bool:
    if has_model:
        # Initialisers, quantisers and the broadcast of weights use ops of every other kind.
        return not call.module and not any(kernel.cube_flops for kernel in call.kernels)
    return bool(_FILLING.fullmatch(call.op))
