"""What the manual asks of a `vf` op's registers and options, beyond what the op itself needs."""

from collections.abc import Mapping, Sequence
from typing import Any

from npusim.base.dtypes import dtype_of
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from npusim.frontends.pypto_pro.vf.enums import ENUMS
from npusim.frontends.pypto_pro.vf.values import Register

_MERGING = ENUMS["MergeMode"]["MERGING"]
_NEVER_MERGING = frozenset(
    [
        "abs",
        "abs_sub",
        "adds",
        "and_",
        "axpy",
        "div",
        "exp",
        "leaky_relu",
        "ln",
        "log",
        "log10",
        "log2",
        "maxs",
        "mins",
        "mul",
        "mul_add_dst",
        "mul_dst_add",
        "muls",
        "neg",
        "not_",
        "or_",
        "pair_reduce_sum",
        "prelu",
        "relu",
        "shift_left",
        "shift_right",
        "sqrt",
        "sub",
        "truncate",
        "xor",
    ]
)
_SHORT = "i8 u8 i16 u16 i32 u32 f16 f32"
# By op: the place of a register among its arguments, what that is called, and its dtypes.
_TABLE = {
    "eq ne lt le gt ge": (0, "operands", f"{_SHORT} bf16 i64 u64"),
    "select": (0, "operands", f"{_SHORT} bf16 i64 u64 bool"),
    "move": (0, "source", f"{_SHORT} bf16 i64 u64 bool"),
    "not_ squeeze": (0, "source", _SHORT),
    "interleave de_interleave": (0, "operands", f"{_SHORT} bf16 i64 u64"),
    "gather": (1, "index", "u8 u16 u32 u64"),
    "scatter": (2, "index", "u16 u32 u64"),
}
_DTYPES = {
    op: (place, role, dict.fromkeys(map(dtype_of, dtypes.split())))
    for ops, (place, role, dtypes) in _TABLE.items()
    for op in ops.split()
}
# By the dtype that `astype` gives, where it does not take the five usual modes.
_ROUND_MODES = {
    "hifloat8": "ROUND HYBRID",
    "float8_e4m3fn": "RINT",
    "float8_e5m2": "RINT",
}


def check(op: str, args: Sequence[Any], options: Mapping[str, Any]) -> None:
    if options.get("mode") is _MERGING and op in _NEVER_MERGING:
        raise ParserSyntaxError(f"vf.{op} cannot merge; drop `mode`, and follow it with vf.select")
    if op in _DTYPES:
        place, role, allowed = _DTYPES[op]
        given = args[place] if place < len(args) else None
        dtype = options.get("cmp_dtype") or options.get("dtype")
        if type(given) is Register and (dtype := dtype or given.dtype) not in allowed:
            raise ParserSyntaxError(
                f"vf.{op} takes {', '.join(map(str, allowed))} as its {role}, not {dtype}; "
                "use vf.astype or vf.bit_cast"
            )
    elif op == "astype" and (mode := options.get("round_mode")) and type(args[0]) is Register:
        pair = args[0].dtype.name, getattr(options.get("dtype"), "name", "")
        usual = "RINT ROUND FLOOR CEIL TRUNC" + " ODD" * (pair == ("float32", "float16"))
        modes = [f"CAST_{name}" for name in _ROUND_MODES.get(pair[1], usual).split()]
        if getattr(mode, "name", modes[0]) not in modes:
            raise ParserSyntaxError(
                f"from {pair[0]} to {pair[1]}, round_mode is {' or '.join(modes)}, not {mode.name}"
            )
