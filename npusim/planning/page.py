"""What the pages of a plan and of a sweep both close with."""

from npusim.analysis import markup

_TRUST = (
    "These figures come from a simulation of each chip's kernels and of the serving engine, and "
    "not from a run on the hardware. The intervals show how the latencies move when every step is "
    "as much faster or slower as measured models have been. Where the upper end misses a target, "
    "allow for more cards. Measure the chosen layout before buying many."
)


def grounds(notes: list[str]) -> list[str]:
    """The sections on what is assumed, and on how far the figures can be trusted."""
    evidence = [note for note in notes if note.startswith("Evidence") or "the intervals" in note]
    return [
        markup.heading("Assumptions", 2),
        markup.bullets(note for note in notes if note not in evidence),
        markup.heading("How far to trust it", 2),
        markup.paragraph(_TRUST),
        markup.bullets(evidence),
    ]
