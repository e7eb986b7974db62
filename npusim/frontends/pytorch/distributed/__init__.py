"""The `hccl` backend of `torch.distributed`."""

import os
from collections.abc import Iterator
from itertools import count
from typing import Any

import torch
import torch.distributed as dist

from npusim.frontends.pytorch import pinning
from npusim.frontends.pytorch.wrapping import wrap
from npusim.frontends.ranks import role, shared_file

_meetings = count()


def install() -> None:
    if not dist.is_available():
        return
    from npusim.frontends.pytorch.distributed.group import create_group

    dist.Backend.register_backend("hccl", create_group, extended_api=True, devices=["npu"])
    vars(dist)["is_hccl_available"] = lambda: True
    wrap(dist.distributed_c10d, "rendezvous", _rendezvous)
    wrap(dist.distributed_c10d, "_new_process_group_helper", _new_group)
    wrap(torch.nn.parallel.DistributedDataParallel, "_ddp_init_helper", _prepared)


def _prepared(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    """DDP pins its map of the parameters that were used."""
    if model.device_type == "npu" and (model.find_unused_parameters or model.static_graph):
        pinning.serve_cpp()
    return original(model, *args, **kwargs)


def _rendezvous(
    original: Any, url: str, rank: int = -1, size: int = -1, **options: Any
) -> Iterator[tuple[Any, int, int]]:
    """The ranks of `--ranks` meet in a file, whatever address the script names."""
    if not role.is_launched:
        return original(url, rank, size, **options)  # type: ignore[no-any-return]
    c10d = torch._C._distributed_c10d
    rank = int(os.environ["RANK"]) if rank < 0 else rank
    size = int(os.environ["WORLD_SIZE"]) if size < 0 else size
    if role.stands_for_all or size == 1:
        return iter([(c10d.HashStore(), rank, size)])
    return iter([(c10d.FileStore(str(shared_file(f"store{next(_meetings)}")), -1), rank, size)])


def _new_group(
    original: Any, size: int, rank: int, members: Any, backend: str, *args: Any, **options: Any
) -> Any:
    used = backend
    if role.stands_for_all and "gloo" in backend:
        # Gloo would wait for the ranks that do not exist.
        used = dist.Backend("cpu:hccl" if backend == "gloo" else backend.replace("gloo", "hccl"))
    group, store = original(size, rank, members, used, *args, **options)
    if isinstance(group, dist.ProcessGroup):
        dist.distributed_c10d._world.pg_map[group] = backend, store
    if hasattr(group, "peers"):
        # With `bound_device_id`, PyTorch would split the group as only NCCL can.
        group.place = options.get("device_id")
    return group, store
