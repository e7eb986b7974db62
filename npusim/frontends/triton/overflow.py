"""Whether a kernel fits the core's buffers, and what to say if it does not."""

import linecache
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from npusim.base.errors import BufferOverflowError, NpusimError, NpusimWarning
from npusim.base.tensor import Space
from npusim.frontends.triton.lowering import Lowering
from npusim.frontends.triton.placing import Placement
from npusim.product import Product

# The vendor's compiler is closed, so within this share of the limit it may go either way.
_MARGIN = 0.1
_ESTIMATE = "This is an estimate, as the vendor's compiler is closed."
_SIZE_WORDS = ("BLOCK", "TILE", "SUB")
_MOST_SIZES = 8
_NAMES = {Space.UB: "the unified buffer (UB)", Space.L1: "L1", Space.L0C: "L0C"}


def _listing(lowering: Lowering, placement: Placement, space: Space) -> str:
    lines = []
    for home in sorted(placement.peaks[space].homes, key=placement.total_bytes, reverse=True):
        value, copies = lowering.values[home.value], placement.copies[home]
        file, _, line = value.source.rpartition(":")
        text = linecache.getline(file, int(line or 0)).strip()
        lines.append(
            f"\n  {value.name} {value.dtype}{list(value.shape)} at {value.source}: {copies} x "
            f"{placement.sizes[home]} B = {placement.total_bytes(home)} B    {text}".rstrip()
        )
    return "".join(lines)


def _remedies(
    constants: Mapping[str, Any], need_with: Callable[..., int], capacity_bytes: int
) -> list[str]:
    """Each constant that sizes a block is halved alone, until the kernel fits."""
    sizes = {name: n for name, n in constants.items() if type(n) is int and n > 1}
    named = {name: n for name, n in sizes.items() if any(w in name.upper() for w in _SIZE_WORDS)}
    remedies, whole_bytes = [], need_with()
    for name, size in list((named or sizes).items())[:_MOST_SIZES]:
        while (size := 1 << (size - 1).bit_length() >> 1) >= 1:
            try:
                need_bytes = need_with(**{name: size})
            except NpusimError:
                break
            if need_bytes <= capacity_bytes:
                remedies.append(f"{name}={size} ({need_bytes} B)")
            if need_bytes <= capacity_bytes or need_bytes >= whole_bytes or size == 1:
                break
    advice = [f"The largest power of two that fits: {' or '.join(remedies)}."] if remedies else []
    if (need_bytes := need_with(multibuffer=False)) <= capacity_bytes:
        advice.append(f"With multibuffer=False it needs {need_bytes} B.")
    return advice or ["Use smaller blocks, in a loop."]


def check_fit(
    name: str,
    product: Product,
    placed: tuple[Lowering, Placement],
    constants: Mapping[str, Any],
    need_with: Callable[..., int] | None,
) -> list[str]:
    """Gives the warnings. `need_with` gives the bytes of UB with some constants changed."""
    found = []
    for space, peak in placed[1].peaks.items():
        capacity_bytes = product.capacity_bytes(space)
        has = f"{product.name} has {capacity_bytes} B"
        need = f"it needs {peak.size_bytes} B at {peak.source}, and {has}"
        if space is Space.UB and peak.size_bytes > (1 + _MARGIN) * capacity_bytes:
            advice = _remedies(constants, need_with, capacity_bytes) if need_with else []
            raise BufferOverflowError(
                f"{name} overflows {_NAMES[space]}: {need}. These values are live there:"
                f"{_listing(*placed, space)}\n{' '.join([*advice, _ESTIMATE])}"
            )
        if peak.size_bytes > (1 - _MARGIN * (space is Space.UB)) * capacity_bytes:
            found.append(f"{name} may overflow {_NAMES[space]}: {need}. {_ESTIMATE}")
    return found


def warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, NpusimWarning, stacklevel=1)
