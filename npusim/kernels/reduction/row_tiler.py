"""Kernels that work along one axis: reductions, softmax, norms and per-row quantisation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any

from npusim.base.dtypes import Array, widened
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.line_tiler import rejoined
from npusim.kernels.partition import cut, loop_over, partition_tiles, span_runs
from npusim.kernels.pipeline import Pipeline
from npusim.kernels.reduction.row_formula import Chains, RowFormula, State, row_steps
from npusim.kernels.reduction.row_tiles import Slot, choose_cut
from npusim.kernels.spec import Tiling
from npusim.program import BufferAllocator, Copy, SetFlag, Step, Stream, WaitFlag
from npusim.program.buffers import Buffer
from npusim.program.pipes import MTE3, V
from npusim.program.steps import chain

_FULL, _PER_ROW = (True, True, True), (True, False, True)


def rowwise(
    build: Builder,
    formula: RowFormula,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor] = (),
    row_outputs: Sequence[Tensor] = (),
) -> None:
    """Add the kernel, or none if there are no elements.

    The first input is [outer, axis, inner] (see `as_rows`), and the others broadcast to that: a
    weight is [1, axis, 1]. `outputs` and `row_outputs` are contiguous, of any shape, with an
    element for each element and for each row.
    """
    if not inputs[0].elements:
        return
    build.note("The vendor's tiling of this kernel is not modelled; rows fill the buffer.")
    may_split = formula.splits_rows and not outputs
    program = _RowProgram(build, formula, inputs, outputs, row_outputs, may_split)
    program.add()
    if program.is_split:
        build.note("Long rows are split over the cores, and a second kernel joins the parts.")
        join = _RowProgram(
            build, _joining(formula), program.results, (), row_outputs, may_split=False
        )
        join.add()


def rowwise_with_sums(
    build: Builder, formula: RowFormula, inputs: Sequence[Tensor], output: Tensor, sums: Tensor
) -> bool:
    """As `rowwise`, and in the same pass total `formula.down` over all the rows into `sums`.

    Adds nothing and gives False unless a tile holds whole rows.
    """
    if not inputs[0].elements:
        return False
    program = _RowProgram(build, formula, inputs, [output], (), may_split=False, sums_down=True)
    if not program.sums:
        return False
    program.add()
    build.note("Each core sums its own rows, and one core then adds up those sums.")
    adding = replace(
        formula,
        chains=Chains(folds="add"),
        gather=lambda tile: (tile.sum(axis=1, keepdims=True),),
        merge=lambda left, right: (left[0] + right[0],),
        finish=lambda total: (total,),
        state=(formula.working,),
        temporaries=1,
    )
    parts = program.sums[0].permute(2, 0, 1)
    rowwise(replace(build, tiling=Tiling(cores=1)), adding, [parts], row_outputs=[sums])
    return True


def _joining(formula: RowFormula) -> RowFormula:
    """The second stage, whose rows are the states that the cores left."""

    def gather(*states: Array) -> State:
        parts = (tuple(state[:, n : n + 1] for state in states) for n in range(states[0].shape[1]))
        return reduce(formula.merge, parts)

    chains = Chains(folds=formula.chains.folds, per_row=formula.chains.per_row)
    return replace(formula, gather=gather, chains=chains)


class _RowProgram:
    """One kernel. If `is_split`, its `results` are the states of parts of rows."""

    def __init__(
        self,
        build: Builder,
        formula: RowFormula,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        row_outputs: Sequence[Tensor],
        may_split: bool,
        sums_down: bool = False,
    ) -> None:
        self._build, self._product, self._formula = build, build.product, formula
        self._shape = outer, axis, inner = inputs[0].shape
        self._inputs, self._outputs = inputs, [t.view(self._shape) for t in outputs]
        self._loads = [tensor.expand(self._shape) for tensor in inputs]
        vector = build.product.vector
        slots = self._slots(row_outputs, may_split)
        if sums_down:
            slots += (Slot("sums", formula.working, (False, True, False), 1),)
        cores = build.cores()
        self._cut = choose_cut(
            self._shape,
            slots,
            vector.unified_buffer_bytes,
            cores,
            build.tiling,
            build.product.tiling,
            may_split,
        )
        parts = ceil_div(axis, self._cut.share[1])
        self.is_split, self._is_whole = parts > 1, self._cut.tile[1] == axis
        self.results = (
            [build.temporary((outer, parts, inner), dtype) for dtype in formula.state]
            if self.is_split
            else [tensor.view((outer, 1, inner)) for tensor in row_outputs]
        )
        self._finish = (lambda *state: state) if self.is_split else formula.finish
        self._kept = [n for n, slot in enumerate(slots) if slot.is_weight and self._is_whole]
        self._allocator = BufferAllocator()
        for slot, (elements, copies) in zip(slots, self._cut.sizes, strict=True):
            self._allocator.add(slot.name, Space.UB, slot.dtype, elements, copies)
        self._partition = partition_tiles(self._shape, self._cut.share, self._cut.cores)
        by_core = len(self._partition.runs), axis, 1
        self.sums = (
            [build.temporary(by_core, formula.working)] if sums_down and self._is_whole else []
        )
        self._costs: dict[tuple[Chains, Shape, bool], tuple[Step, ...]] = {}

    def _slots(self, row_outputs: Sequence[Tensor], may_split: bool) -> tuple[Slot, ...]:
        formula = self._formula
        slots = [Slot("input 0", self._loads[0].dtype, _FULL)]
        for n, view in enumerate(self._loads[1:], 1):
            moves = tuple(map(bool, view.strides))
            is_weight = moves == (False, True, False)
            slots.append(Slot(f"input {n}", view.dtype, moves, is_weight=is_weight))
        slots += [Slot(f"output {n}", t.dtype, _FULL) for n, t in enumerate(self._outputs)]
        slots += [Slot(f"result {n}", t.dtype, _PER_ROW) for n, t in enumerate(row_outputs)]
        slots += [Slot(f"state {n}", d, _PER_ROW, 1) for n, d in enumerate(formula.state)]
        if may_split:
            slots += [Slot(f"part {n}", d, _PER_ROW, 1) for n, d in enumerate(formula.state)]
        if formula.temporaries and not self._product.vector.register_based:
            slots.append(Slot("scratch", formula.working, _FULL, formula.temporaries))
        return tuple(slots)

    def _buffers(self, role: str) -> list[Buffer]:
        return [buffer for buffer in self._allocator.buffers if buffer.name.startswith(role)]

    def add(self) -> None:
        chosen = self._cut
        passes = 2 if self._outputs and not self._is_whole else 1
        self._build.add(
            "vector",
            self._partition.groups(self._stream),
            rejoined(self._inputs),
            [*self._outputs, *self.results, *self.sums],
            self._allocator.buffers,
            self._partition.tiles * ceil_div(chosen.share[1], chosen.tile[1]) * passes,
        )

    def _steps(self, chains: Chains, size: Shape, stores: bool) -> tuple[Step, ...]:
        key = chains, size, stores
        if key not in self._costs:
            inputs = [t.dtype for n, t in enumerate(self._inputs) if n not in self._kept]
            outputs = [t.dtype for t in self._outputs if stores]
            vector = self._product.vector
            self._costs[key] = row_steps(self._formula, chains, vector, size, inputs, outputs)
        return self._costs[key]

    def _stream(self, core: int) -> Stream:
        return self._whole_rows(core) if self._is_whole else self._long_rows(core)

    def _results_of(self, start: Shape, size: Shape) -> list[Tensor]:
        corner = start[0], start[1] // self._cut.share[1], start[2]
        return [cut(result, corner, (size[0], 1, size[2])) for result in self.results]

    def _whole_rows(self, core: int) -> Stream:
        """One pass: a tile holds its rows from end to end."""
        formula, inputs = self._formula, self._buffers("input")
        moving = [n for n in range(len(inputs)) if n not in self._kept]
        order = [[*moving, *self._kept].index(n) for n in range(len(inputs))]
        weights = [inputs[n].tile((1, self._shape[1], 1)) for n in self._kept]
        rings = [inputs[n] for n in moving], self._buffers("output") + self._buffers("result")
        pipeline = Pipeline(self._build.name, *rings)
        sums = [buffer.tile((1, self._shape[1], 1)) for buffer in self._buffers("sums")]

        def evaluate(*given: Array) -> Any:
            tiles = [widened(given[n]) for n in order]
            state = formula.gather(*tiles)
            values = formula.apply(state, *tiles) if self._outputs else ()
            if sums:
                return *values, given[-1] + formula.down(*tiles)
            return _unwrapped((*values, *(formula.finish(*state) if self.results else ())))

        def body(start: Shape, size: Shape) -> Stream:
            loads = [cut(self._loads[n], start, size) for n in moving]
            stores = [cut(t, start, size) for t in self._outputs] + self._results_of(start, size)
            steps = self._steps(formula.chains, size, True)
            if sums:
                steps += tuple(chain("add", formula.working, size[1], size[0]))
            return pipeline.tile(loads, stores, evaluate, steps, weights + sums, sums)

        yield from pipeline.open()
        for slot, n in zip(weights, self._kept, strict=True):
            yield from pipeline.keep(slot, cut(self._loads[n], (0, 0, 0), self._shape))
        for held in sums:
            clear = chain("duplicate", formula.working, held.elements)
            yield from pipeline.tile([], [], lambda: 0, tuple(clear), writes=sums)
        yield from self._partition.loops(core, body)
        for held, parts in zip(sums, self.sums, strict=True):
            yield from (SetFlag(V, "summed"), WaitFlag(MTE3, "summed"))
            yield Copy(parts.narrow(0, core, 1), held)

    def _long_rows(self, core: int) -> Stream:
        """One pass gathers each row's state in the buffer; another, if needed, applies it."""
        formula, chains, count = self._formula, self._formula.chains, len(self._loads)
        pipeline = Pipeline(self._build.name, self._buffers("input"), self._buffers("output"))
        ending = Pipeline(
            f"{self._build.name} rows", [], self._buffers("part" if self.is_split else "result")
        )
        gathering = Chains(chains.gather, chains.folds, f"{chains.folds} {chains.per_row}")
        # What the first pass made of each element is gone, so the second makes it again.
        applying = chains._replace(folds="", per_row="")

        def gather(*given: Array) -> Any:
            state = formula.gather(*map(widened, given[:count]))
            return _unwrapped(formula.merge(given[count:], state) if given[count:] else state)

        def apply(*given: Array) -> Any:
            return _unwrapped(formula.apply(given[count:], *map(widened, given[:count])))

        def finish(*state: Array) -> Any:
            return _unwrapped(self._finish(*state))

        def body(start: Shape, size: Shape) -> Stream:
            rows = size[0], 1, size[2]
            state = [buffer.tile(rows) for buffer in self._buffers("state")]

            def tile(at: int, length: int, applies: bool) -> Stream:
                corner, extent = (start[0], at, start[2]), (size[0], length, size[2])
                loads = [cut(view, corner, extent) for view in self._loads]
                steps = self._steps(applying if applies else gathering, extent, applies)
                if applies:
                    stores = [cut(view, corner, extent) for view in self._outputs]
                    return pipeline.tile(loads, stores, apply, steps, reads=state)
                earlier = state if at > start[1] else ()
                return pipeline.tile(loads, [], gather, steps, reads=earlier, writes=state)

            def sweep(skipped: int, applies: bool) -> Stream:
                for run in span_runs(start[1] + skipped, size[1] - skipped, self._cut.tile[1]):
                    yield loop_over(run, lambda at, length: tile(at[0], length[0], applies))

            first = min(size[1], self._cut.tile[1])
            yield from tile(start[1], first, applies=False)
            yield from sweep(first, applies=False)
            if self.results:
                steps = tuple(chain(chains.per_row or "move", formula.working, prod(rows)))
                yield from ending.tile([], self._results_of(start, size), finish, steps, state)
            if self._outputs:
                yield from sweep(0, applies=True)

        yield from pipeline.open()
        yield from ending.open()
        yield from self._partition.loops(core, body)


def _unwrapped(values: State) -> Any:
    return values[0] if len(values) == 1 else values
