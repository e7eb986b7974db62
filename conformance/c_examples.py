"""Build and run the vendor's C++ examples, and count those that pass.

    python conformance/c_examples.py CHECKOUTS ../shared/reference/c-examples.csv [PATTERN]...

CHECKOUTS holds a checkout of each repository that the list names, such as `ops-math`. An example
passes if it builds, launches a kernel, has no call fail and exits with 0. Then the declared
functions are compared with the pages in the checkouts.
"""

import argparse
import csv
import hashlib
import os
import re
import sys
import tempfile
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

import npusim
from npusim.frontends.acl.signatures import functions
from npusim.frontends.cann.child import run_program
from npusim.frontends.cann.prototypes import prototypes
from npusim.frontends.cann.toolkit import compile_source
from npusim.ops.registry import all_ops

FIRST_PHASE = re.compile(r"aclnnStatus\s+(aclnn\w+)GetWorkspaceSize\s*\(([^()]*)\)")


@contextmanager
def output_to(path):
    """That of child processes too."""
    sys.stdout.flush()
    kept = [os.dup(1), os.dup(2)]
    with open(path, "wb") as file:
        for number in (1, 2):
            os.dup2(file.fileno(), number)
    try:
        yield
    finally:
        for number, copy in enumerate(kept, 1):
            os.dup2(copy, number)
            os.close(copy)


def failure(source, product, builds):
    """Why an example fails, if it does, and whether it has a hazard."""
    text = source.read_bytes()
    used = sorted(set(re.findall(r"acl\w+", text.decode(errors="replace"))) & prototypes().keys())
    declared = "".join(str(prototypes()[name]) for name in used).encode()
    program = builds / f"{source.stem}-{hashlib.sha256(text + declared).hexdigest()[:12]}"
    log, messages = program.with_suffix(".log"), []
    with npusim.Device(product) as device, output_to(log):
        try:
            if not program.exists():
                compile_source(str(source), program)
        except npusim.NpusimError:
            errors = re.findall(r"error: .*|undefined reference.*", log.read_text(errors="replace"))
            return f"does not build: {errors[:1]}", False
        status = run_program(str(program), [], messages.append)
        cause = npusim.acl.aclGetRecentErrMsg()
    # Some free a workspace that they never allocated, and ignore the status.
    if cause and cause.startswith("aclrtFree: the pointer is null"):
        cause = None
    if status and not cause:
        cause = f"exit status {status} {messages}"
    if not cause and not any(call.kernels for call in device.trace.calls):
        cause = "launches no kernel"
    return cause, bool(device.trace.hazards)


def types_of(parameters):
    """A `const` before a value is no part of a function's type."""
    types = [re.sub(r"\w+\s*$", "", each) for each in parameters.split(",")]
    return [re.sub(r"\s" if "*" in each else r"const|\s", "", each) for each in types]


def compare_with_pages(checkouts):
    pages = {}
    for page in checkouts.glob("*/**/docs/aclnn*.md"):
        for name, parameters in FIRST_PHASE.findall(page.read_text(errors="replace")):
            pages.setdefault(name, []).append(types_of(parameters.replace("\\", "")))
    for name in sorted(pages.keys() & all_ops().keys() - functions().keys()):
        print(f"{name}: has a page and an op, but no C function")
    found, alike = sorted(pages.keys() & functions().keys()), 0
    for name in found:
        ours = ", ".join(map(str, prototypes()[f"{name}GetWorkspaceSize"].parameters))
        if types_of(ours) in pages[name]:
            alike += 1
        else:
            print(f"{name}: its page has {', '.join(pages[name][0])}")
    print(f"{len(found)} of {len(functions())} functions have a page, and {alike} have its types")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("examples", type=Path, help="a CSV with the columns repo and path")
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the paths to run")
    parser.add_argument("--product", default="a2", help="for all but those under arch35/")
    parser.add_argument("--builds", type=Path, help="keep the programs and their output here")
    arguments = parser.parse_args()
    with open(arguments.examples, newline="") as file:
        rows = [
            row
            for row in csv.DictReader(file)
            if any(fnmatch(row["path"], pattern) for pattern in arguments.patterns)
        ]
    passed = 0
    with tempfile.TemporaryDirectory() as temporary:
        builds = arguments.builds or Path(temporary)
        builds.mkdir(exist_ok=True)
        for row in rows:
            source = arguments.checkouts / row["repo"].partition("/")[2] / row["path"]
            # The vendor keeps the examples for the 950 in a folder named for its architecture.
            product = "950" if "arch35" in source.parts else arguments.product
            cause, has_hazard = failure(source, product, builds)
            passed += not cause
            if cause or has_hazard:
                print(f"{row['path']}: {cause or 'passes, with a hazard'}")
    print(f"{passed} of {len(rows)} examples pass")
    compare_with_pages(arguments.checkouts)


if __name__ == "__main__":
    main()
