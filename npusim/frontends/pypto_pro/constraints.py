"""What the manual asks of an op's tiles, beyond the dtypes and shapes that the op itself takes.

Where the vendor's own tests break a rule of the manual, the rule is left out or relaxed.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from npusim.base import dtypes as dt
from npusim.base.tensor import overlaps, round_up
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.meanings.microscaling import GROUP

if TYPE_CHECKING:
    from npusim.frontends.pypto_pro.tiles import Tile

_LONGEST_SIDE = 4095


class Rule(NamedTuple):
    """`fault` gets the tiles of these names, if the call has them all, and says what is wrong."""

    names: tuple[str, ...]
    fault: Callable[..., str | None]


def _each(names: str, fault: Callable[[str, "Tile"], str | None]) -> list[Rule]:
    return [Rule((name,), lambda tile, name=name: fault(name, tile)) for name in names.split()]


def _pairs(first: str, others: str, fault: Callable[..., str | None]) -> list[Rule]:
    return [
        Rule((first, name), lambda a, b, name=name: fault(a, b, name)) for name in others.split()
    ]


def _layout(names: str, layout: str) -> list[Rule]:
    def fault(name: str, tile: Any) -> str | None:
        if tile.layout.name == layout:
            return None
        return f"{name} must have layout=pl.{layout}, not {tile.layout.name}"

    return _each(names, fault)


def _dtype(names: str, dtype: dt.DType) -> list[Rule]:
    return _each(
        names,
        lambda name, t: None if t.dtype is dtype else f"{name} must be {dtype}, not {t.dtype}",
    )


def _same(what: str, first: str, others: str) -> list[Rule]:
    def fault(a: Any, b: Any, name: str) -> str | None:
        if getattr(a, what) == getattr(b, what):
            return None
        return f"{first} must have the {what} of {name}, {getattr(b, what)}, not {getattr(a, what)}"

    return _pairs(first, others, fault)


def _apart(first: str, others: str) -> list[Rule]:
    def fault(a: "Tile", b: "Tile", name: str) -> str | None:
        if overlaps(a.view(a.shape), b.view(b.shape)):
            return f"{first} must not overlap {name}; give it its own address"
        return None

    return _pairs(first, others, fault)


def _aligned(name: str, tile: Any) -> str | None:
    """Along the axis whose elements are adjacent. A slice keeps the rows of its tile."""
    kind, layout = tile.type, tile.layout.name
    if layout in ("ZZ", "NN"):
        return None
    axis, bits = int(layout in ("ND", "NZ")), kind.dtype.bits()
    if not kind.shape[axis] * bits % (8 * BLOCK_BYTES):
        return None
    line, padded = ("column", "row")[axis], list(kind.shape)
    padded[axis] = round_up(padded[axis], 8 * BLOCK_BYTES // bits)
    return (
        f"a {line} of {name} takes {kind.shape[axis] * bits / 8:g} bytes, not a multiple of "
        f"{BLOCK_BYTES}; give it the shape {padded}, and the valid shape {list(kind.shape)}"
    )


def _has_scalars(name: str, tile: Any) -> str | None:
    if tile.dtype.bits() < (16 if tile.dtype.is_float() else 8):
        return f"{tile.dtype} is only for storage, and has no scalars; convert it with pl.cast"
    return None


def _is_short(name: str, tile: "Tile") -> str | None:
    if max(tile.valid_shape) > _LONGEST_SIDE:
        return f"{name} is {list(tile.valid_shape)}, and a side may be up to {_LONGEST_SIDE}"
    return None


def _share_k(lhs: "Tile", rhs: "Tile") -> str | None:
    if lhs.shape[1] != rhs.shape[0] and lhs.valid_shape[1] != rhs.valid_shape[0]:
        return f"the {lhs} and the {rhs} differ in K; the shapes must be [M, K] and [K, N]"
    return None


def _fit_mx(dst: "Tile", lhs: "Tile", rhs: "Tile") -> str | None:
    if lhs.shape[1] % (2 * GROUP):
        return f"K must be a multiple of {2 * GROUP}, not {lhs.shape[1]}"
    if (*dst.shape, lhs.shape[1]) != (lhs.shape[0], rhs.shape[1], rhs.shape[0]):
        return f"the {dst}, {lhs} and {rhs} must have the shapes [M, N], [M, K] and [K, N]"
    return None


def _scales(name: str, operand: str, axis: int) -> list[Rule]:
    def fault(scale: "Tile", data: "Tile", _: str) -> str | None:
        shape = [n // GROUP if at == axis else n for at, n in enumerate(data.shape)]
        if list(scale.shape) != shape:
            return f"{name} must be {shape}, one for each {GROUP} elements of K, not a {scale}"
        if scale.address != data.address >> 4:
            return (
                f"the cube reads {name} at the address of {operand} >> 4, so put it at "
                f"{data.address >> 4:#x}, not {scale.address:#x}"
            )
        return None

    return _pairs(name, operand, fault)


def _rows_of(name: str, other: str) -> list[Rule]:
    def fault(a: "Tile", b: "Tile", _: str) -> str | None:
        if a.valid_shape[0] != (rows := b.valid_shape[0]):
            return f"{name} must have the {rows} valid rows of {other}; set its valid shape"
        return None

    return _pairs(name, other, fault)


def _moves_whole(dst: "Tile", src: "Tile") -> str | None:
    if dst.shape not in (src.shape, src.shape[::-1]):
        return f"the {dst} and the {src} differ in shape; give an offset to move a part"
    return None


_REDUCING = "maximum minimum row_max argmax argmin"
# By op, or by one form of it, such as "sum:0" for dim=0.
_TABLE: list[tuple[str, list[Rule]]] = [
    ("load store", _each("tile", _aligned)),
    ("getval setval", _each("container", _has_scalars)),
    ("move:whole", [Rule(("dst", "src"), _moves_whole)]),
    ("transpose", _apart("out", "src") + _each("out src", _aligned)),
    ("shl shr", _layout("out lhs rhs", "ND")),
    ("xor", _layout("out rhs", "ND") + _apart("tmp", "out lhs rhs")),
    ("xor", _same("dtype", "tmp", "out") + _same("shape", "tmp", "out")),
    ("recip rsqrt gathermask", _layout("out src", "ND")),
    ("expands:ub", _layout("out", "ND")),
    ("sum row_sum", _layout("src", "ND")),
    ("sum:0 row_sum", _layout("out", "DN")),
    (_REDUCING, _same("dtype", "tmp", "src") + _same("shape", "tmp", "src")),
    ("expand_sub:0 expand_mul:0 expand_div:0", _layout("scalar", "DN")),
    ("row_expand_sub:0 row_expand_mul:0 row_expand_div:0", _layout("scalar", "DN")),
    ("partadd partmul", _same("shape", "out", "src0 src1")),
    ("eq ne lt le gt ge", _same("shape", "out", "lhs")),
    ("select", _same("shape", "mask", "lhs")),
    ("fill_index", _dtype("out", dt.INT32)),
    ("fillpad:l1", _same("type", "out", "src")),
    ("gather", _layout("src", "ND")),
    ("gather:indexed", _apart("tmp", "out src idx")),
    ("gather:indexed", _same("dtype", "tmp", "idx") + _same("shape", "tmp", "idx")),
    ("gatherb", _dtype("offsets", dt.UINT32)),
    ("sort32", _layout("dst src idx", "ND")),
    ("mrgsort2", _layout("dst tmp src0 src1 src2 src3", "ND")),
    ("histogram", _layout("dst src", "ND")),
    ("histogram:uint16", _layout("idx", "DN")),
    ("histogram:uint32", _layout("idx", "ND")),
    ("dequant", _layout("src", "ND") + _rows_of("scale", "out") + _rows_of("offset", "out")),
    ("matmul matmul_acc", [Rule(("lhs", "rhs"), _share_k), *_each("lhs rhs", _is_short)]),
    ("matmul_acc matmul_mx_acc", _same("shape", "acc", "dst")),
    ("matmul_mx matmul_mx_acc", [Rule(("dst", "lhs", "rhs"), _fit_mx)]),
    ("matmul_mx matmul_mx_acc", _scales("scale_a", "lhs", 1) + _scales("scale_b", "rhs", 0)),
]
_RULES: defaultdict[str, list[Rule]] = defaultdict(list)
for _ops, _rules in _TABLE:
    for _op in _ops.split():
        _RULES[_op] += _rules


def check(op: str, tiles: Mapping[str, Any], form: object = None) -> None:
    for key in (op,) if form is None else (op, f"{op}:{form}"):
        for names, fault in _RULES.get(key, ()):
            given = [tiles[name] for name in names if name in tiles]
            if len(given) == len(names) and (message := fault(*given)):
                raise ParserSyntaxError(f"pl.{op}: {message}")
