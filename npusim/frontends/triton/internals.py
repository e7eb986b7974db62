"""All that is private to Triton: its interpreter's builder, and the classes that launch kernels.

The builder does each op on NumPy arrays. Here it also records the op, reaches the device's memory
in place of the host's, and computes in bfloat16 and the 8-bit floats, which it only stores.
"""

import dataclasses
import importlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton.language as tl

from npusim.base.dtypes import Array, widened
from npusim.base.errors import InputError, ProgramError
from npusim.frontends.triton.memory import Memory, Tagged
from npusim.frontends.triton.recording import REGISTER, Recording, Tag, long_axes

_VERSIONS = ("3.2", "3.5")
_IS_OLD = triton.__version__.startswith("3.2")
_jit: Any = importlib.import_module("triton.runtime.jit")
_NARROW_FLOATS = {
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
}
_COMPARISONS = [
    f"{kind}{test}"
    for kinds, tests in (
        ("icmpS icmpU fcmpO fcmpU", "LT LE GT GE"),
        ("icmp fcmpO fcmpU", "EQ NE"),
    )
    for kind in kinds.split()
    for test in tests.split()
]
# For each name in the recording, the builder's methods that work lane by lane.
_ELEMENTWISE = {
    "add": "fadd add",
    "sub": "fsub sub",
    "mul": "fmul mul umulhi",
    "div": "fdiv precise_divf",
    "floordiv": "sdiv udiv",
    "mod": "frem srem urem",
    "shift": "shl lshr ashr",
    "min": "minsi minui minimumf minnumf",
    "max": "maxsi maxui maximumf maxnumf",
    "compare": " ".join(_COMPARISONS),
    "and": "and",
    "bitwise": "or xor",
    "cast": "si_to_fp ui_to_fp fp_to_si fp_to_ui fp_ext fp_trunc int_cast fp_to_fp",
    "abs": "fabs iabs",
    "clamp": "clampf",
    "where": "select",
    "fma": "fma",
    "addptr": "addptr",
}
_REARRANGING = {
    "transpose": "trans",
    "arange": "make_range",
    "join": "cat join",
    "split": "split",
    "gather": "gather",
    "histogram": "histogram",
}
_FOLDS = {"_sum_combine": np.add, "_elementwise_max": np.fmax, "_elementwise_min": np.fmin}


class KernelError(ProgramError, triton.CompilationError):  # type: ignore[misc]
    """A fault in a kernel's source, which a script may catch as Triton's own."""

    def __init__(self, message: str) -> None:
        self.args, self.message = (message,), message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class BlockAsScalarError(KernelError):
    """Python was asked for the one value of a block that has many."""


class _Running:
    """The launch under way. Triton has one builder for the process, so launches take turns."""

    recording: Recording
    memory: Memory
    # Set around one call of the language, for an argument that only the vendor's Triton has.
    pads = True
    uses_hf32 = False


running = _Running()


def refuse_unfit_version() -> bool:
    """PyTorch may import any Triton, so only a launch is refused."""
    if ".".join(triton.__version__.split(".")[:2]) in _VERSIONS:
        return False

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise InputError(
            f"npusim runs Triton 3.5 and Triton-Ascend 3.2, but {triton.__version__} is installed; "
            "run: pip install 'npusim[triton]'"
        )

    _jit.JITFunction.run = refuse
    return True


@cache
def _interpreter() -> Any:
    return importlib.import_module("triton.runtime.interpreter")


