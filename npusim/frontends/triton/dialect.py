"""How Triton-Ascend's language differs from Triton's, and the modules that it adds."""

import sys
from collections.abc import Callable, Mapping
from functools import partial, reduce
from types import ModuleType
from typing import Any

import numpy as np
import triton.language as tl

from npusim.base.dtypes import Array, widened
from npusim.frontends.lacking import lack_message, lacking_attribute
from npusim.frontends.triton import control, extension, folds, internals, tuning
from npusim.frontends.triton.functions import FUNCTIONS
from npusim.frontends.triton.internals import as_tensor, running, tagged, tensor_of, unwrapped

_ATOMICS: dict[str, Callable[..., Any]] = {
    "atomic_add": np.add,
    "atomic_max": np.maximum,
    "atomic_min": np.minimum,
    "atomic_and": np.bitwise_and,
    "atomic_or": np.bitwise_or,
    "atomic_xor": np.bitwise_xor,
    "atomic_xchg": lambda old, new: new,
}
_EXTENSIONS = (
    *("extract_slice", "insert_slice", "get_element", "flip", "sort", "gather"),
    *("index_select_simd", "parallel", "scope", "compile_hint", "multibuffer"),
)


def _function(name: str, *args: Any, **kwargs: Any) -> Any:
    """The vendor's take floats of any width, and compute the narrow ones in float32."""
    function, given = FUNCTIONS[name], [unwrapped(each) for each in (*args, *kwargs.values())]
    typed = [each for each in given if isinstance(each, tl.tensor)] or [as_tensor(given[0])]
    dtype = max((t.dtype for t in typed), key=lambda d: (d.is_floating(), d.primitive_bitwidth))
    if not dtype.is_floating() and not function.takes_integers:
        raise ValueError(f"Expected dtype ['fp32', 'fp16', 'bf16'] but got {dtype}")
    arrays, tags = zip(*(tagged(as_tensor(each)) for each in given), strict=True)
    if name == "nextafter":
        values = function.meaning(*(array.astype(internals.numpy_dtype(dtype)) for array in arrays))
    else:
        values = function.meaning(*map(widened, arrays))
    dtype = getattr(tl, function.result) if function.result else dtype
    result = np.asarray(values).astype(internals.numpy_dtype(dtype), copy=False)
    return tensor_of(result, dtype, running.recording.elementwise(name, tags, [result, *arrays]))


def _atomic(update: Callable[..., Any], pointer: Any, data: list[Any], mask: Any) -> Any:
    dtype, mask = pointer.dtype.element_ty, unwrapped(mask)
    operands = [as_tensor(each).to(dtype) for each in data]
    masks = [] if mask is None else [as_tensor(mask)]
    pointer = reduce(lambda a, b: tl.broadcast(a, b)[0], operands + masks, pointer)
    chosen = tagged(masks[0]) if masks else None
    old, tag = running.memory.atomic(update, tagged(pointer), chosen, *map(tagged, operands))
    return tensor_of(old, dtype, tag)


def _updating(update: Callable[..., Array]) -> Callable[..., Any]:
    return lambda pointer, val, mask=None, sem=None, scope=None: _atomic(
        update, pointer, [val], mask
    )


def _swap_if_equal(old: Array, expected: Array, new: Array) -> Any:
    return np.where(old == expected, new, old)


def _atomic_cas(pointer: Any, cmp: Any, val: Any, sem: Any = None, scope: Any = None) -> Any:
    return _atomic(_swap_if_equal, pointer, [cmp, val], None)


def _arange(start: Any, end: Any, **unused: Any) -> Any:
    start, end = unwrapped(start), unwrapped(end)
    if not (isinstance(start, int) and isinstance(end, int)):
        raise ValueError("arange's arguments must be of type tl.constexpr")
    if not 0 < end - start <= tl.TRITON_MAX_TENSOR_NUMEL:
        raise ValueError(
            f"arange takes 1 to {tl.TRITON_MAX_TENSOR_NUMEL} elements, not {end - start}"
        )
    values = np.arange(start, end, dtype=np.int32)
    return tensor_of(values, tl.int32, running.recording.rearranged("arange", [], [values]))


