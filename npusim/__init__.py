"""npusim: a cycle-approximate simulator of Huawei Ascend NPUs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npusim import acl
    from npusim.base.errors import NpusimError
    from npusim.device import Device
    from npusim.device.regions import region
    from npusim.frontends.arrays import call
    from npusim.frontends.cards import cards
    from npusim.frontends.vendor import install
    from npusim.kernels.spec import Tiling
    from npusim.planning.planner import plan
    from npusim.planning.sweep.runner import sweep
    from npusim.planning.sweep.sweep_plot import plot_sweep
    from npusim.product import load_product
    from npusim.trace import load_trace

__all__ = [
    "Device",
    "NpusimError",
    "Tiling",
    "acl",
    "call",
    "cards",
    "install",
    "load_product",
    "load_trace",
    "plan",
    "plot_sweep",
    "region",
    "sweep",
]

# Imported on first use, which keeps `import npusim` light.
_HOMES = {
    "Device": "npusim.device",
    "NpusimError": "npusim.base.errors",
    "Tiling": "npusim.kernels.spec",
    "call": "npusim.frontends.arrays",
    "cards": "npusim.frontends.cards",
    "install": "npusim.frontends.vendor",
    "load_product": "npusim.product",
    "load_trace": "npusim.trace",
    "plan": "npusim.planning.planner",
    "plot_sweep": "npusim.planning.sweep.sweep_plot",
    "region": "npusim.device.regions",
    "sweep": "npusim.planning.sweep.runner",
}


def __getattr__(name: str) -> Any:
    if name == "acl":
        return importlib.import_module("npusim.acl")
    if name not in _HOMES:
        raise AttributeError(f"module 'npusim' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
