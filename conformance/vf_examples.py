"""Run the self-checking examples of the vendor's `vf` manual, and count what passes.

    python conformance/vf_examples.py CHECKOUT [PATTERN]...

An example counts if its checks hold and it launches a kernel.
"""

import argparse
import re
import runpy
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import npusim

PAGES = "docs/zh/pypto_pro/api/SIMD-API/operation/vf_computation"


def examples(folder):
    """Each example's page, first line and text, padded so that its lines are the page's."""
    for page in sorted(folder.rglob("*.md")):
        text = page.read_text(encoding="utf-8")
        for match in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if re.search(r"^def test_", match[1], re.MULTILINE):
                before = text.count("\n", 0, match.start(1))
                yield page.relative_to(folder).as_posix(), before + 1, "\n" * before + match[1]


def count_launches():
    """A list that gains an item for each launch that runs to its end."""
    from npusim.frontends.pypto_pro.launching import JitKernel

    launches, launch = [], JitKernel._launch

    def counted(kernel, *args, **kwargs):
        launch(kernel, *args, **kwargs)
        launches.append(kernel.__name__)

    JitKernel._launch = counted
    return launches


def failure(path):
    """Why the example in a file fails, if it does."""
    import torch

    torch.manual_seed(0)
    try:
        for name, test in runpy.run_path(str(path)).items():
            if name.startswith("test_"):
                test()
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path, help="a checkout of the vendor's pypto repository")
    parser.add_argument("patterns", nargs="*", help="only these pages, such as 'reduction/*'")
    parser.add_argument("--at-least", type=int, default=0, help="fail if fewer examples pass")
    arguments = parser.parse_intermixed_args()
    folder, patterns = arguments.checkout / PAGES, arguments.patterns or ["*"]
    chosen = [each for each in examples(folder) if any(fnmatch(each[0], p) for p in patterns)]
    if not chosen:
        parser.error(f"{folder} holds no such examples; give the top of the vendor's checkout")
    device, launches = npusim.install("950"), count_launches()
    passed = with_hazards = 0
    with tempfile.TemporaryDirectory() as scratch:
        for number, (page, line, text) in enumerate(chosen):
            path, before = Path(scratch, f"example_{number}.py"), len(launches)
            path.write_text(text, encoding="utf-8")
            cause = failure(path) or ("launches nothing" if len(launches) == before else None)
            hazards = sorted({hazard["message"] for hazard in device.trace.hazards})
            device.trace.calls.clear()
            passed += not cause
            with_hazards += bool(hazards and not cause)
            if cause or hazards:
                details = "".join(f"\n    {each}" for each in filter(None, [cause, *hazards]))
                verdict = "fails" if cause else "passes with hazards"
                print(f"{page}:{line} {verdict}{details.replace(str(path), page)}")
    print(
        f"{passed} of {len(chosen)} examples pass, {with_hazards} with hazards; "
        f"{len(launches)} launches"
    )
    return int(passed < arguments.at_least)


if __name__ == "__main__":
    sys.exit(main())