def install(
    launch: Callable[..., Any],
    call: Callable[..., Any],
    bench_config: Callable[..., Any],
    driver: Any,
) -> None:
    """`launch` and `call` take the Python function of a kernel first."""
    interpreter = _interpreter()
    interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    _adapt_builder(interpreter.interpreter_builder)
    _adapt_language()
    for kind in (_jit.JITFunction, interpreter.InterpretedFunction):
        # A property, as the interpreter's class gives each function a `run` of its own.
        kind.run = property(lambda self: partial(launch, self.fn), lambda self, _: None)
        kind.__getitem__ = lambda self, grid: partial(launch, self.fn, grid=grid)
        kind.warmup = lambda self, *args, **kwargs: launch(self.fn, *args, warmup=True, **kwargs)
        kind.__call__ = lambda self, *args, **kwargs: call(self.fn, *args, **kwargs)
    for name, member in list(vars(tl.tensor).items()):
        if isinstance(member, _jit.JITFunction):
            setattr(tl.tensor, name, lambda *args, _f=member, **kwargs: _f(*args, **kwargs))

    def bench(tuner: Any, *args: Any, config: Any, **meta: Any) -> Any:
        options = meta | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(tuner.nargs | options)
        return bench_config(partial(tuner.fn.run, *args, **options))

    importlib.import_module("triton.runtime.autotuner").Autotuner._bench = bench
    triton.runtime.driver.set_active(driver)


def set_instance(grid: Sequence[int], ids: Sequence[int]) -> None:
    builder = _interpreter().interpreter_builder
    builder.grid_dim, builder.grid_idx = tuple(grid), tuple(ids)


def unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def tagged(tensor: Any) -> Tagged:
    return Tagged(tensor.handle.data, tensor.handle.tag)


@cache
def _numpy_dtype_named(name: str) -> np.dtype[Any]:
    plain = "bool" if name == "int1" else name.replace("fp", "float")
    dtype: np.dtype[Any] = np.dtype(_NARROW_FLOATS.get(name, plain))
    return dtype


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    dtype = dtype.scalar
    return _numpy_dtype_named("uint64" if dtype.is_ptr() else dtype.name)


def _handle(array: Array, dtype: Any, tag: Tag) -> Any:
    handle = _interpreter().TensorHandle(array, dtype)
    handle.tag = tag
    return handle


def tensor_of(array: Array, dtype: Any, tag: Tag) -> Any:
    """The interpreter holds a scalar as an array of one element."""
    kind = tl.block_type(dtype, list(array.shape)) if tag.is_block else dtype
    return tl.tensor(_handle(array if tag.is_block else array.reshape(1), dtype, tag), kind)


def scalar(value: Any, dtype: Any, operand: int | None = None) -> Any:
    """A number, or a pointer to an operand, that the compiler does not know."""
    return tensor_of(np.array([value], numpy_dtype(dtype)), dtype, Tag(REGISTER, operand=operand))


def as_tensor(value: Any) -> Any:
    interpreter = _interpreter()
    if _IS_OLD:
        return tl.semantic.to_tensor(value, interpreter.interpreter_builder)
    return interpreter.interpreter_semantic.to_tensor(value)


def element_dtype(torch_dtype: object) -> Any:
    if isinstance(torch_dtype, tl.dtype):
        return torch_dtype
    name = str(torch_dtype).removeprefix("torch.")
    names = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
    return getattr(tl, names.get(name, name), None)


def reinterpreted(argument: Any) -> Any:
    """The tensor behind `triton.reinterpret`."""
    return argument.base if isinstance(argument, _jit.TensorWrapper) else argument


def ufunc_of(combine_fn: Any) -> np.ufunc | None:
    """What NumPy calls the function with which `tl.sum`, `tl.max` or `tl.min` folds."""
    is_standard = combine_fn.fn.__module__.startswith("triton.")
    return _FOLDS.get(combine_fn.fn.__name__) if is_standard else None


def replace_in_core(**functions: Callable[..., Any]) -> None:
    """For the functions of the language that Triton's own library calls."""
    vars(tl.core).update(functions)


def _pair(handle: Any) -> Tagged | None:
    return None if handle is None else Tagged(handle.data, handle.tag)


