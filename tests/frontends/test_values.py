import numpy as np
import pytest

import npusim
from npusim.base.errors import NpusimWarning
from npusim.cli import main


def test_an_op_that_gives_timing_alone_says_so(tmp_path, capsys):
    with npusim.Device(), pytest.warns(NpusimWarning, match="timing alone"):
        npusim.call("MoeGatingTopK", np.ones((4, 64), "f4"), 2)
    path = tmp_path / "gate.yaml"
    path.write_text(
        "tensors: {x: {shape: [4, 64], dtype: float32}}\nops: [{op: MoeGatingTopK, inputs: [x, 2]}]"
    )
    assert main(["run", str(path)]) == 0
    assert "timing alone" in capsys.readouterr().err
