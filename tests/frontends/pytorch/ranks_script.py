"""Each rank checks the collectives by hand, and its training against one process on the CPU."""

import os
from copy import deepcopy

import pytest
import torch
import torch._dynamo  # Once, before the fork, as each rank's optimiser would take seconds for it.
import torch.distributed as dist
import torch_npu
from torch import nn
from torch.distributed import ReduceOp
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

rank, size = 0, 4
everyone, last = list(range(size)), size - 1


def on_card(*values):
    return torch.tensor(values, dtype=torch.float32, device="npu")


def blanks():
    return [on_card(-1) for _ in everyone]


def check(tensors, expected):
    found = torch.cat(tensors) if isinstance(tensors, list) else tensors
    assert found.device == torch.device("npu", rank)
    assert found.tolist() == expected, (found, expected)


def collectives():
    total, product = size * (size + 1) / 2, 24
    folds = {"SUM": total, "AVG": total / size, "PRODUCT": product, "MIN": 1, "MAX": size}
    for name, expected in folds.items():
        dist.all_reduce(x := on_card(rank + 1).bfloat16(), getattr(ReduceOp, name))
        check(x, [expected])
    dist.all_reduce(x := on_card(rank + 1), dist._make_nccl_premul_sum(2.0), async_op=True).wait()
    check(x, [2 * total])
    dist.broadcast(x := on_card(rank), last)
    check(x, [last])
    dist.reduce(x := on_card(rank + 1), last)
    check(x, [total if rank == last else rank + 1])
    dist.all_gather(outs := blanks(), on_card(rank))
    check(outs, everyone)
    dist.all_gather_single(x := on_card(*everyone) * 0, on_card(rank))
    check(x, everyone)
    dist.all_gather_object(objects := [None] * size, "x" * rank)
    assert objects == ["x" * each for each in everyone]
    dist.reduce_scatter(x := on_card(0), [on_card(each * (rank + 1)) for each in everyone])
    check(x, [rank * total])
    dist.all_to_all(outs := blanks(), [on_card(10 * rank + each) for each in everyone])
    check(outs, [10 * each + rank for each in everyone])
    # Each rank sends as many elements as its number, so rank 0 sends none.
    x = torch.empty(sum(everyone), device="npu")
    dist.all_to_all_single(x, on_card(*[rank] * rank * size), everyone, [rank] * size)
    check(x, [each for each in everyone for _ in range(each)])
    dist.gather(on_card(rank), outs := blanks() if rank == last else None, last)
    assert outs is None or torch.cat(outs).tolist() == everyone
    dist.scatter(x := on_card(-1), [on_card(each) for each in everyone] if rank == 1 else None, 1)
    check(x, [rank])
    odd = dist.new_group(everyone[1::2])
    if rank % 2:
        dist.all_reduce(x := on_card(rank), group=odd)
        check(x, [sum(everyone[1::2])])
    dist.barrier(device_ids=[rank])


def transfers():
    before, after = (rank - 1) % size, (rank + 1) % size
    ring = (
        dist.P2POp(dist.irecv, x := on_card(-1), before),
        dist.P2POp(dist.isend, on_card(rank), after),
    )
    for work in dist.batch_isend_irecv(list(ring)):
        work.wait()
    check(x, [before])
    if rank:
        dist.recv(x, before)
    if rank < last:
        dist.send(x + 1, after)
    check(x, [last + rank])


def mismatches():
    with pytest.raises(RuntimeError, match=r"rank 0 calls all_reduce .*rank 1 calls broadcast"):
        dist.broadcast(on_card(1), 0) if rank else dist.all_reduce(on_card(1))
    with pytest.raises(RuntimeError, match=r"gives 1 of float32 .* takes 2 of float32"):
        dist.all_reduce(on_card(1, 2) if rank else on_card(1))
    with pytest.raises(RuntimeError, match=r"gives 1 of float32 .* takes 1 of float16"):
        dist.all_reduce(on_card(1).half() if rank else on_card(1))
    with pytest.raises(RuntimeError, match="rank 0 waits in recv from 1"):
        dist.recv(on_card(1), (rank + 1) % size, dist.new_group())


def losses(model, inputs, targets, mean=lambda loss: loss):
    optimiser, found = torch.optim.SGD(model.parameters(), 0.1, foreach=False), []
    for _ in range(3):
        optimiser.zero_grad()
        (loss := (model(inputs) - targets).square().mean()).backward()
        optimiser.step()
        found.append(mean(loss.detach()).item())
    return found


