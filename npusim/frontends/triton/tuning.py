"""Triton's driver, its benchmark and its autotuner, all on simulated time."""

from collections.abc import Callable, Sequence
from functools import wraps
from math import inf
from typing import Any

import triton
import triton.testing
from triton.backends.compiler import GPUTarget

from npusim.base.errors import BufferOverflowError, RefusedError
from npusim.device import current_device
from npusim.frontends.triton.internals import KernelError
from npusim.frontends.triton.launching import trials_us


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **unused: Any,
) -> float | list[float]:
    """The device's time for one call of `fn` from an empty L2, in ms. All quantiles are equal."""
    for tensor in grad_to_none or ():
        tensor.grad = None
    device = current_device()
    device.evict_all()
    before = len(device.trace.calls)
    fn()
    time_ms = sum(call.duration_us for call in device.trace.calls[before:]) / 1000
    if quantiles is not None and len(quantiles) > 1:
        return [time_ms] * len(quantiles)
    return [time_ms] if return_mode == "all" and quantiles is None else time_ms


def do_bench_npu(funcs: Any, *unused: Any, **more: Any) -> Any:
    return do_bench(funcs) if callable(funcs) else [do_bench(each) for each in funcs]


def bench_config(launch: Callable[[], object]) -> list[float]:
    """Times one configuration. It stores nothing, and leaves no call in the trace."""
    times_us: list[float] = []
    token = trials_us.set(times_us)
    try:
        launch()
    except (BufferOverflowError, RefusedError, KernelError):
        # If no configuration runs, the first is launched and says why.
        return [inf] * 3
    finally:
        trials_us.reset(token)
    return [sum(times_us) / 1000] * 3


class _Utils:
    def get_device_properties(self, device: object = None) -> dict[str, int]:
        cores = {
            "num_aicore": self.get_aicore_num(),
            "num_vectorcore": self.get_aivector_core_num(),
        }
        return {"max_shared_mem": 1, **cores}

    def get_aicore_num(self) -> int:
        return current_device().product.cube.cores

    def get_aivector_core_num(self) -> int:
        return current_device().product.vector.cores

    def get_arch(self) -> str:
        return str(Driver().get_device_interface().get_device_name())


class Driver:
    """What `triton.runtime.driver.active` is."""

    utils = _Utils()

    def get_device_interface(self) -> Any:
        import torch

        return vars(torch)["npu"]

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("npu", self.get_current_device())

    def get_current_target(self) -> Any:
        return GPUTarget("npu", self.utils.get_arch(), 0)

    def get_current_device(self) -> Any:
        return self.get_device_interface().current_device()

    def set_current_device(self, device: object) -> None:
        self.get_device_interface().set_device(device)

    def get_current_stream(self, device: object = None) -> Any:
        return self.get_device_interface().current_stream(device).npu_stream

    def get_benchmarker(self) -> Callable[..., Any]:
        return do_bench


def install() -> None:
    testing, plain = triton.testing, triton.autotune
    testing.do_bench = testing.do_bench_cudagraph = do_bench
    testing.do_bench_npu = do_bench_npu

    @wraps(plain)
    def autotune(configs: Any, key: Any, *args: Any, **options: Any) -> Any:
        for name in ("hints", "auto_prof_dir", "auto_profile_dir", "cache_results"):
            options.pop(name, None)
        return plain(
            configs, list(key.values() if isinstance(key, dict) else key), *args, **options
        )

    triton.autotune = triton.runtime.autotune = autotune
