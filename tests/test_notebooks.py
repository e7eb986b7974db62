from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.optional import require_triton

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    if "triton" in path.stem:
        require_triton()
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells), "clear the outputs"
    # A kernel that the user registered, or a backend that they chose, must not take over.
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=600, startup_timeout=300).execute(cwd=tmp_path)
    for cell in cells:
        draws = any("image/png" in output.get("data", {}) for output in cell.outputs)
        assert draws or ".plot_" not in cell.source