def training(mesh):
    group = mesh.get_group()

    def mean(loss):
        dist.all_reduce(loss, ReduceOp.AVG, group)
        return loss

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8))
    batch = torch.randn(2, 8, 8)
    expected = pytest.approx(losses(deepcopy(model), *batch), rel=1e-5)
    share = batch.chunk(group.size(), 1)[group.rank()].npu()

    replica = nn.parallel.DistributedDataParallel(
        deepcopy(model).to("npu"), [rank], process_group=group, find_unused_parameters=True
    )
    if group.size() == 2:
        replica.register_comm_hook(group, allreduce_hook)
    assert losses(replica, *share, mean) == expected
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    split = parallel.parallelize_module(deepcopy(model).npu(), mesh, plan)
    assert losses(split, *batch.npu()) == expected
    assert losses(fully_shard(deepcopy(model).npu(), mesh=mesh), *share, mean) == expected


def fused_matmuls():
    name = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    x, weight = on_card(*everyone)[:, None], on_card(rank + 1)[None]
    with pytest.warns(UserWarning, match="the chip overlaps them"):
        check(torch_npu.npu_mm_all_reduce_base(x, weight, name), [[0], [10], [20], [30]])
        check(torch_npu.npu_mm_reduce_scatter_base(x, weight, name, size), [[10 * rank]])
        product, gathered = torch_npu.npu_all_gather_base_mm(weight, weight, name, size)
    check(gathered, [[1], [2], [3], [4]])
    check(product, [[each * (rank + 1)] for each in (1, 2, 3, 4)])


def experts():
    """Expert e multiplies by e + 1. The last token of each rank is masked."""
    name = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    group, seeded = (name, size, rank, 2 * size), torch.Generator().manual_seed(1)
    x = torch.randn(size, 5, 32, generator=seeded).half()
    weights, ids = torch.rand(size, 5, 2 * size, generator=seeded).topk(3)
    mask = {"x_active_mask": (torch.arange(5) < 4).npu()}
    own = x[rank].npu(), ids[rank].int().npu()
    tokens, _, assist, counts, sent, *_ = torch_npu.npu_moe_distribute_dispatch_v2(
        *own, *group, **mask
    )
    wanted = [x[:, :4][(ids[:, :4] == e).any(-1)] for e in (2 * rank, 2 * rank + 1)]
    assert counts.tolist() == [len(each) for each in wanted]
    assert torch.equal(tokens[: sent[-1]].cpu(), torch.cat(wanted))
    small, scales, *_ = torch_npu.npu_moe_distribute_dispatch_v2(*own, *group, quant_mode=2, **mask)
    torch.testing.assert_close(small * scales[:, None], tokens.float(), rtol=0, atol=0.02)
    tokens[: counts[0]] *= 2 * rank + 1
    tokens[counts[0] :] *= 2 * rank + 2
    given = tokens, own[1], assist, sent, weights[rank].npu()
    y = torch_npu.npu_moe_distribute_combine_v2(*given, *group, **mask).cpu()
    expected = x[rank] * (weights[rank] * (ids[rank] + 1)).sum(1, keepdim=True)
    torch.testing.assert_close(y[:4], expected[:4].half(), rtol=2e-3, atol=2e-3)


def graphed():
    x, graph = on_card(0), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        dist.all_reduce(y := x + 1)
    x.fill_(rank)
    graph.replay()
    check(y, [10])


def late_arrival():
    """The test finds this all-reduce last in each trace."""
    x = torch.ones(64, device="npu")
    for _ in range(200 if rank == last else 0):
        x.neg_()
    dist.all_reduce(x)


def run(own):
    global rank
    torch.npu.set_device(rank := own)
    dist.init_process_group(
        "hccl",
        f"file://{os.path.abspath('store')}",
        world_size=size,
        rank=rank,
        device_id=torch.device("npu", rank),
    )
    collectives()
    transfers()
    mismatches()
    training(dist.init_device_mesh("npu", (4,)))
    training(dist.init_device_mesh("npu", (2, 2), mesh_dim_names=("rest", "pair"))["pair"])
    fused_matmuls()
    experts()
    graphed()
    late_arrival()
    if rank == 0:
        with pytest.raises(RuntimeError, match="for rank 1, which has exited"):
            dist.barrier(device_ids=[rank])
    print(f"rank {rank} is right")


torch.multiprocessing.start_processes(run, nprocs=size, start_method="fork")
