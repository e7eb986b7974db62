"""From the ops of each kind of instance to tasks for the pipes."""

from math import prod

from npusim.base.dtypes import FLOAT32, UINT8, DType, dtype_of
from npusim.base.tensor import Space, ceil_div, round_down, round_up
from npusim.frontends.triton import vector_steps
from npusim.frontends.triton.demands import DOTS, Demands
from npusim.frontends.triton.recording import REGISTER, Access, Body, Op, Recording, Repeat
from npusim.frontends.triton.tasks import Home, Schedule, Task, Tile, Turns
from npusim.frontends.triton.vector_steps import scalar_step
from npusim.product import Product
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.pipes import CUBE_MTE2, CUBE_S, FIX, MTE1, MTE2, MTE3, M, S, V
from npusim.program.steps import move_step

KERNEL_CLASS = "triton"
_BY_SIZE = {1: "int8", 2: "float16", 4: "float32", 8: "float64"}


def _sizes(op: Op) -> tuple[int, ...]:
    assert not isinstance(op.detail, Access)
    return op.detail or ()


class Lowering:
    """`schedules` has one entry for each kind of instance, over the numbers of `tasks`."""

    def __init__(self, recording: Recording, product: Product) -> None:
        self.values, self._ops, self._product = recording.values, list(recording.ops), product
        self._demands, self.doubled = Demands(recording), recording.doubled
        self._scalarised = recording.scalarised
        # Beside a cube, each vector core takes its part of every block.
        self.sub_cores = product.sub_cores if self._demands.has_dot else 1
        self._scalar_pipe = CUBE_S if self._demands.has_dot else S
        self._setup_cycles = product.constants("", KERNEL_CLASS).scalar_setup_cycles
        self._numbers: dict[Task, int] = {}
        self._emitted: list[int] = []
        self._source = ""
        self.schedules: list[Schedule] = []
        for body in recording.kinds:
            # For each value, the tiles that hold what it was last given.
            self._held: dict[int, dict[Space, Tile]] = {}
            self.schedules.append(self._schedule(body))
        self.tasks = list(self._numbers)

    def _schedule(self, body: Body) -> Schedule:
        items: list[tuple[int, int | Turns]] = []
        slot = 0
        for item in body:
            if isinstance(item, Repeat):
                # The first turn may fetch what later ones find in place.
                turns, first = item.turns, self._schedule(item.body)
                rest = self._schedule(item.body) if turns > 1 else first
                if rest != first:
                    items.append((slot, Turns(1, first, item.accesses)))
                    slot, turns = slot + item.accesses, turns - 1
                if rest:
                    items.append((slot, Turns(turns, rest, item.accesses)))
                slot += turns * item.accesses
                continue
            op, self._emitted = self._ops[item], []
            if op.value in self._demands.live:
                self._lower(op)
                items += [(slot, number) for number in self._emitted]
            slot += isinstance(op.detail, Access)
        return tuple(items)

    def _emit(self, task: Task) -> None:
        self._emitted.append(self._numbers.setdefault(task, len(self._numbers)))

    def _lower(self, op: Op) -> None:
        value = self.values[op.value]
        self._source = value.source
        if isinstance(op.detail, Access):
            if value.name == "load" or (value.name == "atomic" and self._demands.users[op.value]):
                self._load(op, op.detail)
            if value.name != "load":
                self._store(op, op.detail)
        elif value.name in DOTS:
            self._dot(op)
        elif not self._passes_through(op):
            self._compute(op)

    def _elements(self, number: int) -> int:
        """Of one vector core. The last axis is padded to whole blocks of the buffer."""
        value = self.values[number]
        *outer, length = [n for n in value.shape if n > 1] or [1]
        if outer and not self._demands.is_flat:
            length = round_up(length, BLOCK_BYTES // value.working.size_bytes)
        return ceil_div(prod(outer) * length, self.sub_cores)

    def _tile(self, number: int, space: Space = Space.UB) -> Tile:
        value, elements = self.values[number], self._elements(number)
        if space is not Space.UB:
            return Tile(Home(number, space), value.dtype, (prod(value.shape),))
        if value.dtype.kind == "bool":
            return Tile(Home(number, space), UINT8, (ceil_div(elements, 8),))
        return Tile(Home(number, space), value.dtype, (elements,))

    def _part(self, tile: Tile) -> Tile:
        return tile._replace(shape=(ceil_div(prod(tile.shape), self.sub_cores),))

    def _fetch(self, number: int, space: Space) -> Tile:
        """A value's tile in the unified buffer or in L1, after any transfers that take it there."""
        held = self._held.setdefault(number, {})
        if space in held:
            return held[space]
        tile, source, paths = self._tile(number, space), self._source, self._product.dma
        between = self._tile(number, Space.GM)
        if Space.L0C in held and space is Space.UB and "l0c_to_ub" in paths:
            self._emit(
                Task("copy", source, FIX, (self._part(held[Space.L0C]),), (tile,), is_split=True)
            )
        elif Space.L0C in held and space is Space.UB:
            self._emit(Task("copy", source, FIX, (held[Space.L0C],), (between,)))
            self._emit(Task("copy", source, MTE2, (self._part(between),), (tile,), is_split=True))
        elif Space.L0C in held:
            self._emit(Task("copy", source, FIX, (held[Space.L0C],), (tile,)))
        elif space is Space.L1 and Space.UB in held:
            target = self._part(tile if "ub_to_l1" in paths else between)
            self._emit(Task("copy", source, MTE3, (held[Space.UB],), (target,), is_split=True))
            if "ub_to_l1" not in paths:
                self._emit(Task("copy", source, CUBE_MTE2, (between,), (tile,)))
        held[space] = tile
        return tile

    def _in_buffer(self, numbers: tuple[int, ...] | list[int]) -> tuple[Tile, ...]:
        held = (number for number in numbers if number > REGISTER and self._held.get(number))
        return tuple([self._fetch(number, Space.UB) for number in held])

    def _vector(
        self, name: str, reads: tuple[Tile, ...], tile: Tile, steps: list[Step], **options: bool
    ) -> None:
        task = Task(name, self._source, V, reads, (tile,), tuple(steps), is_split=True)
        self._emit(task._replace(**options))  # type: ignore[arg-type]

    def _scalar(self, name: str, values: float, reads: tuple[Tile, ...] = ()) -> None:
        pipe = S if reads else self._scalar_pipe
        self._emit(Task(name, self._source, pipe, reads, (), (scalar_step(values),)))

    def _share(self, access: Access) -> Access:
        first, *rest = access.shape
        return access._replace(shape=(ceil_div(first, self.sub_cores), *rest))

    def _is_direct(self, number: int, access: Access) -> bool:
        """Whether the cube's own transfers can move a value."""
        return not (access.is_gathered or access.is_selected or number in self._scalarised)

    def _move(self, op: Op, access: Access, task: Task) -> None:
        """Emit a transfer between an operand and the unified buffer."""
        work, pieces = self._product.work, access.shape[0]
        if not pieces:
            return
        indices = self._in_buffer(self._demands.indices(op.inputs[0])) if access.is_gathered else ()
        is_scalarised = (op.value if task.loaded else op.inputs[-1]) in self._scalarised
        if is_scalarised or (access.is_gathered and access.shape[1] == 1):
            name, reads = "gather" if task.loaded else "scatter", (*task.reads, *indices)
            elements = prod(access.shape)
            if self._product.vector.register_based:
                threads = ceil_div(elements, self.sub_cores) * work.thread_gathers
                task = task._replace(pipe=V, steps=(Step("gather", FLOAT32, threads),))
            else:
                # Only an element at an irregular address misses the scalar unit's cache.
                far = pieces * access.is_gathered
                values = (far * work.far_element_values + elements - far) / self.sub_cores
                task = task._replace(pipe=S, steps=(scalar_step(values),))
            self._emit(task._replace(name=name, reads=reads))
        else:
            if access.is_gathered:
                self._scalar("addresses", pieces * work.indexed_row_values, indices)
            self._emit(task)

    def _load(self, op: Op, access: Access) -> None:
        value, users = self.values[op.value], self._demands.users[op.value]
        held = self._held[op.value] = {}
        if not value.shape:
            self._scalar("load", self._product.work.far_element_values)
            return
        if "cube" in users and self._is_direct(op.value, access):
            tile = held[Space.L1] = self._tile(op.value, Space.L1)
            if access.shape[0]:
                self._emit(Task("copy", value.source, CUBE_MTE2, (), (tile,), loaded=access))
            if users == {"cube"}:
                return
        tile = self._tile(op.value)
        if access.is_padded:
            self._vector("pad", (), tile, [Step("duplicate", tile.dtype, *tile.shape)])
        task = Task("copy", value.source, MTE2, (), (tile,), loaded=self._share(access))
        self._move(op, access, task._replace(is_split=True, continues=access.is_padded))
        held[Space.UB] = tile
        if access.is_selected:
            steps = [Step("select", tile.dtype, *tile.shape)]
            self._vector("select", (tile, *self._in_buffer(op.inputs[1:2])), tile, steps)

    def _store(self, op: Op, access: Access) -> None:
        value, data = self.values[op.value], op.inputs[-1]
        task = Task("copy", value.source, MTE3, stored=access, is_atomic=value.name == "atomic")
        if not value.shape:
            self._scalar("store", self._product.work.far_element_values, self._in_buffer([data]))
            return
        result = self._held.get(data, {}).get(Space.L0C)
        if result and access.shape[0] and self._is_direct(data, access):
            self._emit(task._replace(pipe=FIX, reads=(result,)))
            return
        reads = self._in_buffer([data])
        if access.is_selected or not reads or prod(self.values[data].shape) < prod(value.shape):
            # A number or a broadcast is written out in full, and a mask's holes are selected.
            tile = self._tile(op.value)
            reads += self._in_buffer(op.inputs[1:2]) if access.is_selected else ()
            name = "select" if access.is_selected else "duplicate"
            self._vector(name, reads, tile, [Step(name, tile.dtype, *tile.shape)], is_in_place=True)
            reads = (tile,)
        self._move(
            op, access, task._replace(reads=reads, stored=self._share(access), is_split=True)
        )

    def _dot(self, op: Op) -> None:
        value, cube, (left, right, addend) = self.values[op.value], self._product.cube, op.inputs
        batch, rows, depth, columns, item_bytes = _sizes(op)
        dtype: DType = self.values[left].dtype
        if left <= REGISTER or dtype.size_bytes != item_bytes:
            dtype = dtype_of(_BY_SIZE[item_bytes])
        operands = [self._fetch(number, Space.L1) for number in (left, right)]
        total = self._demands.sums.get(op.value)
        earlier = self._held.get(total or addend, {}).get(Space.L0C)
        result = earlier or Tile(
            Home(total or op.value, Space.L0C), FLOAT32, (batch * rows, columns)
        )
        # Each half of L0A and L0B takes as much of the depth as fits.
        room = min(cube.l0a_bytes // rows, cube.l0b_bytes // columns) // (2 * item_bytes)
        step = max(cube.edge, round_down(room, cube.edge))
        for start in [*range(0, depth, step)] * batch:
            shapes = (rows, part := min(step, depth - start)), (part, columns)
            spaces = Space.L0A, Space.L0B
            tiles = tuple(Tile(Home(0, s), dtype, n) for s, n in zip(spaces, shapes, strict=True))
            for operand, tile in zip(operands, tiles, strict=True):
                read = Tile(operand.home, dtype, tile.shape)
                self._emit(Task("copy", value.source, MTE1, (read,), (tile,)))
            options = {"continues": bool(earlier or start), "uses_hf32": value.name == "dot_hf32"}
            self._emit(Task("matmul", value.source, M, tiles, (result,))._replace(**options))  # type: ignore[arg-type]
        summand = () if earlier else self._in_buffer([addend])
        self._held[op.value] = {Space.L0C: result}
        if summand:
            # A sum that the vector cores have touched is not brought back to the cube.
            tile = self._fetch(op.value, Space.UB)
            self._vector("add", (tile, *summand), tile, [Step("add", tile.dtype, *tile.shape)])
            self._held[op.value] = {Space.UB: tile}

    def _passes_through(self, op: Op) -> bool:
        """Whether the cube, or a transfer to or from it, does the op on the way."""
        name, users = self.values[op.value].name, self._demands.users[op.value]
        if dot := next((n for n in op.inputs if self._demands.sums.get(n) == op.value), None):
            self._held[op.value] = {Space.L0C: self._held[dot][Space.L0C]}
        elif name == "transpose" and users == {"cube"}:
            self._held[op.value] = {Space.L1: self._fetch(op.inputs[0], Space.L1)}
        elif (
            name == "cast" and users == {"store"} and Space.L0C in self._held.get(op.inputs[0], {})
        ):
            self._held[op.value] = {Space.L0C: self._held[op.inputs[0]][Space.L0C]}
        else:
            return False
        return True

    def _compute(self, op: Op) -> None:
        value, vector = self.values[op.value], self._product.vector
        numbers = self._demands.operands(op)
        reads, tile = self._in_buffer(numbers), self._tile(op.value)
        is_integer = not value.shape and value.dtype.kind != "float"
        if is_elementwise := vector_steps.is_elementwise(value):
            if is_integer:
                self._scalar(value.name, 1, reads)
                return
            if not value.shape and op.value not in self._held:
                # The vendor's compiler makes float arithmetic on a scalar a vector op of its own.
                values = self._setup_cycles / self._product.scalar.element_cycles
                self._scalar("set-up", values, reads)
            inputs, elements = [self.values[n] for n in numbers], self._elements(op.value)
            steps = vector_steps.elementwise_steps(value, inputs, elements, vector)
            for number, each in zip(numbers, inputs, strict=True):
                if number > REGISTER and not each.shape:
                    steps.append(scalar_step(1))
                elif each.shape and prod(each.shape) < prod(value.shape):
                    steps.append(move_step(each.dtype, 8 * self._elements(number), "duplicate"))
        else:
            detail = _sizes(op)
            elements = detail[0] if value.name == "insert" else self._elements(op.value)
            steps = vector_steps.rearranging_steps(
                value, detail, elements, 1 / self.sub_cores, vector
            )
        is_in_place = is_elementwise or value.name == "insert"
        self._vector(value.name, reads, tile, steps, is_in_place=is_in_place)
        self._held[op.value] = {Space.UB: tile}
        if is_integer:
            self._scalar("read", 1, (tile,))
