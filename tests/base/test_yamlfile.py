import pytest

from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.files import read_text, replacing
from npusim.base.yamlfile import read_yaml


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "f.yaml").write_bytes(text.encode(encoding))
        return read_yaml(tmp_path / "f.yaml")

    return read


def test_scalars_follow_yaml_1_2(read):
    data = read("[1.6e12, 010, no, true, ~, '7', 0x10, -.inf]").data
    assert data == [1.6e12, 10, "no", True, None, "7", 16, float("-inf")]


def test_a_key_knows_its_line(read):
    document = read("a: 1\n\nb:\n  c: 2\n")
    assert document.place(("b", "c")).endswith("f.yaml:4")
    assert document.place(("b", "absent")).endswith("f.yaml:3")


def test_own_keys_win_over_merged_ones(read):
    assert read("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}").data["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_files_are_read_as_editors_save_them(read, encoding):
    assert read("# 昇腾芯片的配置\r\nname: 昇腾\r\n", encoding).data == {"name": "昇腾"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: 1\nb: 2\na: 3", r":3: the key 'a' is repeated from line 1"),
        ("a:\n\tb: 1", r":2: not valid YAML.*tabs"),
        ("a: [1, 2", "not valid YAML"),
        ("a: !!python/tuple [1]", ":1: the tag"),
        ("a: &a [*a]", "names no anchor"),
        ("a: 1\n---\nb: 2", ":3: a second YAML document"),
        ("[" * 100 + "]" * 100, "nested deeper"),
    ],
)
def test_bad_yaml_is_explained(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def test_aliases_count_towards_the_size_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_YAML_NODES", 20)
    with pytest.raises(InputError, match="expands past the limit"):
        read("a: &a [1, 2, 3]\nb: &b [*a, *a, *a]\nc: [*b, *b]")


def test_missing_and_oversized_files_are_named(tmp_path):
    with pytest.raises(InputError, match=r"f\.txt: cannot read it"):
        read_text(tmp_path / "f.txt", 4)
    (tmp_path / "f.txt").write_text("12345")
    with pytest.raises(InputError, match="limit of 4 B"):
        read_text(tmp_path / "f.txt", 4)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyError), replacing(path) as file:
        file.write(b"new")
        raise KeyError
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
