"""Tiling keys: a launch's choices, which become constants in the kernel's body."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from npusim.base.errors import InputError

_MAX_BITS = 64


@dataclass
class TilingKeyField:
    bits: int
    values: Sequence[int]

    def __post_init__(self) -> None:
        if not 0 < self.bits <= _MAX_BITS:
            raise InputError(f"bits must be 1 to {_MAX_BITS}, not {self.bits}")
        if any(type(value) is not int for value in self.values):
            raise InputError(f"values must be integers, not {self.values}")
        if not self.values or len(set(self.values)) != len(self.values):
            raise InputError(f"values must be distinct and not empty, not {self.values}")
        if len(self.values) > 1 << self.bits:
            raise InputError(f"{len(self.values)} values do not fit {self.bits} bits")


def key_fields(key: type) -> dict[str, TilingKeyField]:
    members = vars(key) if isinstance(key, type) else {}
    found = {name: field for name, field in members.items() if isinstance(field, TilingKeyField)}
    if not found:
        raise InputError(f"tiling_key must be a class with a TilingKeyField, not {key!r}")
    if not callable(getattr(key, "is_valid", len)):
        raise InputError(f"{key.__name__}.is_valid must be a method")
    if sum(field.bits for field in found.values()) > _MAX_BITS:
        raise InputError(f"the fields of {key.__name__} take more than {_MAX_BITS} bits")
    return found


def key_constants(key: type, choice: Mapping[str, Any]) -> dict[str, Any]:
    fields = key_fields(key)
    if choice.keys() != fields.keys():
        raise InputError(f"the tiling key must give exactly {list(fields)}, not {list(choice)}")
    for name, field in fields.items():
        if choice[name] not in field.values:
            raise InputError(
                f"the tiling key's {name} is {choice[name]}; use one of {field.values}"
            )
    constants = {name: choice[name] for name in fields}
    if hasattr(key, "is_valid") and not key().is_valid(tuple(constants.values())):
        raise InputError(f"{key.__name__}.is_valid rejects the tiling key {constants}")
    return constants
