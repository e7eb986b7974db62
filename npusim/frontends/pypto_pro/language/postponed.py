"""Stubs for unsupported features: a file can be imported, and using one in a kernel fails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from npusim.frontends.pypto_pro.namespace import export
from npusim.frontends.pypto_pro.parser_errors import UnsupportedError


@export("simt.function")
def simt_function(function: Callable[..., Any] | None = None, /, **options: object) -> Any:
    def refuse(*args: object, **kwargs: object) -> None:
        raise UnsupportedError("npusim does not support SIMT yet")

    return simt_function if function is None else refuse


@export("pipeline.PipelineConfig")
@dataclass
class PipelineConfig:
    preload: int = 1


@export("pipeline.stage")
def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Without `pipeline=`, a stage is a plain function."""
    return function
