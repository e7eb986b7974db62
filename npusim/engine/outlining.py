"""Taking down the outline of a user's kernel as its streams are read."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from math import gcd, lcm, prod
from typing import Any

from npusim.base.tensor import Space, Tensor, bursts
from npusim.program import BlockGroup, Compute, Copy, Deferred, Loop, Program, SetFlag, Stream
from npusim.program.instructions import Matmul, Resolve, WaitFlag, Work
from npusim.trace.outline import Op, Outline, Tiles, Transfer, View

_OUTLINED_CLASSES = ("user", "triton")
# A kernel with more different instructions gets no outline.
_MOST_OPS = 4096
# The numbers of ops, and for each loop its count and such a list for each iteration followed.
_Items = list[Any]


class Outliner:
    def __init__(self, program: Program, line_bytes: int) -> None:
        self._program, self._line_bytes = program, line_bytes
        self._is_wanted, self._has_locks = program.kernel_class in _OUTLINED_CLASSES, False
        # Iterations differ in their copies of a buffer, so loops are followed once round them all.
        # It takes two to see how far a transfer advances.
        self._period = lcm(2, *(buffer.copies for buffer in program.buffers))
        self._ops: dict[Op, int] = {}
        self._flags: dict[Hashable, int] = {}
        self._origins: dict[int, int] = {}
        # By line and operand: the stream and the address of a first transfer; then its advance.
        self._firsts: dict[tuple[str, int], tuple[int, int]] = {}
        self._advances: dict[tuple[str, int], int] = {}
        self._streams: defaultdict[tuple[int, int], list[_Items]] = defaultdict(list)

    def tap(self, group: BlockGroup, block: int) -> Stream:
        """The block's stream. Where blocks are known to be alike, only the first is followed."""
        are_alike = self._program.key is not None or self._program.traced
        if not self._is_wanted or (are_alike and block != group.blocks[0]):
            return group.stream(block)
        streams = self._streams[block, len(group.blocks) if are_alike else 1]
        streams.append([])
        return self._follow(group.stream(block), streams[-1], block)

    def _follow(self, stream: Stream, items: _Items, block: int) -> Stream:
        for item in stream:
            if not self._is_wanted:
                pass
            elif type(item) is SetFlag or type(item) is WaitFlag:
                self._has_locks |= item.is_lock
                if not item.is_lock:
                    items.append(self._number(self._flag(item)))
            elif type(item) is Loop:
                turns: list[_Items] = []
                items.append((item.count, turns))
                item = replace(item, body=partial(self._iteration, item, turns, block))
            elif type(item) is Deferred:
                item = replace(item, run=partial(self._run, item, items, len(items)))
                items.append(None)
            else:
                items.append(self._number(self._work(item, block)))  # type: ignore[arg-type]
            yield item

    def _iteration(self, loop: Loop, turns: list[_Items], block: int, index: int) -> Stream:
        if index != len(turns) or index >= self._period:
            return loop.body(index)
        turns.append([])
        return self._follow(loop.body(index), turns[-1], block)

    def _run(self, work: Deferred, items: _Items, at: int, resolve: Resolve | None) -> Compute:
        done = work.run(resolve)
        items[at] = self._number(self._work(replace(done, pipe=work.pipe, source=work.source), 0))
        return done

    def _number(self, op: Op) -> int:
        self._is_wanted &= len(self._ops) < _MOST_OPS
        return self._ops.setdefault(op, len(self._ops))

    def _flag(self, item: SetFlag | WaitFlag) -> Op:
        # Blocks that wait for one another cannot be timed apart.
        self._is_wanted &= not item.shared
        name = str(self._flags.setdefault(item.flag, len(self._flags)))
        return Op("set" if type(item) is SetFlag else "wait", name, item.pipe, item.source)

    def _work(self, work: Work, block: int) -> Op:
        place = work.pipe, work.source
        if isinstance(work, Compute):
            steps = tuple((name, t.name, int(n), int(calls)) for name, t, n, calls in work.steps)
            views = _views(*work.srcs), _views(*work.dsts)
            return Op("compute", work.name, *place, *views, None, None, steps, work.registers)
        if isinstance(work, Matmul):
            (m, k), n = map(int, work.left.shape), int(work.right.shape[1])
            # Adding to a result is part of writing it.
            reads = _views(*(view for view in work.reads if view.space is not work.dst.space))
            product = m, k, n, work.left.dtype.name, work.hf32
            return Op("matmul", "matmul", *place, reads, _views(work.dst), matmul=product)
        name, transfer = f"{work.src.space}_to_{work.dst.space}", self._transfer(work, block)
        views = _views(*work.reads), _views(work.dst)
        return Op("copy", name, *place, *views, transfer, work.rate_bytes_per_cycle)

    def _transfer(self, copy: Copy, block: int) -> Transfer | None:
        is_write = copy.dst.space is Space.GM
        far = copy.dst if is_write else copy.src
        if far.space is not Space.GM:
            return None
        operand = self._origins.setdefault(far.origin, len(self._origins))
        if (line := (copy.source, operand)) not in self._firsts:
            self._firsts[line] = block, far.address
        elif self._firsts[line][0] == block:
            self._advances.setdefault(line, int(far.address - self._firsts[line][1]))
        (length, outer), item_bytes = bursts(far.shape, far.strides), far.dtype.size_bytes
        layout = prod(n for _, n in outer), length * item_bytes, outer[0][0] if outer else 0
        address = far.address if self._program.key is None else far.origin
        alignment_bytes = gcd(address, far.pitch_bytes, self._line_bytes)
        count, burst_bytes, pitch = map(int, layout)
        pitch_bytes = pitch * item_bytes
        return Transfer(
            operand, is_write, count, burst_bytes, pitch_bytes, alignment_bytes, copy.bypass_l2
        )

    def outline(self) -> Outline | None:
        """Ask once the launch has ended."""
        if not self._is_wanted or not self._ops:
            return None
        loops: dict[tuple[int, tuple[int, ...]], int] = {}

        def numbered(items: _Items) -> tuple[int, ...]:
            numbers: list[int] = []
            for item in items:
                if type(item) is int:
                    numbers.append(item)
                elif turns := list(map(numbered, item[1])):
                    rounds, left = divmod(item[0], len(turns))
                    loop = loops.setdefault((rounds, sum(turns, ())), len(loops))
                    numbers += [len(self._ops) + loop, *sum(turns[:left], ())]
            return tuple(numbers)

        kinds: Counter[tuple[tuple[int, ...], ...]] = Counter()
        for (_, count), streams in self._streams.items():
            kinds[tuple(map(numbered, streams))] += count
        ops = (
            op._replace(advance_bytes=self._advances.get((op.source, op.transfer.operand)))
            if op.transfer
            else op
            for op in self._ops
        )
        reach = self._program.traced or self._program
        operands = (*reach.inputs, *reach.outputs)
        sizes_bytes = (
            int(max((t.footprint_bytes for t in operands if t.origin == origin), default=0))
            for origin in self._origins
        )
        blocks = tuple((count, streams) for streams, count in kinds.items())
        parts = tuple(ops), tuple(loops), blocks, self._groups(), tuple(sizes_bytes)
        return Outline(*parts, self._has_locks, self._program.kernel, self._program.kernel_class)

    def _groups(self) -> tuple[Tiles, ...]:
        groups = [*self._program.tile_groups, *(each.group for each in self._program.buffers)]
        return tuple(
            Tiles(g.name, str(g.space), g.size_bytes, g.addresses, g.locks) for g in groups
        )


def _views(*tensors: Tensor) -> tuple[View, ...]:
    return tuple(
        View(str(t.space), int(low), int(t.size_bytes), int(high - low))
        for t in tensors
        if t.space is not Space.GM
        for low, high in [t.span]
    )
