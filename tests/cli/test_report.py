import base64
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import npusim
from npusim.base.hazard import Hazard
from npusim.cli import main
from npusim.trace import Trace


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [(tag, value) for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def trace():
    with npusim.Device("a2", timing_only=True) as device:
        small, large = (device.empty((size,), np.float16) for size in (64, 1 << 20))
        device.call("aclnnAdd", small, small)
        device.call("aclnnAdd", large, large)
        device.call("aclnnPowTensorScalar", small, exponent=2)
    return device.trace


def report(trace, folder, *options):
    trace.save(folder / "t.trace")
    assert main(["report", str(folder / "t.trace"), "-o", str(folder / "r.html"), *options]) == 0
    return Page(folder / "r.html")


def test_a_report_holds_everything_in_one_file(trace, tmp_path):
    page = report(trace, tmp_path, "--top", "1")
    answer = page.texts[page.texts.index(f"{trace.elapsed_us:.1f} µs") :][:4]
    assert "80% interval" in answer[1] and answer[3].startswith("The limit is the host")
    assert "A host twice as fast" in page.texts
    assert f"Evidence: {trace.product.evidence}" in page.texts
    assert {note for call in trace.calls for note in call.notes} <= set(page.texts)
    assert set(trace.product.marks) <= set(page.texts)
    assert "aclnnAdd (call 1, the longest of 2)" in page.texts
    assert "aclnnPowTensorScalar (call 2)" not in page.texts
    icon, *pictures = page.links
    assert icon == ("link", "data:,")
    assert len(pictures) == 5
    for _, link in pictures:
        assert base64.b64decode(link.removeprefix("data:image/png;base64,"))[:4] == b"\x89PNG"
    assert "script" not in page.tags
    assert not any("url(" in text or "@import" in text for text in page.texts)


def test_users_text_stays_text(trace, tmp_path):
    def odd(place):
        return f"<script>{place} &amp; $x^$"

    call = trace.calls[0]
    hazard = Hazard("read-after-write", odd("hazard"), "ub", 0, 32, (odd("line"),))
    kernel = call.kernels[0]
    labels = tuple((name, odd("inner")) for name, _ in kernel.labels)
    call = replace(
        call,
        **{field: odd(field) for field in ("op", "module", "source")},
        notes=(odd("note"),),
        arguments=None,
        kernels=(replace(kernel, name=odd("kernel"), labels=labels, hazards=(hazard,)),),
    )
    product = npusim.load_product("a2", {"name": odd("product")})
    page = report(Trace(product, True, [call]), tmp_path)
    assert "script" not in page.tags
    for place in ("op", "module", "source", "inner", "note", "hazard", "line"):
        assert odd(place) in page.texts
    assert f"npusim report: {odd('product')} (based on Atlas A2)" in page.texts


def test_an_empty_trace_still_says_what_it_would_rest_on(tmp_path):
    page = report(npusim.Device("950").trace, tmp_path)
    assert "The trace holds no calls." in page.texts
    assert "hbm.bandwidth" in page.texts
    assert "img" not in page.tags


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t.trace", "-o", "t.trace"], "would replace the trace"),
        (["missing.trace", "-o", "r.html"], "missing.trace: cannot read it"),
        (["t.trace", "-o", "r.html", "--top", "-1"], "give 0 or more"),
    ],
)
def test_a_mistake_writes_nothing(trace, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    trace.save("t.trace")
    assert main(["report", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["t.trace"]
    assert len(npusim.load_trace("t.trace").calls) == 3
