"""Finding the call that a user means, and listing what calls assume."""

from collections.abc import Iterable
from numbers import Integral

from npusim.base.errors import InputError, suggest
from npusim.trace import Trace

_NAMED_OPS = 3


def find_call(trace: Trace, call: int | str | None) -> int:
    """The position of a call: by its index, the longest of an op's name, or the longest of all.

    Set-up is passed over, unless nothing else fits.
    """
    if not (calls := trace.calls):
        raise InputError("the trace has no calls; run an op first")
    if call is None or isinstance(call, str):
        named = [index for index, other in enumerate(calls) if call in (None, other.op)]
        if not named:
            ops = list(dict.fromkeys(other.op for other in calls))
            raise InputError(f"the trace has no call of '{call}'. {suggest(str(call), ops)}")
        setup = set(trace.select(setup=True).calls)
        return max(named, key=lambda index: (calls[index] not in setup, calls[index].duration_us))
    if not isinstance(call, Integral) or not -len(calls) <= call < len(calls):
        raise InputError(
            f"the trace has no call {call!r}; give an op's name or an index up to {len(calls) - 1}"
        )
    return int(call) % len(calls)


def stream_name(stream: int) -> str:
    """The copies that the host makes itself are on no stream, and have a negative number."""
    return f"stream {stream}" if stream >= 0 else "host copies"


def note_lines(notes: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of an op and a note: each note once, after the first ops that it is about."""
    ops_by_note: dict[str, list[str]] = {}
    for op, note in dict.fromkeys(notes):
        ops_by_note.setdefault(note, []).append(op)
    lines = []
    for note, ops in ops_by_note.items():
        more = f" and {len(ops) - _NAMED_OPS} more" if len(ops) > _NAMED_OPS else ""
        lines.append(f"{', '.join(ops[:_NAMED_OPS])}{more}: {note}")
    return lines
