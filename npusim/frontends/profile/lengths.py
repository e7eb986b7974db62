"""The sequence lengths that paged and packed attention ran with, from the time that it took."""

from bisect import bisect
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from npusim.frontends.profile.estimating import NO_LENGTHS, estimate_rows
from npusim.frontends.profile.placing import types_needing_lengths
from npusim.frontends.profile.profile_row import Row
from npusim.product import Product

# A fifth apart, from 16 tokens to a million. Scaling by the measured time takes up the rest.
_TOKENS = [16 * round(2 ** (step / 4)) for step in range(65)]
_NOTE = "The sequence lengths are inferred from the measured time."


def with_inferred_lengths(rows: Iterable[Row], measured: Product) -> Iterator[Row]:
    times_us: dict[Hashable, float | None] = {}

    def time_us(row: Row, tokens: int | None) -> float | None:
        """Of the row alone; None if it needs lengths."""
        key = row.type, row.inputs, row.outputs, repr(row.attrs), tokens
        if key not in times_us:
            (found,) = estimate_rows([replace(row, context=tokens)], measured)
            times_us[key] = None if found.reason == NO_LENGTHS else found.duration_us
        return times_us[key]

    def inferred(row: Row, measured_us: float) -> Row:
        above = bisect(_TOKENS, measured_us, key=lambda tokens: time_us(row, tokens) or 0.0)
        tokens = min(
            _TOKENS[max(0, above - 1) : above + 1],
            key=lambda tokens: abs((time_us(row, tokens) or 0.0) - measured_us),
        )
        return replace(row, context=tokens, notes=(*row.notes, _NOTE))

    for row in rows:
        needs = row.type in types_needing_lengths() and time_us(row, row.context) is None
        yield inferred(row, row.measured_us) if needs and row.measured_us else row
