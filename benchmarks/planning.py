"""The CPU time of a whole search, beside that of NVIDIA's aiconfigurator for the same model.

python -m venv aic && aic/bin/pip install aiconfigurator
python benchmarks/planning.py aic/bin/aiconfigurator
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile

from measure import report

# Our options, theirs, and the most that the ratio may be.
_SEARCHES = {
    "Qwen3-8B": (
        "qwen3-8b --product a2 --prompt 2048 --output 256 --rate 20 --ttft 1000 --tpot 40",
        "Qwen/Qwen3-8B --total-gpus 8 --isl 2048 --osl 256 --ttft 1000 --tpot 40",
        0.5,
    ),
    "DeepSeek-V3": (
        "deepseek-v3 --product a3 --weights int8 --prompt 3500 --output 1500 --rate 2 "
        "--ttft 3000 --tpot 50",
        "deepseek-ai/DeepSeek-V3 --total-gpus 64 --isl 3500 --osl 1500 --ttft 3000 --tpot 50",
        2.0,
    ),
}
_THEIRS = "cli default --system h200_sxm --model-path"


def cpu_seconds(command: list[str]) -> float:
    """Of a whole process, with its start-up and its threads."""

    def used_s() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start_s, environment = used_s(), os.environ | {"HF_HUB_OFFLINE": "1"}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return used_s() - start_s


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aiconfigurator", nargs="?", default="aiconfigurator", help="its path")
    if (path := shutil.which(parser.parse_args().aiconfigurator)) is None:
        parser.error("aiconfigurator is not there; install it and give its path")
    are_met = []
    for name, (ours, theirs, most) in _SEARCHES.items():
        theirs_s = cpu_seconds([os.path.abspath(path), *_THEIRS.split(), *theirs.split()])
        ours_s = cpu_seconds([sys.executable, "-m", "npusim", "plan", *ours.split()])
        print(f"CPU time for {name}: npusim plan {ours_s:.1f} s, aiconfigurator {theirs_s:.1f} s")
        are_met.append(report(f"{name}, search / aiconfigurator", ours_s / theirs_s, most))
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
