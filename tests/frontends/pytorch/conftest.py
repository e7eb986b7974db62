import pytest

from npusim.frontends.pytorch import activate


@pytest.fixture(autouse=True, scope="session")
def npu_backend():
    activate()
