"""One in-order pipe at work."""

from collections import deque
from typing import TYPE_CHECKING

from npusim.engine.clock import Action
from npusim.engine.hazards import Access, IssueOrder, VectorClock
from npusim.engine.pricing import Price
from npusim.program import Compute, Copy, Deferred, Instruction, SetFlag, WaitFlag, Work
from npusim.program.pipes import Pipe, pipes_of

if TYPE_CHECKING:
    from npusim.engine.block import Block


# One raising of a flag: when it is seen, all that is known to come before it, the track and the
# serial number of the last instruction before it, and the trace row that it waited for.
# Speed trick: a plain tuple, as one is made for every flag.
Token = tuple[float, VectorClock, int, int, int]


class Flag:
    __slots__ = ("tokens", "waiters")

    def __init__(self) -> None:
        self.tokens: deque[Token] = deque()
        self.waiters: list[PipeRunner] = []


class PipeRunner:
    def __init__(self, block: "Block", pipe: Pipe, track: int) -> None:
        self.block, self.pipe, self.track = block, pipe, track
        self.launch = block.launch
        self._flags, self._shared_flags = block.flags, block.launch.flags
        self.is_scalar = pipe.name == "S"
        # A bare token in the queue is order that the scalar pipe passes on by issuing later.
        self.queue: deque[Instruction | Token] = deque()
        self.retired, self._has_missed = 0, False
        # For each queued instruction that does work: when it is issued, what issuing it took, and
        # its stream with its place there.
        self.issued: deque[tuple[float, float, IssueOrder, int]] = deque()
        # Set while an instruction runs or waits, or `advance` is already due.
        self.occupied = False
        # Called once the queue has moved, for an issuer that waits on it.
        self.on_progress: Action | None = None
        # When all work so far will have landed: later than the pipe is free, by a DMA's latency.
        self.landed_us = 0.0
        self._clock: VectorClock = {}
        self._serial = 0
        self._free_us = self._released_us = 0.0
        self._row = self._cause_row = -1
        # The instruction under way.
        self._start_us, self._price, self._label, self._links_left = 0.0, Price("", 0.0), 0, 0

    def advance(self) -> None:
        """Work through the queue until an instruction takes time or a flag is down."""
        queue, clock = self.queue, self.launch.clock
        self.occupied = False
        while queue:
            item = queue[0]
            if type(item) is SetFlag:
                flag = (self._shared_flags if item.shared else self._flags)[item.flag]
                flag.tokens.append(self._token())
                while flag.waiters:
                    clock.ready.append(flag.waiters.pop(0).advance)
            elif type(item) is WaitFlag:
                flag = (self._shared_flags if item.shared else self._flags)[item.flag]
                if not flag.tokens:
                    flag.waiters.append(self)
                    self.occupied = True
                    break
                if self.is_scalar and flag.tokens[0][0] > clock.now_us:
                    clock.at(flag.tokens[0][0], self.advance)
                    self.occupied = True
                    break
                self._consume(flag.tokens.popleft())
            elif type(item) is tuple:
                self._consume(item)
            else:
                self.occupied = True
                if type(item) is Deferred:
                    item = queue[0] = self._run_deferred(item)
                self._begin(item)  # type: ignore[arg-type]
                break
            queue.popleft()
            self.retired += 1
        if self.on_progress is not None:
            clock.ready.append(self.on_progress)
            self.on_progress = None

    def record_prologue(
        self, label: int, start_us: float, duration_us: float, fetch_us: float
    ) -> None:
        """What a block's scalar unit does before its first instruction, once it has its code."""
        launch, self._free_us = self.launch, start_us + duration_us
        times = start_us, self._free_us, fetch_us, -1, 0, 0.0, 0.0, self.block.weight
        launch.record((self.track, label, *times, duration_us, 0.0, 0.0, 0, duration_us, 0.0))

    def push(self, item: Instruction | Token) -> None:
        self.queue.append(item)
        if not self.occupied:
            self.occupied = True
            self.launch.clock.ready.append(self.advance)

    def _token(self) -> Token:
        time_us, row = self.landed_us, self._row
        if self._released_us > time_us:
            time_us, row = self._released_us, self._cause_row
        now_us = self.launch.clock.now_us
        return time_us if time_us > now_us else now_us, self._clock, self.track, self._serial, row

    def _consume(self, token: Token) -> None:
        time_us, clock, source, serial, row = token
        if self.block.is_checked:
            # Tokens share clocks, so a clock is replaced and never changed.
            merged = self._clock = self._clock.copy()
            for track, count in clock.items():
                if merged.get(track, 0) < count:
                    merged[track] = count
            if merged.get(source, 0) < serial:
                merged[source] = serial
        if time_us > self._released_us:
            self._released_us, self._cause_row = time_us, row
        if self.is_scalar:
            self._order_later_issue()

    def _order_later_issue(self) -> None:
        token = self._token()
        for pipe in pipes_of(self.pipe.core)[1:]:
            self.block.runner(pipe).push(token)

    def _run_deferred(self, deferred: Deferred) -> Compute:
        done = deferred.run(self.block.memory.array if self.block.memory else None)
        done.pipe, done.source = deferred.pipe, deferred.source
        return done

    def _begin(self, work: Work) -> None:
        launch = self.launch
        self._serial += 1
        self._start_us = max(launch.clock.now_us, self._released_us, self.issued[0][0])
        price = launch.pricer.price(work, self.block)
        if price.hbm_read_bytes and not self._has_missed:
            self._has_missed, price = True, launch.pricer.as_first_miss(price)
        self._price = price
        self._label = launch.labels.setdefault((price.name, work.source), len(launch.labels))
        if self.block.is_checked:
            self._check(work)
        if price.hbm_us or price.l2_us:
            launch.clock.at(self._start_us, self._join_links)
        else:
            launch.clock.at(self._start_us + price.own_us, self._finish)

    def _check(self, work: Work) -> None:
        atomic, reads, writes = type(work) is Copy and work.atomic, work.reads, work.writes
        access = Access(
            self.track, self._serial, self._price.name, work.source, atomic, *self.issued[0][2:]
        )
        check, history = self.launch.checker.check, self.block.history
        for view in reads:
            check(view, False, access, self._clock, history)
        for view in writes:
            check(view, True, access, self._clock, history)
        if self.block.unwritten is not None:
            self.block.unwritten.follow(work, reads, writes, access)

    def _join_links(self) -> None:
        self._links_left = 0
        launch, price = self.launch, self._price
        for link, alone_us in ((launch.hbm, price.hbm_us), (launch.l2, price.l2_us)):
            if alone_us:
                self._links_left += 1
                link.start(alone_us, self.block.weight, self._leave_link)

    def _leave_link(self) -> None:
        self._links_left -= 1
        if not self._links_left:
            # However free the links were, a core's own port has its rate.
            self.launch.clock.at(self._start_us + self._price.own_us, self._finish)

    def _finish(self) -> None:
        launch, block, price = self.launch, self.block, self._price
        now_us = launch.clock.now_us
        work: Work = self.queue.popleft()  # type: ignore[assignment]
        self.retired += 1
        if block.memory is not None:
            work.execute(block.memory.array)
        stalled = self._released_us > self._free_us
        row = (
            self.track,
            self._label,
            self._start_us + block.skipped_us,
            now_us + block.skipped_us,
            self._released_us - self._free_us if stalled else 0.0,
            self._cause_row if stalled else self._row,
            price.size_bytes,
            price.hbm_read_bytes,
            price.hbm_written_bytes,
            block.weight,
            price.own_us - price.idle_us,
            price.hbm_us,
            price.l2_us,
            price.operations,
            # As in the profiler, a transfer keeps its pipe busy until it has landed.
            max(
                0.0, now_us + price.latency_us - max(self._start_us, self.landed_us) - price.idle_us
            ),
            self.issued.popleft()[1] + price.scalar_us,
        )
        self._row = launch.record(row)
        self._free_us = now_us
        self.landed_us = max(self.landed_us, now_us + price.latency_us)
        if self.is_scalar and not launch.on_aicpu:
            self._order_later_issue()
        self.advance()
