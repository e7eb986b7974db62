"""The formats of weights, and choosing those that a product serves a checkpoint in."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from npusim.base.dtypes import BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2, FLOAT16, INT8, DType, dtype_of
from npusim.base.errors import InputError
from npusim.planning.models.layers import Role
from npusim.product import Product

ROLES: tuple[Role, ...] = ("attention", "mlp", "shared", "experts")
CACHE_DTYPES = (BFLOAT16, FLOAT16, INT8, FLOAT8_E4M3, FLOAT8_E5M2)


class Format(NamedTuple):
    """`bits` include the scales of small groups. The cube multiplies in `dtype`, or in 16 bits."""

    name: str
    bits: float
    dtype: DType | None = None

    def in_groups(self, size: int) -> "Format":
        """With a 16-bit scale for each `size` weights."""
        return self._replace(bits=int(self.bits) + 16 / size)


FORMATS = {
    each.name: each
    for each in (
        *(Format(dtype.name, 8 * dtype.size_bytes, dtype) for dtype in CACHE_DTYPES),
        Format("w8a16", 8),
        Format("w4a16", 4).in_groups(128),
        Format("w4a8", 4, INT8).in_groups(128),
        Format("mxfp4", 4 + 8 / 32, FLOAT8_E4M3),
    )
}
_SYNONYMS = {"w8a8": "int8", "mxfp8": "float8", "int4": "w4a16", "fp4": "mxfp4"}


def format_of(spec: object) -> Format | None:
    name = str(spec).strip().lower()
    name = _SYNONYMS.get(name, name)
    with suppress(InputError):
        name = dtype_of(name if isinstance(spec, str) else spec).name
    return FORMATS.get(name)


@dataclass(frozen=True)
class Checkpoint:
    """What a config says of its dtypes. `formats` has the roles that are quantised."""

    dtype: DType | None = None
    formats: tuple[tuple[Role, Format], ...] = ()
    kv: DType | None = None


@dataclass(frozen=True)
class Precision:
    """Embeddings, norms and the roles that `formats` lacks have the dtype of the activations."""

    activations: DType = BFLOAT16
    kv: DType = BFLOAT16
    formats: tuple[tuple[Role, Format], ...] = ()

    def of(self, role: Role) -> Format:
        return dict(self.formats).get(role) or FORMATS[self.activations.name]


def choose_precision(
    checkpoint: Checkpoint,
    product: Product,
    weights: Format | None = None,
    experts: Format | None = None,
    kv: DType | None = None,
) -> tuple[Precision, list[str]]:
    """What is asked for must exist on the product. The checkpoint's own dtypes give way to the
    nearest that do, and the notes say so."""
    asked = [dtype for dtype in (weights and weights.dtype, experts and experts.dtype, kv) if dtype]
    for dtype in asked:
        if not product.multiplies(dtype):
            raise InputError(f"{product.name} has no {dtype}; choose another dtype or product")
    swaps: dict[str, str] = {}
    usual = BFLOAT16 if product.multiplies(BFLOAT16) else FLOAT16
    wide = next((dtype for dtype in asked if dtype.size_bytes == 2), None)
    if wide is None:
        wide = FLOAT16 if checkpoint.dtype is FLOAT16 else usual
        if checkpoint.dtype not in (None, wide):
            swaps[str(checkpoint.dtype)] = wide.name
    formats = dict.fromkeys(ROLES, weights) if weights else dict(checkpoint.formats)
    formats |= {"experts": experts} if experts else {}
    has_8_bits = any(each.bits >= 8 and each.dtype for each in formats.values())
    for role, each in formats.items():
        if each.dtype and not product.multiplies(each.dtype):
            name = "int8" if each.bits >= 8 else "w4a8" if has_8_bits else "w4a16"
            formats[role], swaps[each.name] = FORMATS[name]._replace(bits=each.bits), name
    if kv is None and (kv := checkpoint.kv) and not product.multiplies(kv):
        swaps[f"{kv} cache"], kv = INT8.name, INT8
    notes = [
        f"On {product.name}, the checkpoint's {old} is planned as {new}, the nearest that it has."
        for old, new in swaps.items()
    ]
    narrow = tuple((role, each) for role, each in formats.items() if each.bits < 16)
    return Precision(wide, kv or wide, narrow), notes
