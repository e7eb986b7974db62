import pytest

from npusim import load_product
from npusim.base.errors import InputError
from npusim.base.yamlfile import read_yaml
from npusim.product.names import CONFIGS, shipped_names

# Family, cube cores, vector cores, MHz, L2 in MiB and HBM in GiB.
CHIPS = {
    "910": ("910", 32, 32, 1000, 32, 32),
    "910b1": ("a2", 24, 48, 1850, 192, 64),
    "910b2": ("a2", 24, 48, 1800, 192, 64),
    "910b3": ("a2", 20, 40, 1800, 192, 64),
    "910b4": ("a2", 20, 40, 1650, 96, 32),
    "910_9392": ("a3", 24, 48, 1850, 192, 64),
    "910_9382": ("a3", 24, 48, 1800, 192, 64),
    "910_9372": ("a3", 20, 40, 1800, 192, 64),
    "910_9362": ("a3", 20, 40, 1500, 168, 64),
    "950pr": ("950", 32, 64, 1650, 128, 128),
    "950dt": ("950", 32, 64, 1650, 128, 144),
}


@pytest.mark.parametrize("name", CHIPS)
def test_each_chip_has_its_published_figures(name):
    chip = load_product(f"Ascend{name.upper()}")
    sizes = chip.l2.size_bytes >> 20, chip.hbm.size_bytes >> 30
    assert chip.name == name
    assert (chip.family, chip.cube.cores, chip.vector.cores, chip.clock_mhz, *sizes) == CHIPS[name]


@pytest.mark.parametrize(
    ("name", "chip"),
    [
        ("a2", "910b2"),
        ("A3", "910_9382"),
        ("950", "950pr"),
        ("Ascend 910A", "910"),
        ("Atlas training series", "910"),
        ("Atlas A2", "910b2"),
        ("Atlas 800I A2", "910b2"),
        ("A200I A2 Box", "910b2"),
        ("Atlas A3", "910_9382"),
        ("Ascend950DT_9581", "950dt"),
    ],
)
def test_aliases_and_product_lines_lead_to_a_chip(name, chip):
    assert load_product(name).name == chip


def test_the_default_is_the_910b2():
    assert load_product().name == "910b2"


@pytest.mark.parametrize(
    "name", ["310P", "Ascend310B4", "Atlas inference series", "Atlas 200I/500 A2"]
)
def test_inference_chips_are_refused_by_name(name):
    with pytest.raises(InputError, match="not modelled"):
        load_product(name)


def test_a_mistyped_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean '950pr'"):
        load_product("950rp")


@pytest.mark.parametrize("name", shipped_names())
def test_every_shipped_number_is_marked_with_a_source(name):
    product = load_product(name)
    assert set(product.written) - set(product.marks) == {
        "name",
        "chip",
        "line",
        "family",
        "evidence",
    }
    assert [k for k, m in product.marks.items() if not m.source or "set in" in m.source] == []


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("families/*.yaml")), ids=lambda p: p.stem)
def test_no_mark_names_a_missing_key_or_is_given_twice(path):
    written = load_product(path.stem.removesuffix("-fitted")).written
    keys = [key for group in read_yaml(path).data["marks"] for key in group["keys"]]
    assert len(keys) == len(set(keys))
    assert [k for k in keys if not any(f"{w}.".startswith(f"{k}.") for w in written)] == []
