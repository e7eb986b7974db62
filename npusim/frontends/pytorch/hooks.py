"""The few places where PyTorch reaches a device other than through its dispatcher."""

import sys
from typing import Any

import torch

from npusim.device import current_device
from npusim.frontends.pytorch import host_weights, npu, pinning, randomness, stand_ins, uncompiled
from npusim.frontends.pytorch.metadata import resize_storage
from npusim.frontends.pytorch.tensor_storage import block_of, tensor_over
from npusim.frontends.pytorch.wrapping import wrap

# What `torch.accelerator` would ask of an allocator or a stream written in C++.
_ACCELERATOR = """
    empty_cache max_memory_allocated max_memory_reserved memory_allocated memory_reserved
    memory_stats reset_peak_memory_stats synchronize
"""
_RENAMED = {
    **{"get_memory_info": "mem_get_info", "device_index": "device"},
    **dict.fromkeys(("current_device_index", "current_device_idx"), "current_device"),
    **dict.fromkeys(("set_device_index", "set_device_idx"), "set_device"),
}


def install() -> None:
    wrap(torch._tensor_str, "_tensor_str", _printed)
    wrap(torch.UntypedStorage, "__new__", _constructed)
    wrap(torch.UntypedStorage, "new", _emptied)
    wrap(torch.UntypedStorage, "clone", _cloned)
    wrap(torch.UntypedStorage, "resize_", _resized)
    wrap(torch.UntypedStorage, "_write_file", _pickled)
    wrap(torch.UntypedStorage, "_set_from_file", _unpickled)
    wrap(torch.Tensor, "record_stream", _recorded)
    wrap(sys.modules["torch.optim.optimizer"], "_get_foreach_kernels_supported_devices", _listing)
    for module in (host_weights, pinning, randomness, stand_ins, uncompiled):
        module.install()
    for name in _ACCELERATOR.split():
        setattr(torch.accelerator, name, getattr(npu, name))
    for theirs, ours in _RENAMED.items():
        setattr(torch.accelerator, theirs, getattr(npu, ours))
    # Ahead of PyTorch's own entry, which needs an allocator written in C++.
    torch.serialization.register_package(19, lambda storage: None, _loaded)


def _listing(original: Any) -> list[str]:
    """Optimisers use foreach ops only on a chip that has them."""
    has_them = "Foreach" in current_device().product.library.kernels
    return [kind for kind in original() if has_them or kind != "npu"]


def _printed(original: Any, tensor: torch.Tensor, indent: int) -> Any:
    """Format on the host, so that a print is one copy and not dozens of kernels."""
    return original(tensor.cpu() if tensor.device.type == "npu" else tensor, indent)


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return tensor_over(storage, torch.uint8, (storage.nbytes(),), (1,))


def _constructed(original: Any, kind: type, *args: Any, **options: Any) -> Any:
    """PyTorch would call an allocator that a Python backend lacks, and crash."""
    place = options.get("device")
    if place is None or torch.device(place).type != "npu":
        return original(kind, *args, **options)
    if args and not isinstance(args[0], int):
        return torch.tensor(args[0], dtype=torch.uint8, device=place).untyped_storage()
    return torch.empty(args or 0, dtype=torch.uint8, device=place).untyped_storage()


def _emptied(original: Any, storage: torch.UntypedStorage) -> Any:
    on_npu = storage.device.type == "npu"
    return _bytes_of(storage).new_empty(0).untyped_storage() if on_npu else original(storage)


def _cloned(original: Any, storage: torch.UntypedStorage) -> Any:
    if storage.device.type != "npu":
        return original(storage)
    return _bytes_of(storage).clone().untyped_storage()


def _resized(original: Any, storage: torch.UntypedStorage, size_bytes: int) -> Any:
    if storage.device.type != "npu":
        return original(storage, size_bytes)
    resize_storage(storage, size_bytes)
    return storage


def _pickled(original: Any, storage: Any, *args: Any) -> Any:
    return original(storage.cpu() if storage.device.type == "npu" else storage, *args)


def _unpickled(original: Any, storage: torch.UntypedStorage, *args: Any) -> Any:
    if storage.device.type != "npu":
        return original(storage, *args)
    on_host = torch.empty(storage.nbytes(), dtype=torch.uint8, device="cpu").untyped_storage()
    storage.copy_(original(on_host, *args))
    block_of(_bytes_of(storage)).known = False
    return storage


def _loaded(storage: Any, location: str) -> Any:
    if location.partition(":")[0] != "npu":
        return None
    values = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
    loaded = values.to(location)
    # Bytes do not say whether they are indices or weights.
    block_of(loaded).known = False
    return loaded.untyped_storage()


def _recorded(original: Any, tensor: torch.Tensor, stream: Any) -> None:
    """PyTorch takes only its own class of stream. Reusing freed memory is never a hazard here."""
    if not (tensor.device.type == "npu" and isinstance(stream, npu.Stream)):
        original(tensor, stream)
