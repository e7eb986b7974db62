"""`pl.pipeline`: marking the stages of a loop that `pipeline=` overlaps."""

from collections.abc import Callable
from typing import Any

from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import export, unknown_options
from npusim.frontends.pypto_pro.stages import Pipeline, PipelineConfig

export("pipeline.PipelineConfig")(PipelineConfig)


@export("pipeline.stage")
def stage(function: Any = None, /, **unknown: Any) -> Any:
    if unknown:
        return unknown_options("pipeline.stage", unknown)
    function.role = "stage"
    return function


@export("__stage__")
def _call_stage(function: Callable[..., Any], body: Callable[..., Any], /, *args: Any) -> Any:
    """Without `pipeline=`, a stage is a plain function."""
    pipeline = current_core().state.get(Pipeline)
    return pipeline.call(function, body, args) if pipeline else body(*args)


@export("__drain__")
def _drain() -> None:
    current_core().state[Pipeline].drain()
