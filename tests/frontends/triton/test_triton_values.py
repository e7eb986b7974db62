"""Triton kernels against PyTorch on the CPU."""

import pytest
import torch

import npusim

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def softmax(x, out, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * length + columns, columns < length
    row = tl.load(x + places, inside, -float("inf")).to(tl.float32)
    powers = tl.exp(row - row.max(0))
    tl.store(out + places, powers / tl.sum(powers, 0), inside)


@triton.jit
def attention(q, k, v, out, length, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    rows, columns = tl.arange(0, ROWS), tl.arange(0, WIDTH)
    own = tl.program_id(0) * ROWS + rows
    queries = tl.load(q + own[:, None] * WIDTH + columns[None, :])
    total, weight = tl.zeros((ROWS, WIDTH), tl.float32), tl.zeros((ROWS,), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * ROWS, ROWS):
        keys = tl.load(
            tl.make_block_ptr(k, (length, WIDTH), (WIDTH, 1), (start, 0), (ROWS, WIDTH), (1, 0))
        )
        values = tl.load(v + (start + rows)[:, None] * WIDTH + columns[None, :])
        powers = tl.where(own[:, None] >= start + rows[None, :], tl.exp(tl.dot(queries, keys.T)), 0)
        total += tl.dot(powers.to(values.dtype), values)
        weight += tl.sum(powers, 1)
    tl.store(out + own[:, None] * WIDTH + columns[None, :], total / weight[:, None])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_block_may_have_any_length(device, dtype):
    x = torch.randn(5, 90).to(dtype)
    out = torch.empty(5, 90, dtype=dtype, device="npu")
    softmax[(5,)](x.npu(), out, 90, BLOCK=100)
    call = device.trace.calls[-1]
    torch.testing.assert_close(out.cpu(), x.softmax(1))
    assert (call.op, call.values, call.all_hazards) == ("softmax", "host", [])
    assert call.kernels[0].read_bytes == call.kernels[0].written_bytes == x.nbytes


@pytest.mark.parametrize("product", ["a2", "a3", "950"])
@pytest.mark.parametrize("multibuffer", [True, False])
def test_the_syncs_of_a_mixed_kernel_leave_no_hazard(product, multibuffer):
    q, k, v = (torch.randn(3, 96, 32) / 2).half()
    with npusim.Device(product, shortcuts=False) as device:
        out = torch.empty(96, 32, device="npu")
        attention[(6,)](q.npu(), k.npu(), v.npu(), out, 96, 16, 32, multibuffer=multibuffer)
        (run,) = device.trace.calls[-1].kernels
    attend = torch.nn.functional.scaled_dot_product_attention
    expected = attend(q.float(), k.float(), v.float(), is_causal=True, scale=1)
    torch.testing.assert_close(out.cpu(), expected, atol=2e-3, rtol=0)
    assert (run.unit, run.hazards) == ("mixed", ())
    # 21 pairs of blocks, each with two products.
    assert run.cube_flops == 21 * 2 * (2 * 16 * 16 * 32)


@triton.jit
def later_largest(a, a_place, b, b_place):
    if a > b:
        return a, a_place
    return b, b_place


def test_control_flow_means_what_it_does_when_compiled(device):
    @triton.jit
    def kernel(x, out, counts, limit):
        places = tl.arange(0, 12)
        values = tl.load(x + places)
        tl.store(out + places, tl.cumsum(values, 0), places > 2 and not places >= min(limit, 9))
        turns = 0
        while turns * turns < limit:
            turns += 1
        tl.store(counts, turns)
        tl.store(counts + 1, tl.reduce((values, places), 0, later_largest)[1])
        tl.atomic_add(counts + 2 + places % 2, 1, places < 5)

    x = torch.tensor([1.0, 7, 2, 7, 3, 0, 1, 1, 1, 1, 1, 1])
    out, counts = torch.zeros(12).npu(), torch.zeros(4, dtype=torch.int32).npu()
    kernel[(1,)](x.npu(), out, counts, 20)
    assert out.tolist() == [0, 0, 0, 17, 20, 20, 21, 22, 23, 0, 0, 0]
    assert counts.tolist() == [5, 3, 3, 2]


def test_the_vendors_names(device):
    from triton.language.extra.cann import extension, libdevice
    from triton.runtime import driver

    @triton.jit
    def kernel(x, out):
        places = tl.arange(0, 8)
        values = tl.load(x + places, care_padding=False)
        half = libdevice.tanh(extension.extract_slice(values, [4], [4], [1]))
        tl.store(out + places, extension.insert_slice(values, half, [0], [4], [1]))

    x, out = torch.randn(8).half(), torch.empty(8, dtype=torch.float16, device="npu")
    kernel[(1,)](x.npu(), out)
    torch.testing.assert_close(out.cpu(), torch.cat([x[4:].tanh(), x[4:]]))
    with npusim.Device("910b3"):
        cores = driver.active.utils.get_device_properties(0)
    assert (cores["num_aicore"], cores["num_vectorcore"]) == (20, 40)
    with pytest.raises(AttributeError, match=r"npusim lacks .*extension\.fixpipe"):
        extension.fixpipe  # noqa: B018


def test_a_graph_replays_a_kernel_on_new_values(device):
    x, out, graph = torch.zeros(2, 8).npu(), torch.zeros(2, 8).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        softmax[lambda meta: (2,)](x, out, 8, BLOCK=8)
    assert not out.cpu().any()
    x.copy_(values := torch.randn(2, 8))
    graph.replay()
    torch.testing.assert_close(out.cpu(), values.softmax(1))
