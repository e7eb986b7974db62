"""The speed of estimating a profile. Run: python benchmarks/estimate.py FILE.csv [PRODUCT]"""

import io
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
from measure import report, seconds

from npusim.base import limits
from npusim.base.files import read_text
from npusim.cli import main as npusim

QWEN3 = Path(__file__).resolve().parents[2] / "shared/profiles/qwen3-train-last-stage-910b4.csv"


def main(path: str = str(QWEN3), product: str = "910b4") -> bool:
    def estimate(file: str) -> None:
        with redirect_stdout(io.StringIO()):
            if status := npusim(["estimate", file, "--product", product, "--json"]):
                sys.exit(status)

    once_s = seconds(lambda: estimate(path), 2)
    header, _, rows = read_text(path, limits.MAX_CSV_BYTES).partition("\n")
    with tempfile.TemporaryDirectory() as folder:
        longer = Path(folder, "kernel_details.csv")
        longer.write_text(f"{header}\n" + f"{rows.rstrip()}\n" * 10, encoding="utf-8")
        tenfold_s = seconds(lambda: estimate(str(longer)), 1)
    read_s = seconds(lambda: pd.read_csv(path), 5)
    return all(
        [
            report("ten times the rows, over the profile", tenfold_s / once_s, 12),
            report("the profile, over pandas.read_csv", once_s / read_s, 500),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
