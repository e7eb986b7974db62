"""What scripts import as `torchair`: the vendor's backend for `torch.compile`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from npusim.frontends.lacking import lacking_attribute
from npusim.frontends.pytorch import uncompiled
from npusim.frontends.pytorch.torchair.configs.compiler_config import CompilerConfig

__getattr__ = partial(lacking_attribute, "torchair")


def get_npu_backend(
    *, compiler_config: CompilerConfig | None = None, custom_decompositions: Any = None
) -> Callable[..., Any]:
    return uncompiled.backend
