import pytest

from npusim.base import units
from npusim.base.errors import InputError


@pytest.mark.parametrize(
    ("dimension", "text", "value"),
    [
        (units.BYTES, "192 KiB", 196608),
        (units.BYTES, "2GB", 2e9),
        (units.BYTES_PER_S, "1.6 TB/s", 1.6e12),
        (units.BYTES_PER_S, "400 Gb/s", 50e9),
        (units.BYTES_PER_S, " 1e3 MiB / s ", 1000 * 2**20),
        (units.BYTES_PER_CYCLE, "128 B/cycle", 128),
        (units.MICROSECONDS, "110 ns", 0.11),
        (units.MICROSECONDS, "2 \u00b5s", 2),
        (units.MEGAHERTZ, "1.8 GHz", 1800),
    ],
)
def test_quantities_parse_to_the_base_unit(dimension, text, value):
    assert dimension.parse(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (192, "has no unit"),
        ("192 MHz", "not a unit of size"),
        ("192 Kb", "not a unit of size"),
        ("large", "not a number"),
        ("0 KiB", "greater than zero"),
        ("-1 KiB", "greater than zero"),
        ("1e999 B", "finite"),
    ],
)
def test_bad_quantities_are_explained(text, complaint):
    with pytest.raises(InputError, match=complaint):
        units.BYTES.parse(text)


def test_sizes_print_in_binary_units():
    printed = [units.format_bytes(size) for size in (0, 1023, 1536, 64 << 30)]
    assert printed == ["0 B", "1023 B", "1.5 KiB", "64 GiB"]
