"""The options of the `vf` ops. Ops compare members by name."""

from enum import Enum
from typing import Any

_MEMBERS = {
    "BinType": "BIN0 BIN1",
    "CastLayout": "ZERO ONE TWO THREE",
    "DataCopyMode": "NORM DATA_BLOCK_LOAD DATA_BLOCK_COPY",
    "DuplicatePos": "LOWEST HIGHEST",
    "HistType": "ACCUMULATE FREQUENCY",
    "IndexOrder": "INCREASE_ORDER DECREASE_ORDER",
    "LoadDist": "NORM BRC BRC_B8 BRC_B16 BRC_B32 US US_B8 US_B16 DS DS_B8 DS_B16 UNPK UNPK_B8 "
    "UNPK_B16 UNPK_B32 UNPK4 BLK E2B E2B_B16 E2B_B32 DINTLV_B8 DINTLV_B16 DINTLV_B32",
    "MaskPattern": "ALL ALLF VL1 VL2 VL3 VL4 VL8 VL16 VL32 VL64 VL128 M3 M4 H Q",
    "MaskWidth": "B32 B16",
    "MemBarMode": "VST_VLD VLD_VST VST_VST VST_LD VST_ST VLD_ST ST_VLD ST_VST LD_VST VV_ALL "
    "VS_ALL SV_ALL",
    "MergeMode": "ZEROING MERGING",
    "PackPart": "LOWER UPPER",
    "SaturateMode": "OFF ON",
    "SqueezeMode": "NO_STORE_REG STORE_REG",
    "StoreDist": "NORM NORM_B16 FIRST_ELEMENT PACK PACK4 INTLV INTLV_B32",
    "VFRoundMode": "CAST_RINT CAST_ROUND CAST_FLOOR CAST_CEIL CAST_TRUNC CAST_ODD CAST_HYBRID",
}
ENUMS: dict[str, Any] = {name: Enum(name, members, start=0) for name, members in _MEMBERS.items()}
_DEFAULTS = {name: members.split()[0] for name, members in _MEMBERS.items()}


def choice(value: object, kind: str) -> str:
    """The name of an option of the enum `kind`, whose first member is the default."""
    if value is None:
        return _DEFAULTS[kind]
    if not isinstance(value, Enum) or type(value) is not ENUMS[kind]:
        raise TypeError(f"expected a pl.{kind}, not {value!r}")
    return value._name_
