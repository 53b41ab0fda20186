"""Resets in the middle of traffic. A register that reset forgets may matter in only one clock of a frame."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.hdl.interface import Operation, StateArray
from htmtwin.sim.bench.protocol import Log
from htmtwin.sim.stimulus.steps import Commands, Step
from htmtwin.sim.stimulus.traffic import ALWAYS, COMMAND_CLOCKS, MAX_DEPTH, Scenario, Traffic

# One clock is the hardest on the design, since nothing drains. Longer ones show what it does meanwhile.
RESET_LENGTHS = (1, 2, 1, 1, 3, 1, 1, 1, 40, 1, 1)
FEWEST_CUTS = 6


@dataclass
class Sweep:
    """One step, cut at one clock after another. With `beats`, only while those of its beats are being sent.

    A step whose timing depends on the state `repeats`: it also follows each reset, so that every cut meets one state.
    """

    bin: str
    make: Callable[[], Step]
    wipes: bool = False
    repeats: bool = False
    beats: range | None = None
    step: Step | None = None
    clocks: list[int] = field(default_factory=list)
    played: int = 0


class Resets:
    """The scenarios that reset the design, for any traffic."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic, self._core, self._random = traffic, traffic.core, traffic.random
        self._lengths = itertools.cycle(RESET_LENGTHS)

    def at_random(self, goals: dict[str, int]) -> Scenario:
        depth, few = self._traffic.depth, -(-self._traffic.depth // 2)
        goals = goals | {"resets": 3 * depth, "long_resets": few, "resets_in_a_stalled_result": few}
        goals |= {"resets_in_a_stalled_reply": few} if self._core.control else {}
        return Scenario("resets at random", self._at_random, goals, self._core.reset_clears, resets=True)

    def sweeps(self, sweeps: list[Sweep]) -> list[Scenario]:
        """These, and one through each kind of command."""
        if self._core.control:
            sweeps = sweeps + [
                Sweep(f"resets_in_a_{kind.name.lower()}", self.command(kind), wipes=kind == Operation.CLEAR)
                for kind in (Operation.READ, Operation.WRITE, Operation.CLEAR)
            ]
        clears = self._core.reset_clears
        return [
            Scenario(each.bin.replace("_", " "), self._player(each), {each.bin: 1}, each.wipes or clears, resets=True)
            for each in sweeps
        ]

    def command(self, operation: Operation, array: StateArray | None = None) -> Callable[[], Step]:
        """What makes a step of one such command, on this array or on any."""

        def make() -> Step:
            control, values = self._traffic.control, self._traffic.values
            address = self._random.choice(array.addresses.ravel() if array else control.addresses, 1)
            commands = Commands.of(operation, address, values(address) | 1)
            if operation == Operation.CLEAR:  # it gets to these last, so they show whether it was started again
                ends = np.array([array.addresses.ravel()[-1] for array in control.arrays])
                commands = Commands.of(Operation.WRITE, ends, values(ends) | 1) + commands
            return Step(commands=commands)

        return make

    def _at_random(self) -> Iterator[Step]:
        traffic, core, random = self._traffic, self._core, self._random
        for held in (None, core.results, core.control.sink if core.control else None):
            count = int(random.integers(2, 4 + traffic.depth // 4))
            step = traffic.busy_step(traffic.frames(count, train=core.reset_clears), paused=random.random() < 0.3)
            cut_at = int(random.integers(traffic.duration(count))) + 1
            if held:
                step.pauses[held] = ALWAYS
                cut_at += traffic.latency
            yield from self._cut(step, cut_at, next(self._lengths))

    def _cut(self, step: Step, cut_at: int, length: int, sweep: Sweep | None = None) -> Iterator[Step]:
        """Abandon a step, reset the design and see that it is as new."""
        traffic = self._traffic
        yield replace(step, cut_at=cut_at)
        hits = {"long_resets": length > 1} | (self._busy_with(step, traffic.last_log) if traffic.last_log else {})
        if sweep:
            hits[sweep.bin] = hits.pop("resets", False)
        yield from self._start_again(step, length, self._name(step, cut_at, length), sweep)
        traffic.coverage.count(hits)

    def interrupted(self, step: Step, cut_at: int) -> list[Step]:
        """A step that a one-clock reset cuts, and the steps that then show whether the design is as new."""
        return [replace(step, cut_at=cut_at), *self._start_again(step, 1, self._name(step, cut_at, 1), Sweep("", Step))]

    def _name(self, step: Step, cut_at: int, length: int) -> str:
        return f"a {length}-clock reset at clock {cut_at:,} of {self._describe(step)}"

    def _start_again(self, step: Step, length: int, name: str, sweep: Sweep | None) -> Iterator[Step]:
        traffic, core, random = self._traffic, self._core, self._random
        if first := self._first_commands(step):
            yield Step(commands=first, reset_cycles=length, name=name)
            length = 0
        frames = step.frames if sweep and sweep.repeats else traffic.frames_after_reset()
        commands = traffic.commands(frames, 2, change=False) if core.control and random.random() < 0.3 else None
        # Again, while the design is still starting up. In a sweep that would waste the only try at a clock.
        if core.reset_clears and length and not sweep and random.random() < 0.2:
            yield Step(frames, reset_cycles=length, cut_at=int(random.integers(traffic.latency)) + 1, name=name)
        yield Step(frames, commands, reset_cycles=length, name=name)

    def _describe(self, step: Step) -> str:
        if step.commands and not step.frames:
            return self._traffic.control.describe(step.commands, len(step.commands) - 1)
        return "other traffic" if step.commands or step.frame_count > 1 else self._core.describe(step.frames, 0)

    def _first_commands(self, step: Step) -> Commands | None:
        """The first commands after a reset. Where that keeps the state, a change it interrupts may be half done."""
        if self._core.reset_clears:
            reads = step.commands and Commands.of(Operation.READ, step.commands.addresses)
            return self._traffic.refill() if step.frames else reads
        changes = step.commands and step.commands.take(step.commands.changing)
        if step.frames and self._core.trains(step.frames):
            changes = Commands.of(Operation.CLEAR)
        if not changes or Operation.CLEAR not in changes.operations:
            return changes
        # A clear that went on from where the last one stopped would miss only what has been written since.
        addresses = self._traffic.some_addresses(2)
        writes = Commands.of(Operation.WRITE, addresses, self._traffic.values(addresses) | 1)
        return writes + changes + Commands.of(Operation.READ, addresses)

    def _busy_with(self, step: Step, log: Log) -> dict[str, bool]:
        core, events = self._core, log.events
        taken, hits = len(events[core.requests].cycles), {}
        ends = np.cumsum(core.request_beats(step.frames)) if step.frames else np.zeros(0, dtype=int)
        busy = taken > 0 and len(events[core.results].packet_ends) <= int(np.searchsorted(ends, taken))
        if core.control:
            asked, replies = events[core.control.source], events[core.control.sink]
            busy |= asked.waiting or len(asked.cycles) > len(replies.cycles)
            hits["resets_in_a_stalled_reply"] = replies.waiting
        if taken and taken not in ends:
            hits["resets_in_mid_frame"] = True
        return hits | {"resets": busy, "resets_in_a_stalled_result": events[core.results].waiting}

    def _player(self, sweep: Sweep) -> Callable[[], Iterator[Step]]:
        def play() -> Iterator[Step]:
            sweep.step = sweep.step or sweep.make()
            if sweep.repeats:
                yield from self._start_again(sweep.step, 1, "", sweep)
            if not sweep.clocks:
                yield sweep.step
                sweep.clocks = self._clocks(sweep, sweep.step)
                self._traffic.coverage.goals[sweep.bin] = len(sweep.clocks)
            # A few at first, so that one round is short and every scenario has an early turn.
            count = min(1 + sweep.played, len(sweep.clocks), 16, max(1, self._traffic.coverage.missing([sweep.bin])))
            for clock in np.take(sweep.clocks, sweep.played + np.arange(count), mode="wrap").tolist():
                yield from self._cut(sweep.step, clock, 1, sweep)
            sweep.played += count

        return play

    def _clocks(self, sweep: Sweep, step: Step) -> list[int]:
        """Every clock of the step, or if those are too many, mostly ones near a change on the ports."""
        traffic, core = self._traffic, self._core
        most = FEWEST_CUTS + traffic.depth * (2 + traffic.depth**2 // MAX_DEPTH)
        if sweep.wipes and not core.reset_clears:  # each cut then costs a clear
            most = 1 + traffic.depth
        most = most if step.frames else min(most, 3 * COMMAND_CLOCKS)
        if (log := traffic.last_log) is None:
            guess = sweep.beats or range(traffic.duration(step.frame_count) if step.frames else COMMAND_CLOCKS)
            return [int(clock) + 1 for clock in self._random.choice(guess, most)]
        source, sink = (core.requests, core.results) if step.frames else (traffic.control.source, traffic.control.sink)
        sent = log.events[source].cycles
        first = sent[0] if step.frames else [log.start, *sent][-2]
        cuts = (sent[sweep.beats] if sweep.beats else np.arange(first, max(first + 1, log.events[sink].cycles[-1]))) + 1
        changes = np.unique(np.concatenate([_changes(events.cycles) for events in log.events.values()]))
        later = np.searchsorted(changes, cuts)
        distance = np.minimum(*(abs(changes.take(at, mode="clip") - cuts) for at in (later, later - 1)))
        chosen = np.argsort((distance + 4) * self._random.random(len(cuts)))[:most]
        return [int(cut) - log.start for cut in cuts[chosen]]


def _changes(cycles: Ints) -> Ints:
    """The first and the last clock of each run of transfers."""
    return cycles[~(np.isin(cycles - 1, cycles) & np.isin(cycles + 1, cycles))]
