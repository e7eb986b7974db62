"""Run the vendor's system tests of the tile language, unmodified, and count what passes.

    python conformance/system_tests.py CHECKOUT [PATTERN]...

A test function counts if all its cases pass, it launches a kernel, and it meets nothing that npusim
calls unsupported. A launch that is rightly rejected is a launch.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import wraps
from pathlib import Path

import pytest

TESTS = "python/tests/st/pypto_pro/frontend"
NO_LAUNCH = "launches nothing"


class Recorder:
    """A pytest plugin that writes one line of JSON for each case."""

    def __init__(self, device, output, limit_s):
        self.device, self.output, self.limit_s = device, output, limit_s
        self.launches, self.cause = 0, ""

    def watch(self, method, is_launch):
        from npusim.frontends.pypto_pro.parser_errors import UnsupportedError

        @wraps(method)
        def watched(*args, **kwargs):
            try:
                result = method(*args, **kwargs)
            except Exception as error:
                self.launches += 1
                if isinstance(error, UnsupportedError):
                    self.cause = self.cause or describe(error)
                raise
            self.launches += is_launch
            return result

        return watched

    def write(self, name, cause, hazards=()):
        case = {"test": name, "cause": cause, "launches": self.launches, "hazards": hazards}
        print(json.dumps(case), file=self.output, flush=True)

    def pytest_collectreport(self, report):
        if report.failed:
            last_line = str(report.longrepr).strip().splitlines()[-1].removeprefix("E").strip()
            self.write(report.nodeid, f"cannot be imported: {last_line}")

    def pytest_collection_finish(self, session):
        # If the process dies, the cases that never report are still counted.
        print(json.dumps({"due": [item.nodeid for item in session.items]}), file=self.output)
        self.output.flush()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        def expire(*_):
            pytest.fail(f"takes over {self.limit_s} s", pytrace=False)

        signal.signal(signal.SIGPROF, expire)
        signal.setitimer(signal.ITIMER_PROF, self.limit_s)
        try:
            return (yield)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call):
        if call.excinfo:
            self.cause = self.cause or describe(call.excinfo.value)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.launches, self.cause = 0, ""
        result = yield
        hazards = sorted({hazard["message"] for hazard in self.device.trace.hazards})
        self.device.trace.calls.clear()
        self.write(item.nodeid, self.cause, hazards)
        return result


def describe(error):
    """An error without its place, so that like failures group."""
    text = re.sub(r"\S+\.py:\d+: ", "", str(error).strip().partition("\n")[0])
    if isinstance(error, pytest.skip.Exception | pytest.fail.Exception):
        return text
    return f"{type(error).__name__}: {text}"[:200]


def run_here(folder, files, arguments):
    import npusim
    from npusim.frontends.pypto_pro.launching import JitKernel

    with open(arguments.worker, "w") as output:
        recorder = Recorder(npusim.install("950"), output, arguments.limit)
        JitKernel._launch = recorder.watch(JitKernel._launch, is_launch=True)
        JitKernel.__getitem__ = recorder.watch(JitKernel.__getitem__, is_launch=False)
        options = f"-q --tb=no --noconftest -p no:cacheprovider -o markers=soc -c {os.devnull}"
        options += " --continue-on-collection-errors"
        paths = [str(folder / file) for file in files]
        pytest.main([*options.split(), "--rootdir", str(folder), *paths], [recorder])


def run_apart(files, arguments):
    """The cases of some files, run in a process and a working folder of their own."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "cases.jsonl")
        command = [sys.executable, "-B", Path(__file__).resolve(), arguments.checkout.resolve()]
        command += [*files, "--worker", output, "--limit", str(arguments.limit)]
        done = subprocess.run(command, cwd=scratch, capture_output=True, check=False)
        lines = output.read_text().splitlines() if output.exists() else []
    records = [json.loads(line) for line in lines]
    cases = {record["test"]: record for record in records if "test" in record}
    died = {"cause": f"its process ended with status {done.returncode}", "launches": 0}
    for name in next((record["due"] for record in records if "due" in record), files):
        cases.setdefault(name, {"test": name, "hazards": [], **died})
    return list(cases.values())


def report(cases, folder):
    functions = defaultdict(list)
    for case in cases:
        functions[case["test"].partition("[")[0]].append(case)
    failed, hazards = defaultdict(list), defaultdict(list)
    for name, own in sorted(functions.items()):
        cause = next((case["cause"] for case in own if case["cause"]), "")
        if cause or not any(case["launches"] for case in own):
            failed[cause or NO_LAUNCH].append(name)
        else:
            for message in dict.fromkeys(text for case in own for text in case["hazards"]):
                hazards[name].append(message.replace(f"{folder}{os.sep}", ""))
    for cause, names in sorted(failed.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(names)} x {cause}", *(f"    {name}" for name in names), sep="\n")
    for name, messages in hazards.items():
        print(f"Hazards in {name}, which passes:", *(f"    {text}" for text in messages), sep="\n")
    totals = Counter(name.partition("/")[0] for name in functions)
    passed = totals - Counter(name.partition("/")[0] for own in failed.values() for name in own)
    print(*(f"{group}: {passed[group]} of {totals[group]}" for group in sorted(totals)), sep="\n")
    launches = sum(case["launches"] for case in cases)
    print(
        f"{passed.total()} of {totals.total()} test functions pass, {len(hazards)} with hazards; "
        f"{len(cases)} cases, {launches} launches"
    )
    return passed.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path, help="a checkout of the vendor's pypto repository")
    parser.add_argument("patterns", nargs="*", help="only these files, such as 'docs/*'")
    parser.add_argument("--jobs", type=int, default=2, help="processes (default 2)")
    parser.add_argument("--limit", type=int, default=600, help="CPU seconds a case (default 600)")
    parser.add_argument("--at-least", type=int, default=0, help="fail if fewer functions pass")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if min(arguments.jobs, arguments.limit) < 1:
        parser.error("--jobs and --limit must be 1 or more")
    folder = arguments.checkout.resolve() / TESTS
    found = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("test_*.py"))
    files = [f for f in found if any(fnmatch(f, each) for each in arguments.patterns or ["*"])]
    if not files:
        parser.error(f"{folder} holds no such tests; give the top of the vendor's checkout")
    if arguments.worker:
        return run_here(folder, files, arguments)
    shares = [files[start :: arguments.jobs] for start in range(min(arguments.jobs, len(files)))]
    with ThreadPoolExecutor(len(shares)) as pool:
        results = pool.map(lambda share: run_apart(share, arguments), shares)
        cases = [case for result in results for case in result]
    return int(report(cases, folder) < arguments.at_least)


if __name__ == "__main__":
    sys.exit(main())
