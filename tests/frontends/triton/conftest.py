import pytest

from npusim.frontends import pytorch, triton
from tests.optional import require_triton


@pytest.fixture(autouse=True, scope="session")
def languages():
    require_triton()
    pytorch.activate()
    triton.activate()
