"""The vendor's other modules around the language: each one's dotted name and contents."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from npusim.device import current_device
from npusim.frontends.pypto_pro.keys import TilingKeyField
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, ParserTypeError


@dataclass(frozen=True)
class PlatformInfo:
    soc_version: str
    core_num: int
    cube_core_num: int
    vector_core_num: int


def get_platform_info() -> PlatformInfo:
    product = current_device().product
    cube_cores = product.cube.cores
    return PlatformInfo(product.architecture, cube_cores, cube_cores, product.vector.cores)


def options(**compiler_options: object) -> Callable[[Any], Any]:
    """These tune the vendor's compiler, which has no counterpart here."""
    return lambda function: function


MODULES: dict[str, dict[str, Any]] = {
    "pypto": {"options": options},
    "pypto_pro.runtime.tilingkey": {"TilingKeyField": TilingKeyField},
    "pypto_pro.runtime.platform": {"get_platform_info": get_platform_info},
    "pypto_pro.language.parser.diagnostics._exceptions": {
        "ParserSyntaxError": ParserSyntaxError,
        "ParserTypeError": ParserTypeError,
    },
}
