import pytest

from tests.baseline import record

RECORDED = {line.split()[0]: line for line in record.BASELINE.read_text().splitlines()}
REWRITE = "If the change is meant, run `python -m tests.baseline.record` and commit the diff."


def test_every_op_is_recorded():
    assert record.names() == list(RECORDED), REWRITE


@pytest.mark.parametrize("name", RECORDED)
def test_no_simulated_time_has_moved(name):
    assert record.line_of(name) == RECORDED[name], REWRITE