def _adapt_builder(builder: Any) -> None:
    interpreter = _interpreter()
    handle_class = interpreter.TensorHandle
    handle_class.tag = Tag()
    handle_class.clone = lambda self: _handle(self.data.copy(), self.dtype, self.tag)
    interpreter._get_np_dtype = numpy_dtype
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    builder.codegen_fns["min_dot_size"] = lambda *_: (1, 1, 1)

    def recorded(name: str, method: Callable[..., Any], is_elementwise: bool) -> Callable[..., Any]:
        def create(*args: Any) -> Any:
            results, recording = method(*args), running.recording
            inputs = [each for each in args if type(each) is handle_class]
            record = recording.elementwise if is_elementwise else recording.rearranged
            tags, arrays = [each.tag for each in inputs], [each.data for each in inputs]
            for result in results if type(results) is tuple else (results,):
                if name == "compare":
                    result.dtype = tl.int1
                elif result.data.dtype != (dtype := numpy_dtype(result.dtype)):
                    result.data = result.data.astype(dtype)
                result.tag = record(name, tags, [result.data, *arrays])
            return results

        return create

    def viewing(method: Callable[..., Any], retag: Callable[..., Tag]) -> Callable[..., Any]:
        def create(handle: Any, *args: Any) -> Any:
            result = method(handle, *args)
            result.tag = retag(handle.tag, result.data, *args)
            return result

        return create

    for name, method in _REPLACED.items():
        setattr(builder, name, method)
    for table in (_ELEMENTWISE, _REARRANGING):
        for name, methods in table.items():
            for method_name in (f"create_{word}" for word in methods.split()):
                if original := getattr(builder, method_name, None):
                    setattr(builder, method_name, recorded(name, original, table is _ELEMENTWISE))
    for name, retag in _VIEWS.items():
        if original := getattr(builder, name, None):
            setattr(builder, name, viewing(original, retag))
    builder.create_get_program_id = lambda axis: scalar(builder.grid_idx[axis], tl.int32).handle
    builder.create_get_num_programs = lambda axis: scalar(builder.grid_dim[axis], tl.int32).handle
    for name in ("create_print", "create_assert"):
        setattr(builder, name, partial(_if_values_are_real, getattr(builder, name)))
    for name in ("BlockPointerHandle", "TensorDescHandle"):
        if kind := getattr(interpreter, name, None):
            kind.materialize_pointers = _materialising(kind.materialize_pointers)
    if kind:
        # Its rules of alignment are those of another vendor's hardware.
        kind.validate = lambda self: None


def _if_values_are_real(method: Callable[..., None], *args: Any) -> None:
    if running.memory.stores:
        method(*args)


def _materialising(method: Callable[..., Any]) -> Callable[..., Any]:
    def materialise(self: Any, argument: Any) -> tuple[Any, Any]:
        pointers, mask = method(self, argument)
        sources = self.base.tag.sources
        for handle in (*self.shape, *self.strides, *getattr(self, "offsets", argument)):
            sources |= handle.tag.sources
        pointers.tag = Tag(REGISTER, True, sources, 0, self.base.tag.operand)
        return pointers, _handle(mask, tl.int1, Tag())

    return materialise


def _load(pointer: Any, mask: Any, other: Any, *unused: Any, **more: Any) -> Any:
    dtype = pointer.get_element_ty()
    fill = np.zeros((), numpy_dtype(dtype)) if other is None else other.data
    pads = running.pads or other is not None
    array, tag = running.memory.load(Tagged(pointer.data, pointer.tag), _pair(mask), fill, pads)
    return _handle(array, dtype, tag)


def _store(pointer: Any, data: Any, mask: Any, *unused: Any) -> None:
    stored = Tagged(data.data, data.tag)
    running.memory.store(Tagged(pointer.data, pointer.tag), _pair(mask), stored)


