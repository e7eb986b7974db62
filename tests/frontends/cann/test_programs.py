import ctypes
import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

from npusim import acl, load_trace
from npusim.cli import main
from npusim.device import device
from npusim.frontends.cann import toolkit
from npusim.frontends.cann.prototypes import prototypes

HERE = Path(__file__).parent
# In one process, as importing takes longer than the programs do.
EXEC_EACH = """
import sys, npusim.cli
assert "/site/" in npusim.cli.__file__
for n, program in enumerate(sys.argv[1:]):
    assert npusim.cli.main(["exec", "--strict", "--summary", f"{n}.json", program]) == 0
"""
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("c++"), reason="needs Linux and a C++ compiler"
)


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """A command, in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(device, "_default", [])
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    return lambda *words: (main(list(map(str, words))), *capfd.readouterr())


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    program = tmp_path_factory.mktemp("built") / "mistakes"
    toolkit.compile_source(str(HERE / "mistakes.c"), program)
    return program


def place(mark):
    lines = (HERE / "mistakes.c").read_text().splitlines()
    return f"{HERE / 'mistakes.c'}:{next(n for n, line in enumerate(lines, 1) if mark in line)}"


def test_both_ways_from_an_installed_wheel(tmp_path):
    pytest.importorskip("hatchling", reason="needs hatchling to build the wheel")
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    site, sdk = tmp_path / "site", tmp_path / "my sdk"
    paths = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])

    def call(*words, cwd=tmp_path, status=0):
        environment = {**os.environ, "PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": ""}
        done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        assert "warning" not in done.stderr
        return done

    tool, root = (sys.executable, "-m"), HERE.parents[2]
    call(*tool, "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=root)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    call(*tool, "pip", "install", "--no-index", "--no-deps", "--no-compile", "-t", site, wheel)
    call(site / "bin" / "npusim", "sdk", sdk)
    linking = f"-L{sdk}/lib64", f"-Wl,-rpath,{sdk}/lib64", "-lopapi", "-lnnopbase", "-lascendcl"
    call("cc", f"-I{sdk}/include", "-no-pie", "-g", HERE / "norm.c", "-o", "norm", *linking, "-lm")
    call("cmake", "-S", HERE, "-B", "build", f"-DASCEND_PATH={sdk}")
    call("cmake", "--build", "build")
    assert "npusim exec" in call("build/matmul", status=1).stderr

    normed = torch.layer_norm((torch.arange(32.0).sin().view(4, 8) + 3) ** 2, [8], eps=0.25)
    x = torch.arange(256.0).cos().view(16, 16).half().float()
    weights = (x @ x).half().float().softmax(-1) / 2
    programs = HERE / "norm.c", "./norm", HERE / "matmul.cpp", "build/matmul"
    printed = call(sys.executable, "-c", EXEC_EACH, *programs).stdout
    found = torch.tensor([float(word) for word in printed.split()])
    expected = torch.cat([each.flatten() for each in (normed, normed, weights, weights)])
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=1e-4)
    firsts = [json.loads((tmp_path / f"{n}.json").read_text())["ops"][0] for n in range(4)]
    sources = [os.path.basename(first["source"]) for first in firsts]
    assert sources == ["norm.c:16", "norm.c:16", "matmul.cpp:15", ""]


@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_headers_are_valid(compiler):
    include = toolkit.cached_toolkit() / "include"
    text = "".join(f'#include "{header}"\n' for header in sorted(include.glob("*/*.h")))
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "-"]
    assert subprocess.run([*compiler.split(), *strict], input=text, text=True).returncode == 0


def test_c_has_every_call_of_python():
    names = {n for n, v in vars(acl).items() if n.startswith("acl") and not isinstance(v, type)}
    assert names == {*prototypes(), "aclFloat16ToFloat", "aclFloatToFloat16"}


def test_the_float16_helpers_round_as_numpy_does():
    library = ctypes.CDLL(toolkit.cached_toolkit() / "lib64" / "libascendcl.so")
    widen = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_uint16)(("aclFloat16ToFloat", library))
    narrow = ctypes.CFUNCTYPE(ctypes.c_uint16, ctypes.c_float)(("aclFloatToFloat16", library))
    singles = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    np.testing.assert_array_equal([widen(bits) for bits in range(1 << 16)], singles)
    finite = np.append(singles[:0x7C00], np.float32(65536))
    ties = (finite[1:] + finite[:-1]) / 2
    given = np.concatenate([finite, ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    with np.errstate(over="ignore"):
        assert list(map(narrow, given.tolist())) == given.astype(np.float16).view("u2").tolist()
    assert np.isnan(widen(narrow(np.nan)))
    assert (acl.aclFloatToFloat16(1.0), acl.aclFloat16ToFloat(0xC000)) == (0x3C00, -2.0)


def test_mistakes_give_statuses_a_hazard_and_leaks(run, mistakes):
    status, printed, messages = run("exec", mistakes)
    expected = [
        (161001, "self is null"),
        (161001, "workspaceSize is null"),
        (161002, "must be an aclTensor"),
        (161002, "the call needs"),
        (161001, "executor was freed"),
        (161001, "selfRef was destroyed"),
        (107000, "4 bytes past its allocation"),
        (107000, "must be host memory"),
        (107000, "dst has 8 bytes"),
        (107000, "did not come from aclrtMallocHost"),
        (107003, "stream was destroyed"),
        (1, "the most is 1048576"),
        (1, "viewDims is null"),
    ]
    for line, (code, cause) in zip(printed.splitlines(), expected, strict=True):
        assert line.startswith(f"{code} ") and cause in line
    assert status == 7
    assert f"hazard: aclrtMemcpy ({place('/* early')})" in messages
    assert f"aclnnInplaceNeg ({place('/* launch')})" in messages
    assert "device memory was never freed: 32 B in 1 block" in messages
    assert f"16 B in 1 block, allocated at {place('aclrtMallocHost')}" in messages


@pytest.mark.parametrize(("crash", "where"), [("read", "after"), ("copy", "in")])
def test_a_crash_gives_its_signal_and_keeps_the_trace(run, mistakes, crash, where):
    status, _, messages = run("exec", "--trace", "run.trace", mistakes, crash)
    assert status == 139
    assert f"SIGSEGV (Segmentation fault), {where} aclrtMemcpy (" in messages
    assert [call.source for call in load_trace("run.trace").calls] == [place("/* launch")]


def test_timing_only(run):
    status, _, messages = run("exec", "--timing-only", HERE / "norm.c")
    assert status == 0
    assert "holds no values" in messages and "aclnnLayerNorm" in messages


def test_a_compiler_s_errors_and_its_absence(run, monkeypatch):
    Path("bad.c").write_text("int main(void) { return missing; }\n")
    status, _, messages = run("exec", "--trace", "run.trace", "bad.c")
    assert (status, "bad.c:1:" in messages, Path("run.trace").exists()) == (2, True, False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    for words in (("exec", "bad.c"), ("sdk", "sdk")):
        status, _, messages = run(*words)
        assert status == 2 and "apt install g++" in messages
    assert not Path("sdk").exists()


def test_the_sdk_replaces_only_its_own_files(run):
    assert [run("sdk", "sdk")[0] for _ in range(2)] == [0, 0]
    header = Path("sdk/include/acl/acl.h")
    header.write_text("the vendor's")
    assert [run("sdk", each)[0] for each in ("sdk", header)] == [2, 2]
    assert header.read_text() == "the vendor's"
