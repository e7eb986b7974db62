"""Lists, as a sentence has them."""

from collections.abc import Iterable

_MOST_PLACES = 6


def listed(words: Iterable[str]) -> str:
    *others, last = [*words] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def places(sources: Iterable[str]) -> str:
    """Source lines, with the name of a file given once."""
    words, latest = [], ""
    for source in dict.fromkeys(filter(None, sources)):
        file, _, line = source.rpartition(":")
        words.append(line if file and file == latest else source)
        latest = file
    if len(words) > _MOST_PLACES + 1:
        words[_MOST_PLACES:] = [f"{len(words) - _MOST_PLACES} more lines"]
    return listed(words) or "an unknown line"