def _cdiv(x: Any, div: Any) -> Any:
    x, div = unwrapped(x), unwrapped(div)
    if not any(isinstance(each, tl.tensor) for each in (x, div)):
        return int(-(-x // div))
    if any(as_tensor(each).dtype.is_floating() for each in (x, div)):
        return tl.ceil(x / div).to(as_tensor(x).dtype)
    return (x + (div - 1)) // div


def _adapted() -> dict[str, Callable[..., Any]]:
    """Triton's own functions, with the arguments that the vendor adds."""
    load, dot, cast, largest = tl.load, tl.dot, tl.cast, tl.max

    def padded_load(*args: Any, care_padding: Any = True, **kwargs: Any) -> Any:
        running.pads = bool(care_padding)
        try:
            return load(*args, **kwargs)
        finally:
            running.pads = True

    def precise_dot(*args: Any, **kwargs: Any) -> Any:
        running.uses_hf32 = unwrapped(kwargs.pop("input_precision", None)) in ("hf32", "tf32")
        return dot(*args, **kwargs)

    def saturating_cast(
        input: Any, dtype: Any, *args: Any, overflow_mode: Any = None, **kwargs: Any
    ) -> Any:
        if unwrapped(overflow_mode) == "saturate" and unwrapped(dtype).is_int():
            limits = np.iinfo(internals.numpy_dtype(unwrapped(dtype)))
            array, tag = tagged(input)
            wide = np.clip(widened(array).astype(np.longdouble), limits.min, limits.max)
            result = wide.astype(limits.dtype)
            return tensor_of(
                result,
                unwrapped(dtype),
                running.recording.elementwise("cast", [tag], [result, array]),
            )
        return cast(input, dtype, *args, **kwargs)

    def nan_max(input: Any, *args: Any, propagate_nan: Any = False, **kwargs: Any) -> Any:
        result = largest(input, *args, **kwargs)
        if not unwrapped(propagate_nan) or isinstance(result, tuple):
            return result
        return tl.where(largest(input != input, *args, **kwargs) != 0, float("nan"), result)

    return {"load": padded_load, "dot": precise_dot, "cast": saturating_cast, "max": nan_max}


def _lacking(name: str, *args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(lack_message(f"tl.{name}"))


def _module(name: str, members: Mapping[str, Any]) -> None:
    """Make a module of the vendor's importable, with any package above it that Triton lacks."""
    parent, _, last = name.rpartition(".")
    if parent not in sys.modules:
        _module(parent, {})
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __path__=[], __getattr__=partial(lacking_attribute, name))
    setattr(sys.modules[parent], last, module)


def install() -> None:
    functions: dict[str, Any] = {name: partial(_function, name) for name in FUNCTIONS}
    added = {name: getattr(extension, name) for name in _EXTENSIONS}
    in_core: dict[str, Any] = {
        "arange": _arange,
        "reduce": folds.reduce,
        "associative_scan": folds.associative_scan,
    }
    replaced = {
        **{name: function for name, function in functions.items() if hasattr(tl.math, name)},
        **{name: _updating(update) for name, update in _ATOMICS.items()},
        **_adapted(),
        **added,
        "atomic_cas": _atomic_cas,
        **in_core,
        "cdiv": _cdiv,
        **{name: partial(_lacking, name) for name in ("dot_scaled", "inline_asm_elementwise")},
        "assume": lambda cond: None,
        "range": control.loop,
        "static_range": control.static_range,
        "static_print": control.builtin_print,
    }
    for name, function in replaced.items():
        setattr(tl, name, function)
        if hasattr(tl.math, name):
            setattr(tl.math, name, function)
        for method in (name, "to") if name == "cast" else (name,):
            if hasattr(tl.tensor, method):
                setattr(tl.tensor, method, lambda *args, _f=function, **kwargs: _f(*args, **kwargs))
    internals.replace_in_core(**in_core)
    tl.tensor.logical_and = lambda self, other: control.both(lambda: self, lambda: other)
    tl.tensor.logical_or = lambda self, other: control.either(lambda: self, lambda: other)
    tl.math.tanh, tl.math.cdiv = functions["tanh"], _cdiv
    functions |= {name: getattr(tl.math, name) for name in ("abs", "fma", "fdiv", "umulhi")}
    functions |= {"flip": extension.flip, "float_as_int": lambda x: x.to(tl.int32, bitcast=True)}
    for package in ("extra.cann", "extra.ascend", "extra"):
        _module(f"triton.language.{package}.libdevice", functions)
    shared = {name: functions[name] for name in ("atan2", "isfinited", "finitef")}
    _module("triton.language.extra.cann.extension", added | shared | {"cast": tl.cast})
    # The vendor's decorator only caches compiled kernels.
    _module("triton.runtime.libentry", {"libentry": lambda: lambda kernel: kernel})
    _module("triton.backends.ascend.testing", {"do_bench_npu": tuning.do_bench_npu})
    _module("triton.backends.ascend.runtime", {})
