"""Skipping the tests of an extra that is not installed."""

import pytest


def require_triton():
    if not pytest.importorskip("triton").__version__.startswith(("3.2.", "3.5.")):
        pytest.skip("another version of Triton is installed")
