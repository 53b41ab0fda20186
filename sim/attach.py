"""The checker in your own cocotb test: beside your stimulus, or with htmtwin's."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any, Self

import cocotb
import numpy as np
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, RisingEdge

from htmtwin.arrays import Ints
from htmtwin.compare import Mismatch
from htmtwin.design import PipelineDesign
from htmtwin.kinds import kind_of
from htmtwin.sim.bench.cocotb_bench import Bench
from htmtwin.sim.bench.protocol import Burst, Channel, Log, channels_present
from htmtwin.sim.bench.simulator import check_ports
from htmtwin.sim.check import Check, Options
from htmtwin.sim.cores.base import DEFAULT_TIMEOUT, AnyCore, Core
from htmtwin.sim.observed import frames_finished
from htmtwin.sim.recording import Recording, Samples
from htmtwin.sim.result import CheckResult
from htmtwin.sim.scoreboard import Scoreboard
from htmtwin.sim.stimulus.steps import SETTLE_CYCLES, Commands, Step


class Checker:
    """Watches the ports of `dut`, and drives none. Use it as `async with Checker(dut, design):` around your stimulus.

    When the block ends it waits for the answers that are still owed, for `timeout` clocks at most between two of them.
    Then it judges all that it saw, and raises AssertionError unless `result` has passed. `dut` must start from `state`,
    or else cleared, or be reset inside the block. With `stages`, only their trace ports are needed.
    """

    def __init__(
        self,
        dut: Any,
        design: PipelineDesign | AnyCore,
        *,
        state: Mapping[str, Ints] | None = None,
        stages: Sequence[str] | None = None,
        timeout: int = DEFAULT_TIMEOUT,
    ) -> None:
        self._dut, self._timeout = dut, timeout
        self._core, self._channels = _fitted(dut, design, state, stages)
        names = ("rst", *(port for channel in self._channels for port in channel.ports))
        self._changes: dict[str, tuple[list[int], list[str]]] = {name: ([], []) for name in names}
        self._cycles = 0
        self.result = CheckResult(checked=[dut._path], skipped=self._core.skipped)

    async def __aenter__(self) -> Self:
        self._watcher = cocotb.start_soon(self._watch())
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        try:
            if kind is None:
                await self._drain()
        finally:
            self._watcher.cancel()
        if kind is None:
            self._judge(self._recording())
            _require_pass(self.result)

    async def _watch(self) -> None:
        edge, ports = RisingEdge(self._dut.clk), [(self._dut[name], *kept) for name, kept in self._changes.items()]
        while True:
            await edge
            for handle, cycles, values in ports:
                value = str(handle.value)
                if not values or value != values[-1]:
                    cycles.append(self._cycles)
                    values.append(value)
            self._cycles += 1

    def _recording(self) -> Recording:
        def sample(port: str) -> Samples:
            cycles, values = self._changes[port]
            return Samples.of(values, len(self._dut[port]), np.searchsorted(cycles, np.arange(self._cycles), "right"))

        return Recording(sample, self._channels)

    async def _drain(self) -> None:
        """Looking costs as much as the run is long, so the waits between looks grow."""
        core, wait = self._core, SETTLE_CYCLES
        await ClockCycles(self._dut.clk, wait)
        while (recording := self._recording()).running[-1] and not recording.breaches:
            log = recording.between_resets()[-1]
            owed = core.burst(self._step(log)).packets
            latest = max(int(events.packet_ends.max(initial=log.start)) for events in log.events.values())
            answered = all(frames_finished(log, name) >= count for name, count in owed.items())
            if answered or log.end - latest > self._timeout + core.max_stall_cycles:
                break
            await ClockCycles(self._dut.clk, wait := min(2 * wait, self._timeout))
        await ClockCycles(self._dut.clk, SETTLE_CYCLES)

    def _step(self, log: Log) -> Step:
        commands = None
        if self._core.control and len((sent := log.events[self._core.control.source]).cycles):
            operations, addresses = (sent.numbers(field).astype(np.int64) for field in ("tuser", "tdest"))
            commands = Commands(operations, addresses, sent.numbers("tdata").astype(self._core.control.dtype))
        cut_at = log.end - log.start if log.end < self._cycles else 0
        return Step(self._core.sent(log) or None, commands, reset_cycles=1, cut_at=cut_at)

    def _judge(self, recording: Recording) -> None:
        scoreboard, comparison = Scoreboard(self._core), self.result.comparison
        for breach in recording.breaches:
            comparison.fail(breach)
        for log in recording.between_resets():
            step = self._step(log)
            comparison.absorb(scoreboard.judge(step, log).comparison)
            self.result.frames += frames_finished(log, self._core.results)
            if comparison.mismatches:
                break
        if not self.result.frames:
            comparison.fail(Mismatch(None, None, reason=f"no {self._core.unit} was answered while the checker watched"))


async def check_dut(
    dut: Any,
    design: PipelineDesign | AnyCore,
    workload: Any,
    *,
    state: Mapping[str, Ints] | None = None,
    stages: Sequence[str] | None = None,
    options: Options = Options(),  # noqa: B008 (it is frozen)
) -> CheckResult:
    """Drive `dut`, whose clock must be running, through the check of `htmtwin sim`. AssertionError if it fails."""
    core, channels = _fitted(dut, design, state, stages)
    check = Check(core, _Driven(Bench(dut, channels)), options.but(jobs=1, slow=True))
    result: CheckResult = await bridge(check.run)(workload)
    result.checked = [dut._path]
    _require_pass(result)
    return result


class _Driven:
    """A bench in this very simulation, as the check loop sees a simulator. The loop runs in a thread of its own."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self.channels = bench, bench.channels

    @contextlib.contextmanager
    def start(self) -> Iterator[Self]:
        yield self

    def play(self, burst: Burst, on_progress: Callable[[int], object] = lambda packets: None) -> Log:
        return resume(self._bench.play)(burst, on_progress)


def _fitted(
    dut: Any, design: PipelineDesign | AnyCore, state: Mapping[str, Ints] | None, stages: Sequence[str] | None
) -> tuple[AnyCore, list[Channel]]:
    core = design if isinstance(design, Core) else kind_of(design).sim_core(design, state, stages)
    widths = {port.name: len(handle) for port in core.ports if (handle := dut._get(port.name)) is not None}
    check_ports(widths, core.channels, dut._path)
    channels = channels_present(core.channels, widths)
    return core if len(channels) == len(core.channels) else core.without_control(), channels


def _require_pass(result: CheckResult) -> None:
    if not result.passed:
        raise AssertionError(f"{result.verdict} First: {result.comparison.first}")
