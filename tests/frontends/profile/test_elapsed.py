import json

import pytest

from npusim import load_product
from npusim.cli import main
from npusim.frontends.profile import Row
from npusim.frontends.profile.schedules import schedule_of

PRODUCT = load_product("a2", ["host.dispatch=10us"])
HEADER = "Type,Stream ID,Start Time(us),Duration(us),Input Shapes,Input Data Types\n"


def row(start_us=None, measured_us=None, count=1):
    return Row(1, "k", "k", "", (), (), measured_us, count=count, start_us=start_us)


@pytest.mark.parametrize(
    ("rows", "durations_us", "elapsed_us", "idle_us"),
    [
        ([row(0, 10), row(15, 10)], [5, 30], 40, 5),
        # Half of each overlaps the other, and the slower sets the pace there: 2.5 + 10 + 10.
        ([row(0, 10), row(5, 10)], [5, 20], 22.5, 0),
        ([row(20, 10), row(0, 100)], [1, 100], 100, 0),
        ([row(0, 10), row(0, 10, count=0)], [2, 0], 2, 0),
        ([row(0, 10), row(12, None)], [10, 3], 15, 2),
        # With no start times, the host takes 10 us for each launch.
        ([row(), row(), row()], [1, 1, 1], 31, 28),
        ([row(), row(), row()], [50, 1, 1], 62, 10),
        ([row(0, 1, count=1000), row(5, 1)], [1, 2], 10012, 9010),
        ([row(count=1000), row(count=0)], [20, 7], 20010, 10),
    ],
)
def test_elapsed_time_by_hand(rows, durations_us, elapsed_us, idle_us):
    schedule = schedule_of(rows, durations_us, PRODUCT)
    assert (schedule.elapsed_us, schedule.idle_us) == pytest.approx((elapsed_us, idle_us))


def estimate(tmp_path, starts, *flags):
    streams = ("2", "N/A", "7")
    lines = [f"Abs,{n},{start},10,64,FLOAT\n" for n, start in zip(streams, starts, strict=True)]
    (tmp_path / "p.csv").write_text(HEADER + "".join(lines))
    assert main(["estimate", str(tmp_path / "p.csv"), "--from", "910b2", *flags]) == 0


def test_the_measured_product_gets_the_measured_timeline(tmp_path, capsys):
    starts = [f"17364088837046{end}.5\t" for end in (10, 14, 50)]
    estimate(tmp_path, starts, "--json")
    document = json.loads(capsys.readouterr().out)
    assert [document[f"{key}_us"] for key in ("total", "elapsed", "device")] == [30, 50, 24]
    places = [(op["stream"], op["start_us"], op["end_us"]) for op in document["ops"]]
    assert places == [(2, 0, 10), (0, 4, 14), (7, 40, 50)]
    estimate(tmp_path, starts)
    assert "Elapsed, with the measured gaps and overlap: 50.0 us" in capsys.readouterr().out


@pytest.mark.parametrize(
    "starts", [["1.7E+15"] * 3, ["0"] * 3, ["0", "N/A", "9"], ["0", "soon", "9"], ["1:x", "1", "2"]]
)
def test_start_times_that_say_nothing_are_not_used(tmp_path, capsys, starts):
    estimate(tmp_path, starts, "--json")
    document = json.loads(capsys.readouterr().out)
    assert document["elapsed_basis"] == "host cost"
    assert document["elapsed_us"] == pytest.approx(30 + load_product("910b2").host.dispatch_us)
