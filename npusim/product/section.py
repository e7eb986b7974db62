"""A section of a product file, and the kinds of value that its fields hold."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf

from npusim.base import units
from npusim.base.dtypes import DTYPES, DType, dtype_of
from npusim.base.errors import InputError, suggest


def _whole_bytes(text: object) -> int:
    size_bytes = round(units.BYTES.parse(text))
    if size_bytes < 1:
        raise InputError(f"'{text}' is less than one byte")
    return size_bytes


def _time_or_zero(text: object) -> float:
    is_zero = str(text).replace(" ", "") in {f"0{unit}" for unit in units.MICROSECONDS.units}
    return 0.0 if is_zero else units.MICROSECONDS.parse(text)


def one_of(*choices: str) -> AfterValidator:
    def check(key: str) -> str:
        if key not in choices:
            raise InputError(f"unknown key '{key}'. {suggest(key, choices)}")
        return key

    return AfterValidator(check)


def list_of(parse: Callable[[str], object]) -> BeforeValidator:
    """A YAML list, or text with commas, which is how `--set` gives one."""

    def check(given: object) -> list[object]:
        items = given if isinstance(given, list) else str(given or "").strip("[]").split(",")
        return [parse(str(item).strip()) for item in items if str(item).strip()]

    return BeforeValidator(check)


def _cast(text: str) -> tuple[DType, DType]:
    source, to, target = text.partition(" to ")
    if not to:
        raise InputError(f"write a cast as 'int16 to bool', not '{text}'")
    return dtype_of(source), dtype_of(target)


Bytes = Annotated[int, BeforeValidator(_whole_bytes)]
Rate = Annotated[float, BeforeValidator(units.BYTES_PER_S.parse)]
CycleRate = Annotated[float, BeforeValidator(units.BYTES_PER_CYCLE.parse)]
Time = Annotated[float, BeforeValidator(units.MICROSECONDS.parse)]
TimeOrZero = Annotated[float, BeforeValidator(_time_or_zero)]
Clock = Annotated[float, BeforeValidator(units.MEGAHERTZ.parse)]
Count = Annotated[int, Field(gt=0, le=65536, strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]
Cycles = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]
Spread = Annotated[float, Field(ge=1, strict=True, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1, strict=True)]
ByDType = dict[Annotated[str, one_of("default", *DTYPES)], Positive]
Flag = Annotated[bool, Field(strict=True)]
Whole = Annotated[int, Field(gt=0, strict=True)]
DTypes = Annotated[tuple[InstanceOf[DType], ...], list_of(dtype_of)]
Casts = Annotated[tuple[tuple[InstanceOf[DType], InstanceOf[DType]], ...], list_of(_cast)]
Names = Annotated[tuple[str, ...], list_of(str)]


def _yaml_key(field: str) -> str:
    return re.sub(r"_(bytes_per_s|bytes_per_cycle|bytes|us|mhz)$", "", field)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=_yaml_key)
