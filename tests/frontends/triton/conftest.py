import pytest

from npusim.frontends import pytorch, triton


@pytest.fixture(autouse=True, scope="session")
def languages():
    pytest.importorskip("triton")
    pytorch.activate()
    triton.activate()
