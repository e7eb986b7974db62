"""Registers the device with PyTorch, through its experimental interface for Python backends."""

import sys
from typing import Any

import torch
from torch.utils import backend_registration

from npusim.base.errors import InputError
from npusim.base.lazy import import_all
from npusim.frontends.lacking import lacking_attribute

_NEEDED = (
    (backend_registration, "_setup_privateuseone_for_python_backend"),
    (torch._C, "_acc"),
    (torch._C, "_construct_storage_from_data_pointer"),
    (torch.UntypedStorage, "_swap_data_ptr_"),
)
# A kernel stays registered only while its library lives.
_libraries: list[torch.library.Library] = []


class _VendorOps(torch._ops._OpNamespace):
    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            pass
        lacking_attribute("torch.ops.npu", name)


def register() -> None:
    if not all(hasattr(owner, name) for owner, name in _NEEDED):
        raise InputError(
            f"PyTorch {torch.__version__} cannot take a device written in Python; "
            "run: pip install 'torch==2.13.*'"
        )
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise InputError(
            f"PyTorch already has the custom device '{taken}', and takes only one; "
            "set TORCH_DEVICE_BACKEND_AUTOLOAD=0 and do not import its package"
        )
    # Some of these name the device as they are imported.
    backend_registration.rename_privateuse1_backend("npu")
    from npusim.frontends.pytorch import (
        annotations,
        autocast,
        dispatch,
        distributed,
        expert_matmuls,
        hooks,
        npu,
    )

    import_all("npusim.frontends.pytorch.aten")
    backend_registration._setup_privateuseone_for_python_backend("npu", npu)
    for name in npu._SUBMODULES:
        sys.modules[f"torch.npu.{name}"] = getattr(npu, name)
    torch.ops.npu.__class__ = _VendorOps
    library: Any = torch.library.Library
    kernels, fallbacks = library("aten", "IMPL"), library("_", "IMPL")
    _libraries.extend((kernels, fallbacks))
    dispatch.register(kernels, fallbacks)
    autocast.register(kernels, fallbacks)
    expert_matmuls.register(kernels)
    hooks.install()
    annotations.install()
    distributed.install()
