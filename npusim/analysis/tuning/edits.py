"""The changes that an author can make to a kernel. Each gives None where it does not apply."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import ceil, gcd

from npusim.analysis.tuning.rolling import Repeat, leaves
from npusim.analysis.tuning.sketch import Blocks, Body, Sketch, Statement, local_flags, statements
from npusim.base.tensor import round_up
from npusim.program.buffers import BLOCK_BYTES
from npusim.trace.outline import Transfer, View

# Instructions that join the elements of a row, which therefore cannot be cut in two.
_ROW_WISE = ("reduce", "reduce_block", "sort", "gather", "transpose")


def resynced(sketch: Sketch) -> Sketch | None:
    """Each core waits only for the tiles that it needs."""
    if sketch.is_resynced or not local_flags(sketch):
        return None
    first_uses: dict[int, bool] = {}
    for transfer in _transfers(tuple(sketch.statements())):
        # Its flags also order what it stores and loads back, which no tile does.
        if first_uses.setdefault(transfer.operand, transfer.is_write) and not transfer.is_write:
            return None
    return sketch._replace(is_resynced=True)


def handed_on(sketch: Sketch) -> dict[int, list[str]]:
    """The groups that one core fills again and again and passes among pipes, with those pipes."""
    pipes: dict[int, dict[str, None]] = defaultdict(dict)
    refilled, shared = set(), set()
    for _, streams in sketch.blocks:
        reads, writes = ([_groups(stream, kind) for stream in streams] for kind in (False, True))
        for stream, read, written in zip(streams, reads, writes, strict=True):
            shared |= (read - written) | (written - read)
            fills: Counter[int] = Counter()
            for statement, times in leaves(stream):
                sources = _groups((statement,), False)
                fills.update(dict.fromkeys(_groups((statement,), True) - sources, times))
                for use in statement.uses:
                    pipes[use.group][statement.op.pipe[0]] = None
            refilled |= {group for group, count in fills.items() if count > 1}
    return {
        group: list(pipes[group]) for group in sorted(refilled - shared) if len(pipes[group]) > 1
    }


def deepened(sketch: Sketch, groups: Collection[int], more: int) -> Sketch:
    """Flags that were written for fewer tiles give way to a lock on each."""
    edited = (g._replace(depth=g.depth + more * (n in groups)) for n, g in enumerate(sketch.groups))
    return (resynced(sketch) or sketch)._replace(groups=tuple(edited))


def shared_among(sketch: Sketch, block_dim: int) -> Sketch | None:
    """The iterations of the outer loop, or else whole blocks, are dealt to `block_dim` blocks."""
    parts = [_outer_loops(streams) for _, streams in sketch.blocks]
    found = [(blocks, part) for blocks, part in zip(sketch.blocks, parts, strict=True) if part]
    if block_dim < sketch.block_dim and not found:
        return _merged_blocks(sketch, block_dim)
    if not found:
        return None
    # Blocks may differ in their tails. Their work counts, in iterations of the commonest loop.
    model, places = max(found, key=lambda each: each[0].number)
    loops = [s[at] for s, at in zip(model.streams, places, strict=True) if at is not None]
    per_iteration = sum(_stored_bytes(loop.body) for loop in loops)
    stored_bytes = sum(n * _stored_bytes(s) for n, streams in sketch.blocks for s in streams)
    iterations = ceil(stored_bytes / per_iteration)
    each, extra = divmod(iterations, block_dim := min(block_dim, iterations))

    def with_loop(stream: Body, at: int | None, times: int) -> Body:
        if at is None:
            return stream
        before = (item for item in stream[:at] if not _stored_bytes((item,)))
        after = stream[at + 1 :]
        if _stored_bytes(after):
            after = _unpaired_flags(after)
        return *before, stream[at]._replace(times=times), *after

    blocks = (
        Blocks(
            n, tuple(with_loop(*pair, times) for pair in zip(model.streams, places, strict=True))
        )
        for n, times in ((extra, each + 1), (block_dim - extra, each))
        if n
    )
    return sketch._replace(blocks=tuple(blocks))


def _unpaired_flags(body: Body) -> Body:
    """Of a tail that the loop has taken over, the last waits, which no set in it answers."""
    balance: Counter[str] = Counter()
    for each in statements(body):
        balance[each.op.name] += (each.op.kind == "wait") - (each.op.kind == "set")
    waits = {each.op.name: each for each in statements(body) if each.op.kind == "wait"}
    return tuple(waits[name] for name in balance.elements())


def _merged_blocks(sketch: Sketch, block_dim: int) -> Sketch | None:
    """Each block does, in a loop, what several did."""
    model = max(sketch.blocks, key=lambda blocks: blocks.number)
    each, extra = divmod(sketch.block_dim, block_dim)
    if sketch.block_dim - model.number > each:
        return None
    blocks = (
        Blocks(n, tuple((Repeat(times, stream),) for stream in model.streams))
        for n, times in ((extra, each + 1), (block_dim - extra, each))
        if n
    )
    return sketch._replace(blocks=tuple(blocks))


def _outer_loops(streams: tuple[Body, ...]) -> list[int | None] | None:
    """Where each stream has its loop, if those store results and pass nothing on."""
    places: list[int | None] = []
    for stream in streams:
        sizes = {
            at: sum(times for _, times in leaves((item,)))
            for at, item in enumerate(stream)
            if type(item) is Repeat
        }
        places.append(at := max(sizes, key=sizes.__getitem__, default=None))
        if at is not None and _carries(stream[:at], stream[at].body):
            return None
    loops = [stream[at] for stream, at in zip(streams, places, strict=True) if at is not None]
    stored_bytes = sum(_stored_bytes((loop,)) for loop in loops)
    is_main = 2 * stored_bytes > sum(map(_stored_bytes, streams))
    return places if is_main and len({loop.times for loop in loops}) == 1 else None


def _carries(before: Body, body: Body) -> bool:
    """Whether an iteration starts from a tile that the one before it left, as a scan does."""
    firsts: dict[int, bool] = {}
    turning = set()
    for use in (use for statement in statements(body) for use in statement.uses):
        firsts.setdefault(use.group, use.is_write)
        turning |= {use.group} if use.turns else set()
    kept = {group for group, is_write in firsts.items() if not is_write} - turning
    return bool(kept & _groups(body, True) & _groups(before, True))


def retiled(sketch: Sketch, factor: Fraction) -> Sketch | None:
    """Each innermost loop that reaches GM takes tiles `factor` times as large."""
    grown: set[int] = set()

    def edit(body: Body) -> Iterator[Statement | Repeat]:
        for item in body:
            if type(item) is not Repeat or not any(_transfers(item.body)):
                yield item
            elif any(type(inner) is Repeat and any(_transfers(inner.body)) for inner in item.body):
                yield item._replace(body=tuple(edit(item.body)))
            elif _can_scale(item, factor):
                times, left = divmod(item.times, factor)
                grown.update(_groups(item.body, True))
                is_along_rows = not _stored_bytes(item.body)
                yield Repeat(times, _mapped(item.body, partial(_scaled, factor, is_along_rows)))
                if left:
                    yield from _mapped(item.body, partial(_scaled, left, is_along_rows))
            else:
                yield item

    if len(sketch.streams) > len(sketch.blocks):
        return None
    # A block with a single tile has no loop, but gets one if the tile is cut.
    has_loop = any(
        type(item) is Repeat and any(_transfers(item.body)) for s in sketch.streams for item in s
    )
    edited = _each_stream(sketch, lambda s: tuple(edit(s if has_loop else (Repeat(1, s),))))
    groups = (
        group._replace(size_bytes=round_up(ceil(group.size_bytes * factor), BLOCK_BYTES))
        if n in grown and group.tiles.space != "l0c"
        else group
        for n, group in enumerate(sketch.groups)
    )
    return edited._replace(groups=tuple(groups)) if grown else None


def _can_scale(loop: Repeat, factor: Fraction) -> bool:
    own, transfers = statements(loop.body), list(_transfers(loop.body))
    if any(each.op.matmul for each in own):
        # Only a step along K leaves the result, and the bytes that are moved, as they were.
        return loop.times >= factor and not any(each.is_write for each in transfers)
    is_row_wise = any(step[0] in _ROW_WISE for each in own for step in each.op.steps)
    return loop.times >= factor and (factor > 1 or not is_row_wise)


def _scaled(factor: Fraction, is_along_rows: bool, statement: Statement) -> Statement:
    op, advance_bytes = statement.op, statement.advance_bytes
    if not statement.uses:
        return statement

    def scale(value: int) -> int:
        return ceil(value * factor)

    def views(own: tuple[View, ...]) -> tuple[View, ...]:
        return tuple(view._replace(size_bytes=scale(view.size_bytes)) for view in own)

    def step(name: str, dtype: str, elements: int, calls: int) -> tuple[str, str, int, int]:
        # A row ends in one reduction across lanes, however long it is.
        if name == "reduce" and is_along_rows:
            return name, dtype, elements, calls
        if op.registers or name == "reduce":
            return name, dtype, elements, scale(calls)
        return name, dtype, scale(elements), calls

    if transfer := op.transfer:
        if advance_bytes == 0:
            return statement
        burst_bytes, pitch_bytes = scale(transfer.burst_bytes), transfer.pitch_bytes
        goes_along = advance_bytes is not None and abs(advance_bytes) < pitch_bytes
        if transfer.bursts == 1 or (goes_along and burst_bytes <= pitch_bytes):
            transfer = transfer._replace(burst_bytes=burst_bytes)
        else:
            transfer = transfer._replace(bursts=scale(transfer.bursts))
    op = op._replace(
        reads=views(op.reads),
        writes=views(op.writes),
        transfer=transfer,
        steps=tuple(step(*each) for each in op.steps),
        registers=op.registers and (scale(op.registers[0]), scale(op.registers[1])),
        matmul=op.matmul and (op.matmul[0], scale(op.matmul[1]), *op.matmul[2:]),
    )
    return replace(statement, op=op)


def widened(sketch: Sketch, factor: int) -> Sketch | None:
    """Tiles of the same size, with rows `factor` times as long. Only elementwise work allows it."""
    own = list(sketch.statements())
    if any(s.op.matmul or any(step[0] in _ROW_WISE for step in s.op.steps) for s in own):
        return None
    narrow = [transfer for transfer in _transfers(tuple(own)) if transfer.bursts > 1]
    if not narrow or any(
        t.bursts < factor or t.burst_bytes * factor > t.pitch_bytes for t in narrow
    ):
        return None

    def edit(t: Transfer) -> Transfer:
        wider = t._replace(bursts=ceil(t.bursts / factor), burst_bytes=t.burst_bytes * factor)
        return wider if t.bursts > 1 else t

    return _each_transfer(sketch, edit)


def aligned(sketch: Sketch, line_bytes: int) -> Sketch | None:
    """Every burst starts on a memory line, its rows having been padded."""

    def edit(t: Transfer) -> Transfer:
        if t.alignment_bytes == line_bytes:
            return t
        if t.bursts == 1:
            t = t._replace(burst_bytes=round_up(t.burst_bytes, line_bytes))
        pitch_bytes = round_up(t.pitch_bytes, line_bytes)
        return t._replace(pitch_bytes=pitch_bytes, alignment_bytes=gcd(pitch_bytes, line_bytes))

    edited = _each_transfer(sketch, edit)
    return None if edited == sketch else edited


def _each_transfer(sketch: Sketch, edit: Callable[[Transfer], Transfer]) -> Sketch:
    def edited(s: Statement) -> Statement:
        return replace(s, op=s.op._replace(transfer=edit(s.op.transfer))) if s.op.transfer else s

    return _each_stream(sketch, lambda stream: _mapped(stream, edited))


def _each_stream(sketch: Sketch, edit: Callable[[Body], Body]) -> Sketch:
    blocks = (Blocks(count, tuple(map(edit, streams))) for count, streams in sketch.blocks)
    return sketch._replace(blocks=tuple(blocks))


def _mapped(body: Body, edit: Callable[[Statement], Statement]) -> Body:
    return tuple(
        item._replace(body=_mapped(item.body, edit)) if type(item) is Repeat else edit(item)
        for item in body
    )


def _transfers(body: Body) -> Iterator[Transfer]:
    return (each.op.transfer for each in statements(body) if each.op.transfer)


def _stored_bytes(body: Body) -> int:
    stores = ((each.op.transfer, times) for each, times in leaves(body))
    return sum(times * store.size_bytes for store, times in stores if store and store.is_write)


def _groups(body: Body, is_write: bool) -> set[int]:
    return {use.group for each in statements(body) for use in each.uses if use.is_write == is_write}
