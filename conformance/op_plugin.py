"""Run op-plugin's tests, unmodified, on the npu device, and count what passes.

    python conformance/op_plugin.py OP_PLUGIN PYTORCH ['test_custom_ops/test_npu_swiglu*']...
    python conformance/op_plugin.py OP_PLUGIN PYTORCH 'test_custom_ops/test_*' --offered

OP_PLUGIN and PYTORCH are checkouts of Ascend/op-plugin and Ascend/pytorch. A file that cannot be
imported fails all its tests. So does one that dies or runs out of time, for those it has left.
"""

import argparse
import ast
import contextlib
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
import traceback
import unittest
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

import npusim

PASSED, SKIPPED = "passed", "skipped"


def load_helpers(pytorch):
    """Make `torch_npu.testing` importable from the checkout, without running its `__init__`."""
    import torch
    import torch_npu

    torch.set_num_threads(1)
    torch_npu.testing = sys.modules["torch_npu.testing"] = ModuleType("torch_npu.testing")
    torch_npu.testing.__path__ = []
    sys.modules["torch_npu.utils._path_manager"] = SimpleNamespace(PathManager=None)
    # No test is skipped for the version of the toolkit, which npusim does not have.
    versions = {
        "get_cann_version": lambda module="": "",
        "_is_gte_cann_version": lambda *_, **__: 1,
    }
    for owner, name in ((torch_npu, "torch_npu.utils"), (torch_npu.npu, "torch_npu.npu.utils")):
        owner.utils = sys.modules[name] = vars(owner).get("utils") or ModuleType(name)
        vars(owner.utils).update(versions)
    # Some tests read this switch back through a private function.
    torch_npu._C = vars(torch_npu).get("_C") or SimpleNamespace()
    words, config = (b"disable", b"enable"), torch.npu.config
    torch_npu._C._npu_getOption = lambda _: words[config.allow_internal_format]
    for name in ("common_utils", "testcase", "decorator", "common_distributed"):
        path = pytorch / "torch_npu" / "testing" / f"{name}.py"
        spec = importlib.util.spec_from_file_location(f"torch_npu.testing.{name}", path)
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(torch_npu.testing, name, module)
    # PyTorch imports this on first use, which would cost each file seconds.
    importlib.import_module("torch._dynamo")


def cause_of(error):
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:200] if lines else ''}"


class Recorder(unittest.TestResult):
    """Writes a line of JSON as each test ends, so that a crash loses no earlier one."""

    def __init__(self, output, limit_s):
        super().__init__()
        self.output, self.limit_s = output, limit_s
        signal.signal(signal.SIGPROF, self.interrupt)

    def interrupt(self, *_):
        raise TimeoutError(f"took over {self.limit_s} s of CPU")

    def write(self, name, outcome):
        print(json.dumps([name, outcome]), file=self.output, flush=True)

    def note(self, test, outcome):
        self.write(test.id().partition(".")[2], outcome)

    def startTest(self, test):
        np.random.seed(0)
        signal.setitimer(signal.ITIMER_PROF, self.limit_s)

    def stopTest(self, test):
        signal.setitimer(signal.ITIMER_PROF, 0)

    def addSuccess(self, test):
        self.note(test, PASSED)

    def addSkip(self, test, reason):
        if not hasattr(test, "test_case"):
            self.note(test, SKIPPED)

    def addError(self, test, error):
        traceback.print_exception(error[1])
        self.note(test, cause_of(error[1]))

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(test, error)

    def addExpectedFailure(self, test, error):
        self.note(test, SKIPPED)

    def addUnexpectedSuccess(self, test):
        self.note(test, SKIPPED)

    addFailure = addError


def run_file(path, output, arguments):
    """In a forked process, whose working folder takes whatever the tests write."""
    os.setpgrp()
    os.chdir(Path(output.name).parent)
    if not arguments.verbose:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.path.insert(0, str(path.parent))
    recorder, module = Recorder(output, arguments.test_limit), ModuleType(path.stem)
    try:
        vars(module).update(runpy.run_path(str(path), run_name=path.stem))
    except Exception as error:
        traceback.print_exception(error)
        for name in declared_tests(path):
            recorder.write(name, SKIPPED if type(error) is unittest.SkipTest else cause_of(error))
        return
    suite = unittest.defaultTestLoader.loadTestsFromModule(module)
    # A class with a decorator that is meant for methods is no longer a test, on a chip either.
    for name in () if suite.countTestCases() else declared_tests(path):
        recorder.write(name, SKIPPED)
    for test in (test for group in suite for test in group):
        recorder.note(test, None)
    suite.run(recorder)


