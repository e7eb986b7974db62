import pytest

from npusim import Device


def test_a_generic_op_streams_its_bytes_under_its_own_name():
    device = Device("a2", timing_only=True)
    x, y = device.empty([1 << 28], "float32"), device.empty([1 << 20], "int8")
    device.call("Generic", [x, y.narrow(0, 7, 5000)], [y], name="aten::sort")
    (row,) = device.trace.summary()["ops"]
    assert (row["op"], row["basis"], row["values"]) == ("aten::sort", "generic", "host")
    assert row["duration_us"] == pytest.approx(2**30 / 1.4e6, rel=0.15)
    assert device.trace.hazards == []


def test_a_host_copy_takes_link_time():
    link = {"interconnect.host": {"bandwidth": "20 GB/s", "latency": "5 us"}}
    device = Device("a2", overrides=link, timing_only=True)
    device.call("MemcpyHostToDevice", device.empty([1_000_000], "float16"))
    assert device.trace.total_us == pytest.approx(105)
