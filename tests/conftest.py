import os
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment():
    """`npusim exec` sets variables for its child processes."""
    with patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of measurements and vendor cases, which is kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the project")
    return folder


@pytest.fixture
def own_kernels(monkeypatch):
    """PyTorch's own, as oneDNN's gelu of infinity is NaN on some processors."""
    monkeypatch.setattr("torch.backends.mkldnn.enabled", False)