def declared_tests(path):
    classes = (n for n in ast.parse(path.read_bytes()).body if isinstance(n, ast.ClassDef))
    return [
        f"{owner.name}.{method.name}"
        for owner in classes
        for method in owner.body
        if isinstance(method, ast.FunctionDef) and method.name.startswith("test")
    ]


def tests_offered_ops(path):
    """Whether a file calls `npu_*` functions, all of which npusim offers, and on one card."""
    import torch_npu

    text = path.read_text()
    names = set(re.findall(r"(?:torch_npu|ops\.npu)\.(_?npu_\w+)\s*[(.]", text))
    names -= {"npu_format_cast", "npu_dtype_cast"}
    is_offered = names and all(hasattr(torch_npu, name) for name in names)
    return is_offered and "torch.distributed" not in text


def outcomes_of(path, arguments):
    """For each test of a file: passed, skipped, or why it failed."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "outcomes").open("w+") as output:
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=run_file, args=(path, output, arguments))
        child.start()
        try:
            child.join(arguments.limit)
            unfinished = f"took over {arguments.limit} s" if child.is_alive() else "did not finish"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()
        output.seek(0)
        found = dict(map(json.loads, output)) or dict.fromkeys(declared_tests(path))
    return {name: outcome or unfinished for name, outcome in found.items()}


def failures(outcomes):
    return {name: cause for name, cause in outcomes.items() if cause not in (PASSED, SKIPPED)}


def report(results):
    causes, counts = defaultdict(list), defaultdict(Counter)
    for file, outcomes in results.items():
        counts[Path(file).parent].update(outcomes.values())
        for cause in failures(outcomes).values():
            causes[re.sub(r"(?<![\w.])\d+", "N", cause)[:110]].append(Path(file).stem)
    for cause, files in sorted(causes.items(), key=lambda item: -len(item[1])):
        print(f"{len(files):4} {cause} ({', '.join(list(dict.fromkeys(files))[:3])})")
    for folder, count in counts.items():
        ran = count.total() - count[SKIPPED]
        print(
            f"{folder}: {count[PASSED]} of {ran} tests pass ({count[PASSED] / max(ran, 1):.1%}), "
            f"and {count[SKIPPED]} more skip themselves"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("op_plugin", type=Path)
    parser.add_argument("pytorch", type=Path)
    parser.add_argument(
        "patterns", nargs="*", default=["test_base_ops/test_*"], help="files under test/, with *"
    )
    parser.add_argument("--offered", action="store_true", help="only files of offered npu_* ops")
    parser.add_argument("--product", default="a2")
    parser.add_argument("--limit", type=int, default=300, help="seconds for each file")
    parser.add_argument("--test-limit", type=int, default=60, help="seconds of CPU for each test")
    parser.add_argument("--results", type=Path, help="a JSON file; files that passed are not rerun")
    parser.add_argument("--verbose", action="store_true", help="show output and tracebacks")
    arguments = parser.parse_args()
    tests = arguments.op_plugin.resolve() / "test"
    paths = {p for pattern in arguments.patterns for p in tests.glob(pattern) if p.suffix == ".py"}
    if not paths:
        parser.error(f"no file under {tests} matches {' or '.join(arguments.patterns)}")
    if not (arguments.pytorch / "torch_npu" / "testing").is_dir():
        parser.error(f"{arguments.pytorch} is not a checkout of Ascend/pytorch")
    try:
        npusim.install(arguments.product)
    except ValueError as error:
        parser.error(str(error))
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    load_helpers(arguments.pytorch.resolve())
    paths = set(filter(tests_offered_ops, paths)) if arguments.offered else paths
    kept = arguments.results
    results = json.loads(kept.read_text()) if kept and kept.exists() else {}
    files = sorted(str(path.relative_to(tests)) for path in paths)
    for file in files:
        if file in results and not failures(results[file]):
            continue
        start_s = time.monotonic()
        results[file] = outcomes_of(tests / file, arguments)
        failed, spent_s = len(failures(results[file])), time.monotonic() - start_s
        print(f"{file}: {failed} of {len(results[file])} fail, {spent_s:.0f} s", file=sys.stderr)
        if kept:
            kept.write_text(json.dumps(results, indent=1))
    report({file: results[file] for file in files})


if __name__ == "__main__":
    main()
