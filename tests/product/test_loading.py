import json

import pytest
from pydantic import ValidationError

from npusim import load_product
from npusim.base.errors import InputError
from npusim.product import product_state, restore_product


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine"):
        (tmp_path / f"{name}.yaml").write_text(text)
        return tmp_path / f"{name}.yaml"

    return write


def test_a_short_file_changes_only_what_it_names(write):
    base = load_product("910b2")
    mine = load_product(write("extends: 910b2\nhbm: {bandwidth: 3.2 TB/s}\nvector: {cores: 64}"))
    assert (mine.name, mine.hbm.bandwidth_bytes_per_s, mine.vector.cores) == ("mine", 3.2e12, 64)
    assert (mine.hbm.size_bytes, mine.cube) == (base.hbm.size_bytes, base.cube)
    assert mine.marks["hbm.bandwidth"].kind == "assumed"
    assert mine.marks["hbm.size"].kind == "published"
    assert "changed" in mine.evidence


@pytest.mark.parametrize(
    ("text", "line", "complaint"),
    [
        ("hbm:\n  bandwith: 1 TB/s", 3, "hbm.bandwith: unknown key. Did you mean 'bandwidth'?"),
        ("clok: 1 GHz", 2, "Did you mean 'clock'?"),
        ("vector:\n  instructions:\n    addd: {default: 1}", 4, "Did you mean 'add'?"),
        ("dma:\n  gm_to_ub: {rat: 1 B/cycle}", 3, "Did you mean 'rate'?"),
        ("l2:\n  size: 1 MiB\n  size: 2 MiB", 4, "'size' is repeated from line 3"),
        ("l2:\n  size: 256", 3, "l2.size: '256' has no unit"),
        ("hbm:\n  bandwidth: 3 GiB", 3, "'GiB' is not a unit of rate"),
        ("clock: 0 MHz", 2, "greater than zero"),
        ("l2: {size: -1 MiB}", 2, "greater than zero"),
        ("vector:\n  cores: 0", 3, "vector.cores: 0 must be greater than zero"),
        ("vector:\n  cores: -4", 3, "greater than zero"),
        ("vector:\n  cores: 1.5", 3, "integer"),
        ("hbm: {efficiency: 1.5}", 2, "less than or equal to 1"),
        ("hbm: 3 TB/s", 2, "this is a section"),
        ("version: 3", 2, "upgrade npusim"),
        ("marks:\n  - {guessed: me, keys: [clock]}", 3, "write each mark as"),
    ],
)
def test_a_fault_is_reported_with_its_file_and_line(write, text, line, complaint):
    path = write(f"extends: 910b2\n{text}\n")
    with pytest.raises(InputError) as caught:
        load_product(path)
    assert str(caught.value).startswith(f"{path}:{line}: ")
    assert complaint in str(caught.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "a product is a mapping"),
        ("clock: 1 GHz", "missing"),
        ("extends: gone.yaml", "there is no file"),
        ("extends: 910b9", "unknown product"),
        ("extends: mine.yaml", "break the cycle"),
    ],
)
def test_a_file_without_a_base_is_refused(write, text, complaint):
    with pytest.raises(InputError, match=rf"mine\.yaml:1: .*{complaint}"):
        load_product(write(text))


def test_a_cycle_through_another_file_is_found(write):
    write("extends: mine.yaml", "other")
    with pytest.raises(InputError, match=r"other\.yaml:1: .*cycle"):
        load_product(write("extends: other.yaml"))


def test_a_fault_in_a_parent_points_at_the_parent(write):
    write("extends: a2\nclock: 5", "parent")
    with pytest.raises(InputError, match=r"parent\.yaml:2: clock"):
        load_product(write("extends: parent.yaml"))


def test_the_longest_key_decides_a_mark(write):
    marks = "marks:\n- {fitted: runs, keys: [l2]}\n- {published: sheet, keys: [l2.size]}"
    mine = load_product(write(f"extends: a2\nl2: {{size: 1 MiB, usable: 0.5}}\n{marks}"))
    assert (mine.marks["l2.size"].kind, mine.marks["l2.usable"].kind) == ("published", "fitted")


@pytest.mark.parametrize("overrides", [["l2.size=96MiB"], {"l2.size": "96 MiB"}])
def test_an_override_is_assumed_and_leaves_the_original(overrides):
    base = load_product("a2")
    for changed in (load_product("a2", overrides), load_product(base, overrides)):
        assert changed.l2.size_bytes == 96 << 20
        assert changed.marks["l2.size"].kind == "assumed"
    assert base.l2.size_bytes == load_product("a2").l2.size_bytes == 192 << 20


@pytest.mark.parametrize(
    ("override", "complaint"),
    [("l2.size", "dotted.key=value"), ("l2.sise=1MiB", "'size'"), ("l2.size=1", "no unit")],
)
def test_a_bad_override_is_named(override, complaint):
    with pytest.raises(InputError, match=f"--set l2.*{complaint}"):
        load_product("a2", [override])


def test_a_product_is_frozen():
    with pytest.raises(ValidationError):
        load_product().vector.cores = 1


def test_a_product_survives_json():
    product = load_product("a3", ["vector.cores=8"])
    assert restore_product(json.loads(json.dumps(product_state(product)))) == product
