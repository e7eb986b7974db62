"""The errors that users see, and the exit status of each."""

import difflib
from collections.abc import Iterable

# The vendor's status for an argument that an op does not take.
PARAM_INVALID = 161002
# The exit statuses with which a shell reports a program that SIGINT or SIGPIPE ended.
INTERRUPTED, BROKEN_PIPE = 130, 141
# A shell adds this to the number of the signal that ended a program.
SIGNALLED = 128


class NpusimError(Exception):
    """Any error whose message is written for the user."""

    exit_status = 1


class InputError(NpusimError, ValueError):
    """A file, a flag or an argument is wrong."""

    exit_status = 2


class BadKeyError(InputError):
    """A key names no field of a product, so no value would be right."""


class RefusedError(InputError):
    """The device would refuse this call. `status` is the vendor's code for it."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return f"{self.args[0]} (status {self.status})"


class UnsupportedError(RefusedError):
    """The vendor's op does not take this dtype or rank, on this product."""


class OutOfMemoryError(RefusedError):
    """An allocation does not fit the product's HBM."""


class ProgramError(NpusimError, RuntimeError):
    """The simulated program failed."""


class DeadlockError(ProgramError):
    """Pipes wait for flags that nothing will set."""


class BufferOverflowError(ProgramError):
    """A program needs more of an on-chip buffer than the core has."""


class NoDataError(NpusimError, RuntimeError):
    """A value was asked of a timing-only run."""


class NpusimWarning(UserWarning):
    """The simulator went on where the device might not."""


class HazardWarning(NpusimWarning):
    """A chip would give a wrong value now and then."""


def require(condition: object, cause: str, status: int = PARAM_INVALID) -> None:
    if not condition:
        raise RefusedError(cause, status)


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that offers the valid word nearest to a mistyped one."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word)[:100].lower(), by_lower, n=1, cutoff=0)
    if not nearest:
        return ""
    listed = f" Valid: {', '.join(by_lower.values())}." if 1 < len(by_lower) <= 16 else ""
    return f"Did you mean '{by_lower[nearest[0]]}'?{listed}"
