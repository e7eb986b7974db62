from copy import deepcopy

import pytest
import torch

import npusim
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pytorch import torch_npu


@pytest.fixture(autouse=True)
def device():
    with npusim.Device("a2") as device:
        yield device


def test_a_capture_leaves_no_mark_and_a_replay_takes_new_inputs(device):
    x, gamma, total = torch.ones(4, 32).npu(), torch.ones(32).npu(), torch.zeros(4, 32).npu()
    graph, before = torch.npu.NPUGraph(), len(device.trace.calls)
    with torch.npu.graph(graph):
        assert torch.npu.is_current_stream_capturing()
        y = torch_npu.npu_rms_norm(x.erfinv().relu(), gamma, 1e-6)[0][:, :8] * 2
        total += x
    assert len(device.trace.calls) == before
    assert not total.any()
    address = y.data_ptr()
    for values in (inputs := torch.rand(2, 4, 32)):
        x.copy_(values)
        graph.replay()
        expected = torch.rms_norm(values.erfinv(), [32], eps=1e-6)[:, :8] * 2
        torch.testing.assert_close(y.cpu(), expected)
    torch.testing.assert_close(total.cpu(), inputs.sum(0))
    assert y.data_ptr() == address
    assert not device.trace.hazards


def test_the_host_pays_once_for_a_replay_whose_streams_overlap():
    with npusim.Device("a2", timing_only=True) as device:
        x, graph, side = torch.empty(64, device="npu"), torch.npu.NPUGraph(), torch.npu.Stream()
        with torch.npu.graph(graph):
            side.wait_stream(torch.npu.current_stream())
            with side:
                other = x.exp()
            y = x
            for _ in range(8):
                y = y.neg()
            torch.npu.current_stream().wait_stream(side)
            y += other
        graph.replay()
    calls = device.trace.calls
    assert [call.host_us for call in calls] == [device.product.host.graph_us] + [0] * 9
    assert [call.stream == 0 for call in calls] == [False] + [True] * 9
    assert calls[1].start_us < calls[0].end_us
    assert not device.trace.hazards


@pytest.mark.parametrize(
    "read", [torch.Tensor.item, torch.Tensor.cpu, torch.nonzero, lambda x: torch.npu.synchronize()]
)
def test_the_host_cannot_wait_in_a_capture(read):
    x = torch.ones(1).npu()
    with pytest.raises(RuntimeError, match="captured"), torch.npu.graph(torch.npu.NPUGraph()):
        read(x.add_(1))
    assert x.item() == 1


@pytest.mark.parametrize("is_replayed_first", [False, True])
def test_a_task_group_is_updated_before_or_after_the_launch(is_replayed_first):
    x, graph, event = torch.ones(4).npu(), torch.npu.NPUGraph(), torch.npu.ExternalEvent()
    with torch.npu.graph(graph):
        stream, doubled = torch.npu.current_stream(), x * 2
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        shifted = doubled + 1
        handle = torch.npu.graph_task_group_end(stream)
        y = -shifted
    for shift in (10, 20):
        if is_replayed_first:
            graph.replay()
        with torch.npu.Stream() as side:
            torch.npu.graph_task_update_begin(side, handle)
            doubled + shift
            torch.npu.graph_task_update_end(side)
            event.record(side)
        if not is_replayed_first:
            graph.replay()
        assert y.tolist() == [-2 - shift] * 4
    graph.replay()
    with pytest.raises(RuntimeError, match="still waits for an ExternalEvent"):
        y.cpu()


def test_a_graphed_module_has_the_cpus_gradients():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    graphed = torch.npu.make_graphed_callables(deepcopy(model).npu(), (torch.ones(4, 8).npu(),), 1)
    x = torch.randn(4, 8)
    model(x).square().sum().backward()
    graphed(x.npu()).square().sum().backward()
    torch.testing.assert_close(graphed[0].weight.grad.cpu(), model[0].weight.grad)


@pl.jit(auto_mutex=True)
def _squared(x: pl.Tensor[[1, 64], pl.DT_FP32], y: pl.Tensor[[1, 64], pl.DT_FP32]):
    kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0])
    with pl.section_vector():
        tile = tiles.next()
        pl.load(tile, x, [0, 0])
        pl.mul(tile, tile, tile)
        pl.store(y, tile, [0, 0])


def test_a_tile_kernel_is_replayed():
    with npusim.Device("950"):
        x, y, graph = torch.ones(1, 64).npu(), torch.zeros(1, 64).npu(), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            _squared[None, 1](x + 1, y)
        assert not y.any()
        x.fill_(2)
        graph.replay()
        assert (y == 9).all()
