"""`torch.npu`. It describes the current `Device`, and the other cards of its host."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import torch

from npusim.base.dtypes import BFLOAT16
from npusim.frontends.cards import cards
from npusim.frontends.lacking import lack_message, lacking_attribute
from npusim.frontends.pytorch import amp as amp
from npusim.frontends.pytorch import graphs as graphs
from npusim.frontends.pytorch.annotations import mstx as mstx
from npusim.frontends.pytorch.current_card import Which as _Which
from npusim.frontends.pytorch.current_card import card as _chip
from npusim.frontends.pytorch.current_card import on_device as _on_device
from npusim.frontends.pytorch.current_card import set_device as set_device
from npusim.frontends.pytorch.randomness import generator
from npusim.frontends.pytorch.streams import Event as Event
from npusim.frontends.pytorch.streams import ExternalEvent as ExternalEvent
from npusim.frontends.pytorch.streams import Stream as Stream
from npusim.frontends.pytorch.streams import current_stream as current_stream
from npusim.frontends.pytorch.streams import default_stream as default_stream
from npusim.frontends.pytorch.streams import set_stream as set_stream
from npusim.frontends.pytorch.streams import stream as stream
from npusim.frontends.pytorch.streams import synchronize as synchronize
from npusim.frontends.pytorch.switches import config as config
from npusim.frontends.pytorch.switches import conv as conv
from npusim.frontends.pytorch.switches import matmul as matmul
from npusim.frontends.pytorch.switches import use_compatible_impl as use_compatible_impl
from npusim.frontends.pytorch.tensor_types import TENSOR_TYPES

# The vendor's numbers for its chips. All 950s share one.
_SOC_VERSIONS = {
    **{"910": 102, "910b1": 220, "910b2": 221, "910b2c": 222, "910b3": 223, "910b4": 224},
    **{"910b4-1": 225, "910_9391": 250, "910_9392": 251, "910_9381": 252, "910_9382": 253},
    **{"910_9372": 254, "910_9362": 255, "950": 260},
}
__getattr__ = partial(lacking_attribute, "torch.npu")
# So that importing a submodule that is not here names npusim.
__path__: list[str] = []
globals().update(TENSOR_TYPES)
globals().update({name: getattr(graphs, name) for name in graphs.__all__})
SyncLaunchStream = Stream
default_generators = (generator,)


class DeviceProperties(NamedTuple):
    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int
    L2_cache_size: int


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def init() -> None:
    _chip()


def _lazy_call(function: Callable[[], object], **options: Any) -> None:
    """The device is always initialised, so nothing is put off."""
    function()


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return len(cards())


def current_device() -> int:
    return _chip().index


def device(device: _Which) -> AbstractContextManager[None]:
    _chip(None if device == -1 else device)
    return _on_device(device)


def device_of(tensor: torch.Tensor) -> AbstractContextManager[None]:
    return _on_device(tensor.device if tensor.device.type == "npu" else None)


def can_device_access_peer(device_id: int, peer_device_id: int) -> bool:
    return _chip(device_id) is not _chip(peer_device_id)


def set_compile_mode(jit_compile: bool = False) -> None:
    """Accepted, with no effect: every op runs as a prebuilt kernel."""


def set_option(option: dict[str, Any]) -> None:
    """Accepted, with no effect: these options steer the vendor's compiler."""


def get_device_name(device: _Which = None) -> str:
    return f"Ascend{_chip(device).product.name.upper()}"


def get_device_properties(device: _Which = None) -> DeviceProperties:
    product, name = _chip(device).product, get_device_name(device)
    cores = product.cube.cores, product.vector.cores
    return DeviceProperties(name, product.hbm.size_bytes, *cores, product.l2.size_bytes)


def get_device_capability(device: _Which = None) -> None:
    """The vendor's devices have no compute capability."""


def get_soc_version() -> int:
    chip = _chip().product.chip
    version = _SOC_VERSIONS.get("950" if chip.startswith("950") else chip)
    if version is None:
        raise RuntimeError(lack_message(f"a SoC version for the chip {chip}"))
    return version


def is_bf16_supported(including_emulation: bool = False) -> bool:
    return BFLOAT16 in _chip().product.dtypes


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16] if is_bf16_supported() else [torch.float16]


def memory_allocated(device: _Which = None) -> int:
    return _chip(device).memory.allocated_bytes


def max_memory_allocated(device: _Which = None) -> int:
    return _chip(device).memory.peak_bytes


def reset_peak_memory_stats(device: _Which = None) -> None:
    memory = _chip(device).memory
    memory.peak_bytes = memory.allocated_bytes


def mem_get_info(device: _Which = None) -> tuple[int, int]:
    total_bytes = _chip(device).product.hbm.size_bytes
    return total_bytes - memory_allocated(device), total_bytes


def set_per_process_memory_fraction(fraction: float, device: _Which = None) -> None:
    if not 0 <= fraction <= 1:
        raise ValueError(f"the fraction of memory is {fraction}; give one from 0 to 1")
    chip = _chip(device)
    chip.memory.capacity_bytes = int(fraction * chip.product.hbm.size_bytes)


def get_per_process_memory_fraction(device: _Which = None) -> float:
    chip = _chip(device)
    return chip.memory.capacity_bytes / chip.product.hbm.size_bytes


def memory_stats(device: _Which = None) -> dict[str, int]:
    figures = {"current": memory_allocated(device), "peak": max_memory_allocated(device)}
    return {
        f"{kind}_bytes.all.{when}": size_bytes
        for kind in ("allocated", "active", "reserved")
        for when, size_bytes in figures.items()
    }


def memory_summary(device: _Which = None, abbreviated: bool = False) -> str:
    return "\n".join(f"{name}: {size_bytes}" for name, size_bytes in memory_stats(device).items())


def empty_cache() -> None:
    """The allocator caches nothing, so reserved memory always equals allocated memory."""


memory_reserved, max_memory_reserved = memory_allocated, max_memory_allocated
memory_cached, max_memory_cached = memory_reserved, max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats


def manual_seed(seed: int) -> None:
    generator.manual_seed(int(seed))


def seed() -> None:
    generator.seed()


def initial_seed() -> int:
    return generator.initial_seed()


def get_rng_state(device: _Which = None) -> torch.Tensor:
    return generator.get_state()


def set_rng_state(new_state: torch.Tensor, device: _Which = None) -> None:
    generator.set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state()] * device_count()


def set_rng_state_all(new_states: list[torch.Tensor]) -> None:
    set_rng_state(new_states[0])


manual_seed_all, seed_all = manual_seed, seed


def _submodule(name: str, *words: str) -> ModuleType:
    """The vendor's module of the functions above that have one of these words in their names."""
    module = ModuleType(f"torch.npu.{name}")
    vars(module).update({key: f for key, f in globals().items() if any(w in key for w in words)})
    vars(module).update(__getattr__=partial(lacking_attribute, module.__name__))
    return module


memory = _submodule("memory", "memory", "mem_get_info", "empty_cache")
random = _submodule("random", "rng_state", "seed")
utils = _submodule("utils", "device", "stream", "synchronize", "is_bf16_supported")
_SUBMODULES = "amp", "graphs", "memory", "random", "utils"
