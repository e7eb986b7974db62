"""Vector functions, their options, and the special register that the kernel can read."""

from collections.abc import Callable
from typing import Any

from npusim.base.errors import NoDataError
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import NAMES, export, unknown_options
from npusim.frontends.pypto_pro.vf.enums import ENUMS
from npusim.frontends.pypto_pro.vf.machine import special_registers
from npusim.frontends.pypto_pro.vf.vf_calls import VF, VectorFunction
from npusim.program import SetFlag, WaitFlag

NAMES.update(ENUMS, Vf=VF)


@export()
def vector_function(function: Callable[..., Any] | None = None, /, **unknown: Any) -> Any:
    if unknown:
        return unknown_options("vector_function", unknown)
    return VectorFunction if function is None else VectorFunction(function)


@export()
def get_spr() -> int:
    """The bytes that `vf.squeeze` has kept. The scalar pipe first waits for the V pipe."""
    core = current_core()
    if core.is_cube:
        return 0
    flag = f"'get_spr on {core.label}'"
    core.emit(SetFlag(core.pipe("V"), flag), WaitFlag(core.pipe("S"), flag))
    core.run_scalar("get_spr")
    special = special_registers(core)
    if special.depends_on_data and core.launch.device.timing_only:
        raise NoDataError(
            "pl.get_spr counts values, and a timing-only run has none; run it in full"
        )
    return special.squeezed_bytes