def _cast(source: Any, kind: Any, rounding: Any = None) -> Any:
    values, dtype = widened(source.data), numpy_dtype(kind)
    result = values.astype(dtype)
    if getattr(rounding, "name", "") == "RTZ":
        # One step back, where rounding to the nearest went away from zero.
        bits = result.view(f"u{dtype.itemsize}")
        bits -= np.abs(result.astype(values.dtype)) > np.abs(values)
    return _interpreter().TensorHandle(result, kind.scalar)


def _splat(first: Any, second: Any) -> Any:
    handle, shape = (first, second) if _IS_OLD else (second, first.shape)
    shape = [unwrapped(length) for length in shape]
    array = np.ndarray(shape, handle.data.dtype, handle.data.copy(), 0, [0] * len(shape))
    return _handle(array, handle.dtype.scalar, handle.tag._replace(is_block=True, data_axes=0))


def _dot(left: Any, right: Any, addend: Any, *unused: Any) -> Any:
    dtype = addend.data.dtype
    # Integer sums are exact in float64, which has a BLAS routine.
    a, b = (widened(h.data) if dtype.kind != "i" else h.data.astype(float) for h in (left, right))
    result = (a @ b + addend.data).astype(dtype, copy=False)
    batch, sizes = a.size // (a.shape[-2] * a.shape[-1]), (*a.shape[-2:], b.shape[-1])
    name, tags = "dot_hf32" if running.uses_hf32 else "dot", [left.tag, right.tag, addend.tag]
    detail = batch, *sizes, left.data.itemsize
    tag = running.recording.rearranged(name, tags, [result], True, detail)
    return _handle(result, addend.dtype.scalar, tag)


_REPLACED: dict[str, Callable[..., Any]] = {
    "create_load": lambda pointer, *_: _load(pointer, None, None),
    "create_masked_load": _load,
    "create_store": lambda pointer, data, *_: _store(pointer, data, None),
    "create_masked_store": _store,
    "cast_impl": _cast,
    "create_fp_to_fp": _cast,
    "create_splat": _splat,
    "create_dot": _dot,
    "get_int1_ty": lambda: tl.int1,
    "get_all_ones_value": lambda kind: _handle(~np.zeros(1, numpy_dtype(kind)), kind.scalar, Tag()),
    "get_bf16": lambda x: _handle(np.array([x], ml_dtypes.bfloat16), tl.bfloat16, Tag()),
}


def _with_axis(tag: Tag, array: Array, axis: int) -> Tag:
    inner = (1 << array.ndim - 1 - axis) - 1
    return tag._replace(
        is_block=True, data_axes=tag.data_axes & inner | (tag.data_axes & ~inner) << 1
    )


def _reshaped(tag: Tag, array: Array, *unused: Any) -> Tag:
    return tag._replace(is_block=True, data_axes=tag.data_axes and long_axes(array.shape))


_VIEWS: dict[str, Callable[..., Tag]] = {
    "create_expand_dims": _with_axis,
    "create_reshape": _reshaped,
    "create_unsplat": lambda tag, *_: tag._replace(is_block=False),
    **dict.fromkeys(
        ("create_broadcast", "create_bitcast", "create_int_to_ptr", "create_ptr_to_int"),
        lambda tag, *_: tag,
    ),
}


def _adapt_language() -> None:
    """The vendor's Triton takes blocks of any size."""

    def count_elements(shape: Sequence[int]) -> int:
        if not all(isinstance(length, int) for length in shape):
            raise TypeError("the shape of a block must be made of tl.constexpr integers")
        if (elements := int(np.prod(shape))) > tl.TRITON_MAX_TENSOR_NUMEL:
            raise ValueError(f"a block holds at most {tl.TRITON_MAX_TENSOR_NUMEL} elements")
        return elements

    tl.core.validate_block_shape = partial(_counted, cache(count_elements))
    tl.tensor.__index__ = lambda self: int(self.handle.data.item())
    tl.tensor.T = property(lambda self: tl.trans(self))


def _counted(count: Callable[[Sequence[int]], int], shape: Sequence[int]) -> int:
    return count(tuple(shape))
