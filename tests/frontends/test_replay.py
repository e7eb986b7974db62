import numpy as np
import pytest

import npusim
from npusim.analysis.replay import replay
from npusim.base.errors import InputError


def work(product):
    device = npusim.Device(product, timing_only=True)
    x, w = device.empty([2048, 1024], "bfloat16"), device.empty([512, 1024], "bfloat16")
    device.warm(x)
    y = device.call("aclnnMatmul", x, w.permute(1, 0))
    device.write(y, np.zeros(1))
    z = device.call("aclnnAdds", y.narrow(1, 3, 100), 1.0, 0.5, tiling=npusim.Tiling(buffers=1))
    device.call("Generic", [z], [y], name="aten.sort")
    return device.trace


@pytest.mark.parametrize("product", ["a2", "950"])
def test_a_stored_trace_replays_as_the_work_would_run(tmp_path, product):
    work("a2").save(tmp_path / "t")
    again = replay(npusim.load_trace(tmp_path / "t").calls, npusim.load_product(product))
    assert list(again.ops["op"]) == ["aclnnMatmul", "aclnnAdds", "aten.sort"]
    assert list(again.ops["duration_us"]) == pytest.approx(list(work(product).ops["duration_us"]))


def test_a_call_that_the_product_refuses_is_named():
    with pytest.raises(InputError, match=r"call 0 \(aclnnMatmul\) cannot run on 910"):
        replay(work("a2").calls, npusim.load_product("910"))
