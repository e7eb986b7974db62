import re
from pathlib import Path

import pytest

from npusim import load_product, plan
from npusim.base.errors import InputError
from npusim.base.yamlfile import read_yaml
from npusim.planning.serving.collectives import all_gather_us
from npusim.product import unshipped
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
    "910b2c": ("a2", 24, 48, 1800, 192, 64),
    "910b4-1": ("a2", 20, 40, 1500, 168, 64),
    "910_9381": ("a3", 24, 48, 1800, 192, 64),
    "910_9391": ("a3", 24, 48, 1850, 192, 64),
    "950pr_9579": ("950", 28, 56, 1650, 128, 128),
    "950pr_957b": ("950", 28, 56, 1650, 112, 112),
    "950pr_957c": ("950", 28, 56, 1650, 112, 84),
    "950dt_9582": ("950", 32, 64, 1650, 128, 96),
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
        ("Atlas 200T A2 Box16", "910b2"),
        ("Atlas A2 training series products", "910b2"),
        ("Atlas 900 A3 SuperPoD", "910_9382"),
        ("Atlas 800I A2 64GB", "910b2"),
        ("Atlas 800I A2 (32 GB)", "910b4"),
        ("ATLAS_800_A2_280T_64G", "910b4-1"),
        ("910B4 64GB", "910b4-1"),
        ("Atlas 350 112GB", "950pr_957b"),
        ("ATLAS_350_425T_84G", "950pr_957c"),
        ("950DT 96 GiB", "950dt_9582"),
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


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("Atlas 350", "950pr_957b for 112 GiB, or 950pr_957c for 84 GiB"),
        ("Atlas 350 128GB", "Name its chip"),
        ("Atlas 800I A2 48GB", "Name its chip"),
        ("Atlas 800 A3 560T", "Name its chip"),
        ("910B", "often means an Atlas A2"),
    ],
)
def test_a_name_that_fits_no_one_chip_is_refused(name, fix):
    with pytest.raises(InputError, match=fix):
        load_product(name)


def advised(name, folder):
    """The product that the refusal of `name` describes."""
    with pytest.raises(InputError, match=r"mine\.yaml") as refusal:
        load_product(name)
    (folder / "mine.yaml").write_text(str(refusal.value).partition("\n")[2])
    return load_product(folder / "mine.yaml")


@pytest.mark.parametrize("name", unshipped._CHIPS)
def test_the_lines_for_a_chip_that_is_not_shipped_load(name, tmp_path):
    chip = advised(name, tmp_path)
    assert chip.borrowed_spread > 1 and "no measurement" in chip.evidence


def test_the_lines_have_the_figures_of_the_vendors_platform_file(tmp_path):
    chip = advised("Ascend950DT_95A2", tmp_path)
    assert (chip.cube.cores, chip.vector.cores, chip.clock_mhz) == (36, 72, 1800)
    assert (chip.line, chip.hbm.size_bytes >> 30) == ("Ascend 950DT", 96)


@pytest.mark.parametrize(
    ("name", "gib"),
    [("Atlas 300I A2", 32), ("A300I A2 64GB", 64), ("ATLAS_800_A2_280T_64G_PCIE", 64)],
)
def test_a_pcie_card_never_gets_the_links_of_a_server(name, gib, tmp_path):
    card = advised(name, tmp_path)
    assert card.hbm.size_bytes >> 30 == gib
    assert (card.interconnect.mesh, card.interconnect.server.bandwidth_bytes_per_s) == (False, 64e9)


@pytest.mark.parametrize(
    ("cards", "expected_us"),
    [
        (2, 3.5 + 4e7 / 53e3),
        (4, 3 * 3.5 + 6e7 / 159e3),
        (8, 3 * 3.5 + 6e7 / 159e3 + 4 * 2 + 3 + 1e7 / 32e3),
    ],
)
def test_atlas_350_cards_form_meshes_of_four_on_pcie(cards, expected_us):
    card = load_product(
        "950pr_957c", {"interconnect.efficiency": 1, "collectives.ring_step": "2 us"}
    )
    assert all_gather_us(card, cards, 8e7) == pytest.approx(expected_us)


def test_a_plan_has_the_memory_of_the_card_and_may_span_its_meshes():
    answer = plan("llama-3-8b", ["950pr_957c"], cards=8, tp=8, batch=1, prompt=16, output=2)
    assert answer.document()["plans"][0]["memory_per_chip"]["hbm_bytes"] == 84 << 30


@pytest.mark.parametrize("name", shipped_names())
def test_a_chip_without_measurements_has_wider_intervals(name):
    chip = load_product(name)
    assert chip.borrowed_spread > 1 or chip.evidence.startswith("Fitted to benchmarks")


def test_the_manual_lists_every_chip_with_its_figures():
    text = (Path(__file__).parents[2] / "docs" / "products.md").read_text()
    rows = re.findall(r"^\| `(\S+)` \|.*\| (\d+) / (\d+) \| (\d+) \| (\d+) \| (\d+) \|", text, re.M)
    listed = {name: tuple(map(int, figures)) for name, *figures in rows}
    assert listed == {name: CHIPS[name][1:] for name in shipped_names()}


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
