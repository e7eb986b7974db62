"""Run Triton-Ascend's tutorials and unit tests, unmodified, and count the files that pass.

    python conformance/triton_tests.py TRITON_ASCEND --tutorials
    python conformance/triton_tests.py TRITON_ASCEND ['test_add*']... [--results FILE.json]

TRITON_ASCEND is a checkout of triton-lang/triton-ascend. A file passes if all its tests do, so it
stops at its first failure. A test that runs out of CPU time fails.
"""

import argparse
import contextlib
import gc
import importlib
import json
import multiprocessing
import os
import re
import runpy
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import npusim

PASSED, SKIPPED = "passed", "no test runs"
TUTORIALS = "0[1-5]-*.py"
# A file that calls the compiler's own classes, or reads what it generated.
INSPECTS = re.compile(
    r"^[^#\n]*(ASTSource|\.asm\b|_C\.libtriton|backends\.ascend(?!\.testing)|MLIRCompilationError)",
    re.MULTILINE,
)


def limit_cpu(limit_s):
    def interrupt(*_):
        raise TimeoutError(f"took over {limit_s} s of CPU")

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, limit_s)


class Recorder:
    """A plugin for pytest."""

    def __init__(self, device, limit_s):
        self.device, self.limit_s, self.passed, self.cause = device, limit_s, 0, None

    @pytest.fixture(scope="session")
    @staticmethod
    def worker_id():
        return "master"

    def pytest_runtest_setup(self):
        np.random.seed(0)
        self.device.trace.calls.clear()
        limit_cpu(self.limit_s)

    def pytest_runtest_logreport(self, report):
        self.passed += report.passed and report.when == "call"

    def pytest_exception_interact(self, call):
        error = call.excinfo.value
        self.cause = self.cause or cause_of(error.__cause__ or error)


def cause_of(error):
    if isinstance(error, TimeoutError) or "s of CPU" in str(error):
        return "TimeoutError: ran out of CPU time"
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300] if lines else ''}"


def run_file(path, result, device, arguments):
    """In a forked process, whose working folder takes whatever the tests write."""
    os.setpgrp()
    os.chdir(result.parent)
    if not arguments.verbose:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.path.insert(0, str(path.parent))
    recorder = Recorder(device, arguments.test_limit)
    limit_cpu(arguments.test_limit)
    if arguments.tutorials:
        try:
            runpy.run_path(str(path), run_name="__main__")
            recorder.passed = 1
        except Exception as error:
            recorder.cause = cause_of(error)
    else:
        options = ["-xq", "--assert=plain", "-pno:cacheprovider", f"--rootdir={path.parent}"]
        style = "--tb=short" if arguments.verbose else "--tb=no"
        pytest.main([str(path), *options, style, "-c", os.devnull], [recorder])
    signal.setitimer(signal.ITIMER_PROF, 0)
    outcome = recorder.cause or (PASSED if recorder.passed else SKIPPED)
    result.write_text(json.dumps([outcome, recorder.passed, round(time.process_time(), 1)]))


def outcome_of(path, device, arguments):
    """Passed, or why not; how many tests passed; and the seconds of CPU."""
    with tempfile.TemporaryDirectory() as folder:
        result, fork = Path(folder, "result"), multiprocessing.get_context("fork")
        child = fork.Process(target=run_file, args=(path, result, device, arguments))
        child.start()
        try:
            child.join(arguments.limit)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()
        return json.loads(result.read_text()) if result.exists() else ["did not finish", 0, 0]


def report(results, inspecting):
    causes = defaultdict(list)
    for file, (outcome, *_) in results.items():
        if outcome != PASSED:
            causes[re.sub(r"\S*/\S*|(?<![\w.])\d+", "_", outcome)[:110]].append(Path(file).stem)
    for cause, files in sorted(causes.items(), key=lambda item: -len(item[1])):
        print(f"{len(files):4} {cause} ({', '.join(files[:4])})")
    counts = Counter(outcome for outcome, *_ in results.values())
    ran, tests = len(results) - counts[SKIPPED], sum(passed for _, passed, _ in results.values())
    print(
        f"{counts[PASSED]} of {ran} files pass ({counts[PASSED] / max(ran, 1):.1%}), and {tests} "
        f"tests. Left out: {inspecting} files that inspect the compiler, and {counts[SKIPPED]} in "
        "which no test runs."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("patterns", nargs="*", help="names of files, with *")
    parser.add_argument("--tutorials", action="store_true", help="run them in place of the tests")
    parser.add_argument("--product", default="a2")
    parser.add_argument("--limit", type=int, default=1800, help="seconds for each file")
    parser.add_argument("--test-limit", type=int, help="seconds of CPU for each test or tutorial")
    parser.add_argument("--results", type=Path, help="a JSON file; files that passed are not rerun")
    parser.add_argument("--verbose", action="store_true", help="show output and tracebacks")
    arguments = parser.parse_args()
    folder = arguments.checkout.resolve() / "third_party" / "ascend"
    folder /= "tutorials" if arguments.tutorials else "unittest/pytest_ut"
    arguments.test_limit = arguments.test_limit or (1200 if arguments.tutorials else 5)
    patterns = arguments.patterns or [TUTORIALS if arguments.tutorials else "test_*"]
    paths = {p for pattern in patterns for p in folder.glob(pattern) if p.suffix == ".py"}
    if not paths:
        parser.error(f"no file in {folder} matches {' or '.join(patterns)}")
    inspecting = {path for path in paths if INSPECTS.search(path.read_text())}
    try:
        device = npusim.install(arguments.product)
    except ValueError as error:
        parser.error(str(error))
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # Imported once here, as each would cost every file a second or more.
    for name in ("torch_npu", "triton", "torch._dynamo", "torch.testing", "scipy.special"):
        importlib.import_module(name)
    torch = sys.modules["torch"]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.testing.assert_close(*torch.ones(2, 8, device="npu") + 1)
    # Or each child's collector would scan, and so copy, all of that.
    gc.freeze()
    kept = arguments.results
    results = json.loads(kept.read_text()) if kept and kept.exists() else {}
    files = sorted(path.name for path in paths - inspecting)
    for file in files:
        if results.get(file, [None])[0] not in (PASSED, SKIPPED):
            results[file] = outcome, _, spent_s = outcome_of(folder / file, device, arguments)
            print(f"{file}: {outcome}, {spent_s} s", file=sys.stderr)
            if kept:
                kept.write_text(json.dumps(results, indent=1))
    report({file: results[file] for file in files}, len(inspecting))


if __name__ == "__main__":
    main()
