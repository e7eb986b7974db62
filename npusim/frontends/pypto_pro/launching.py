"""`@pl.jit`: a kernel, its variants, and its launches."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace
from functools import partial, update_wrapper
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from npusim.base.dtypes import DType
from npusim.base.errors import PARAM_INVALID, InputError, RefusedError
from npusim.base.tensor import Tensor, placing
from npusim.device import Device
from npusim.frontends import capturing
from npusim.frontends.pypto_pro import parameters
from npusim.frontends.pypto_pro.compiling import Compiler, outer_names
from npusim.frontends.pypto_pro.cores import Core, KernelLaunch, current_core
from npusim.frontends.pypto_pro.keys import key_constants, key_fields
from npusim.frontends.pypto_pro.mutexes import LOOSE_PIPES
from npusim.frontends.pypto_pro.namespace import refuse_unknown
from npusim.frontends.pypto_pro.parameters import ArgumentError, Maker, takes_tensor
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from npusim.frontends.pypto_pro.rewriting import PipelineRewriter, Rewriter
from npusim.frontends.pypto_pro.stages import Pipeline, delays
from npusim.frontends.pypto_pro.staging import Staging, dry_run_if_on_cpu
from npusim.frontends.pypto_pro.syntax import Reading, read_kernel
from npusim.frontends.pypto_pro.tracing.fingerprints import fingerprint
from npusim.frontends.pypto_pro.tracing.tracer import trace
from npusim.program import BlockGroup, Program
from npusim.program.pipes import CUBE_CORE
from npusim.program.programs import Unit

_MAX_BLOCKS = 65535
_MOST_TRACES = 64


class _Variant(NamedTuple):
    """A kernel compiled for one tiling key, one set of datatypes and one of static shapes."""

    compiler: Compiler
    body: Callable[..., Any]
    sections: set[str]
    # By stage, under `pipeline=`.
    delays: dict[Any, int]


class _Trace(NamedTuple):
    """`program` is None for a launch that cannot be traced."""

    program: Program | None
    notes: list[str]
    tensors: dict[str, Tensor | None]

    def moves(self, staged: Staging) -> dict[int, int]:
        pairs = zip(self.tensors.values(), staged.tensors.values(), strict=True)
        return {old.origin: new.origin - old.origin for old, new in pairs if old and new}


class JitKernel:
    def __init__(
        self, function: Callable[..., Any], scope: Mapping[str, Any], **options: Any
    ) -> None:
        update_wrapper(self, function)
        # Called from another kernel, it is a plain function.
        self.inlined = self.source_function = function
        self.__name__: str = options["name"] or function.__name__
        self._options = options
        self._captured = outer_names(function)
        self._signature = inspect.signature(function)
        self._annotations = {
            name: _evaluated(parameter.annotation, function.__globals__, scope)
            for name, parameter in self._signature.parameters.items()
        }
        # Under the vendor's names, as its tests count the variants.
        self._kernel_def_by_static_signature: dict[object, Reading] = {}
        self._compiled_by_signature: dict[object, _Variant] = {}
        self._traces: WeakKeyDictionary[Device, dict[object, _Trace]] = WeakKeyDictionary()
        names, key = self._annotations.keys(), options["tiling_key"]
        if key is not None and (both := names & key_fields(key).keys()):
            raise InputError(f"{self.__name__}: '{min(both)}' is a parameter and a key; rename one")
        if unknown := set(options["datatype"] or ()) - names:
            raise InputError(f"{self.__name__}: datatype names '{min(unknown)}', not a parameter")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        refuse_unknown(*self._annotations.values())
        if not any(takes_tensor(a) or isinstance(a, DType) for a in self._annotations.values()):
            return self.inlined(*args, **kwargs)
        return self._launch(1, [], *args, **kwargs)

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        """`kernel[blocks]`, or `kernel[stream, blocks]` with a tiling key and datatypes after."""
        parts = configuration if isinstance(configuration, tuple) else (None, configuration)
        blocks, choices = parts[min(1, len(parts) - 1)], list(parts[2:])
        if not hasattr(blocks, "__index__") or not 0 < blocks <= _MAX_BLOCKS:
            raise InputError(f"{self.__name__}: launch 1 to {_MAX_BLOCKS} blocks, not {blocks!r}")
        self._constants(choices)
        return partial(self._launch, int(blocks), choices)

    def _constants(self, choices: list[Any]) -> tuple[dict[str, Any], dict[str, DType]]:
        """The bare names that a launch's key and datatypes define; and each parameter's dtype."""
        key, names = self._options["tiling_key"], self._options["datatype"]
        wanted = [what for what, has in (("a tiling key", key), ("datatypes", names)) if has]
        if len(choices) != len(wanted) or not all(isinstance(c, Mapping) for c in choices):
            form = "".join(f", {{{what}}}" for what in wanted)
            raise InputError(f"{self.__name__}: launch it as kernel[stream, blocks{form}](...)")
        constants = key_constants(key, choices[0]) if key else {}
        dtypes = dict(choices[-1]) if names else {}
        for parameter, name in (names or {}).items():
            refuse_unknown(dtype := dtypes.get(parameter))
            if not isinstance(dtype, DType) or constants.setdefault(name, dtype) is not dtype:
                raise InputError(f"{self.__name__}: give '{parameter}' the one pl.DT_* of '{name}'")
        return constants, dtypes

    @capturing.recorded
    def _launch(self, blocks: int, choices: list[Any], /, *args: Any, **kwargs: Any) -> None:
        constants, dtypes = self._constants(choices)
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(f"{self.__name__}: {error}") from None
        bound.apply_defaults()
        arguments = bound.arguments
        refuse_unknown(*self._options.values(), *self._annotations.values())
        for annotation in filter(takes_tensor, self._annotations.values()):
            refuse_unknown(*vars(annotation).values(), *getattr(annotation, "shape", ()))
        if any(map(is_dataclass, list(arguments.values())[:-1])):
            raise ArgumentError(f"{self.__name__}: tiling data must be the last argument")
        tensors = {n: v for n, v in arguments.items() if takes_tensor(self._annotations[n])}
        variant = self._variant(constants, tensors)
        dry_run_if_on_cpu(partial(self._launch, blocks, choices), arguments)
        with Staging(self.__name__, tensors) as staged:
            product = staged.device.product
            if "pypto_pro" not in product.languages:
                cause = f"pypto_pro exists only for Ascend 950, not {product}; use --product 950"
                raise RefusedError(f"{self.__name__}: {cause}", PARAM_INVALID)
            for name, value in tensors.items():
                parameters.warn_if_strided(self.__name__, name, self._annotations[name], value)
            makers = []
            for name, value in arguments.items():
                annotation = parameters.as_stored(self._annotations[name], value)
                if name in tensors:
                    tensor, dtype = staged.tensors[name], dtypes.get(name)
                    makers.append(parameters.tensor_maker(name, annotation, tensor, dtype))
                else:
                    makers.append(parameters.value_maker(name, annotation, value))
            caller = sys._getframe(1)
            while caller.f_back and caller.f_globals.get("__name__", "").startswith("npusim."):
                caller = caller.f_back
            source = f"{caller.f_code.co_filename}:{caller.f_lineno}"
            build = partial(self._program, staged, blocks, variant, makers)
            traced = self._traced(staged, build, (blocks, constants, dtypes), arguments)
            if traced and traced.program:
                kernel, moves = traced.program, traced.moves(staged)
                assert kernel.traced
                staged.written |= {t.origin + moves[t.origin] for t in kernel.traced.outputs}
            else:
                kernel, moves = build(False)[0], {}
            notes = traced.notes if traced else ()
            staged.device.launch(
                kernel, source=source, moves=moves, notes=notes, written=staged.written
            )

    def _variant(self, constants: dict[str, Any], tensors: Mapping[str, Any]) -> _Variant:
        shapes = (parameters.static_lengths(self._annotations[n], t) for n, t in tensors.items())
        key = *constants.items(), *shapes
        if key not in self._compiled_by_signature:
            compiler, function = Compiler(constants), self.inlined
            readings = self._kernel_def_by_static_signature
            if key not in readings:
                readings[key] = read_kernel(compiler, function, self._captured, self._annotations)
            lags = {}
            rewriter: type[Rewriter] = Rewriter
            if (config := self._options["pipeline"]) is not None:
                try:
                    lags = delays(config, readings[key].stages)
                except ParserSyntaxError as error:
                    raise ParserSyntaxError(f"{self.__name__}: {error}") from None
                outer = compiler.names(function, self._captured).items()
                names = {name for name, value in outer if any(value is stage for stage in lags)}
                rewriter = type("Rewriter", (PipelineRewriter,), {"stage_names": names})
            body = compiler.compile(function, self._captured, rewriter)
            sections = compiler.sections(function, self._captured)
            self._compiled_by_signature[key] = _Variant(compiler, body, sections, lags)
        return self._compiled_by_signature[key]

    def _traced(
        self,
        staged: Staging,
        build: Callable[[bool], tuple[Program, list[str]]],
        choices: object,
        arguments: Mapping[str, Any],
    ) -> _Trace | None:
        """The trace of this launch, or of an earlier one that differed only in addresses."""
        if not staged.device.engine.shortcuts:
            return None
        layouts = [parameters.as_stored(self._annotations[n], v) for n, v in arguments.items()]
        values = [value for name, value in arguments.items() if name not in staged.tensors]
        key = fingerprint([choices, layouts, values]), placing(list(staged.tensors.values()))
        traces = self._traces.setdefault(staged.device, {})
        if key not in traces:
            if len(traces) >= _MOST_TRACES:
                del traces[next(iter(traces))]
            program, notes = build(True)
            traces[key] = _Trace(program if program.traced else None, notes, staged.tensors)
        return traces[key]

    def _program(
        self,
        staged: Staging,
        blocks: int,
        variant: _Variant,
        makers: list[Maker],
        tracing: bool,
    ) -> tuple[Program, list[str]]:
        compiler, body, sections, lags = variant
        unit: Unit = "mixed" if len(sections) == 2 else "cube" if "cube" in sections else "vector"
        mixed = (CUBE_CORE, *range(staged.device.product.sub_cores))
        sub_cores = {"vector": (0,), "cube": (CUBE_CORE,), "mixed": mixed}[unit]
        name, auto_mutex = self.__name__, self._options["auto_mutex"]
        launch = KernelLaunch(
            name,
            staged.device,
            compiler,
            blocks,
            sub_cores,
            auto_mutex,
            staged.known,
            set() if tracing else staged.written,
        )

        def run() -> None:
            if lags:
                current_core().state[Pipeline] = Pipeline(lags)
            body(
                **{
                    key: make()
                    for key, make in zip(self._signature.parameters, makers, strict=True)
                }
            )

        def group(sub_core: int) -> BlockGroup:
            return BlockGroup(
                range(blocks), lambda block: Core(launch, block, sub_core, run).stream()
            )

        operands = [tensor for tensor in staged.tensors.values() if tensor]
        groups, traced, notes = (
            trace(launch, run) if tracing else ([group(each) for each in sub_cores], None, [])
        )
        names = {t.origin: n for n, t in staged.tensors.items() if t}
        parts = name, unit, groups, operands, operands
        findings = launch.findings.values()
        program = Program(*parts, findings=findings, operand_names=names, traced=traced)
        return replace(program, tile_groups=launch.tile_groups, loose_pipes=LOOSE_PIPES), notes


def _evaluated(annotation: Any, names: dict[str, Any], scope: Mapping[str, Any]) -> Any:
    """Under `from __future__ import annotations`, the kernel's own annotations are text."""
    if not isinstance(annotation, str):
        return annotation
    holder = type("Annotated", (), {"__annotations__": {"it": annotation}})
    return inspect.get_annotations(holder, globals=names, locals=dict(scope), eval_str=True)["it"]
