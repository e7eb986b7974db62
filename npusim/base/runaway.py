"""Telling a user that a kernel may never end, and stopping it at the limit."""

import logging
from collections.abc import Callable, Iterator
from itertools import count

from npusim.base import limits
from npusim.base.errors import ProgramError

# The first report comes after some seconds, and each later one after twice the work.
FIRST_REPORT = 1 << 17


def check_length(subject: str, done: int, unit: str, lines: Callable[[], str] = str) -> None:
    """Call it at least at each power of two."""
    is_due = done >= FIRST_REPORT and done.bit_count() == 1
    if not is_due and done <= limits.MAX_INSTRUCTIONS:
        return
    where = f", lately at {busy}" if (busy := lines()) else ""
    if done > limits.MAX_INSTRUCTIONS:
        raise ProgramError(
            f"{subject} ran past the limit of {limits.MAX_INSTRUCTIONS:,} {unit}{where}. "
            "Look for an endless loop, or use larger tiles or --timing-only."
        )
    logging.getLogger("npusim").warning(
        f"{subject} is still running, after {done:,} {unit}{where}. "
        f"It is stopped at {limits.MAX_INSTRUCTIONS:,}."
    )


def turns(source: str) -> Iterator[None]:
    """Drives a `while` loop, which may spin without issuing any instruction."""
    for done in count():
        if not done % 4096:
            check_length(f"The loop at {source}", done, "turns")
        yield
