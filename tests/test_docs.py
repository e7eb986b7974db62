"""The manual's examples run, its links resolve, and its generated page is current.

docs/architecture.md describes the comments that mark an example.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pytest

from npusim.cli import main
from npusim.device import device
from tests.optional import require_triton

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(
    r"^(?:<!-- (?P<mark>\w+): (?P<detail>[^\n]+) -->\n+)?```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
SHELLS = ("sh", "bash", "shell")
VENDOR_NAMES = ("torch_atb", "torch_npu", "pypto", "pypto_pro")


class Block(NamedTuple):
    line: int
    mark: str | None
    detail: str | None
    language: str
    text: str


def examples(page):
    text = page.read_text(encoding="utf-8")
    blocks = [
        Block(text.count("\n", 0, match.start("text")) + 1, **match.groupdict())
        for match in FENCE.finditer(text)
    ]
    return [b for b in blocks if b.mark != "skip" and (b.mark or b.language in ("python", *SHELLS))]


def run_command(words, place):
    if words[0] == "python":
        status = subprocess.run([sys.executable, *words[1:]]).returncode
    else:
        assert words[0] == "npusim", f"{place}: only npusim and python run; mark the block as skip"
        # exec gives the process over to the script.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", list(sys.argv))
            patch.setattr(sys, "path", list(sys.path))
            patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
            patch.setattr(device, "_default", [])
            status = main(words[1:])
    assert status == 0, f"{place}: {shlex.join(words)}"


@pytest.fixture
def fresh_folder(tmp_path, monkeypatch):
    """Holds what a clone offers to the examples. What they install is undone."""
    for name in ("configs", "traces"):
        shutil.copytree(ROOT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(device, "_default", [])
    before = set(sys.modules)
    yield
    plt.close("all")
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in VENDOR_NAMES:
            del sys.modules[name]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_run_in_order(page, fresh_folder):
    if page.stem == "triton":
        require_triton()
    namespace = {"__name__": "__main__"}
    for block in examples(page):
        place = f"{page.name}:{block.line}"
        if block.mark:
            assert block.mark == "file", f"{place}: unknown mark '{block.mark}'"
            Path(block.detail).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            # Padded, so that a traceback gives the page's own line.
            exec(compile("\n" * (block.line - 1) + block.text, str(page), "exec"), namespace)
        else:
            for line in block.text.replace("\\\n", " ").splitlines():
                if words := shlex.split(line, comments=True):
                    run_command(words, place)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if not re.match(r"\w+:", target)]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_resolves():
    assert [(p.name, link) for p in PAGES for link in links(p) if not resolves(p, link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in listed] == []


def test_the_support_table_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "op_support.py"))
    stored = script["PAGE"].read_text(encoding="utf-8")
    assert stored == script["page"](), "run: python docs/op_support.py"
