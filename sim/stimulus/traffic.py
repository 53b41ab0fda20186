"""Constrained-random traffic on all streams of any core, which goes on until its coverage is reached."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.hdl.interface import Operation
from htmtwin.sim.bench.protocol import Log
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.cores.control import ControlPort, State
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.orders import order_matters
from htmtwin.sim.scoreboard import Verdict
from htmtwin.sim.stimulus.coverage import Coverage
from htmtwin.sim.stimulus.steps import SETTLE_CYCLES, Commands, Step

MAX_DEPTH = 24
# A scenario is given up after this many plays that bring its bins no nearer, since a design may not allow them.
FRUITLESS_PLAYS = 5
# Longer than a time-out or a count of 12 bits could be, and for a fast simulator, one of 16 bits.
LONG, LONGEST_PAUSE = 4200, 66_000
BRIEF_STALL = 1100
LEAST_DEPTH_WHEN_SLOW = 10
LONG_RUN_CLOCKS = 2_500_000
FRAMES_A_STEP = 100
MOST_FRAMES_QUEUED = 100
COMMAND_CLOCKS = 14
ALWAYS = np.ones(1, dtype=bool)


@dataclass(frozen=True, eq=False)
class Scenario:
    """A kind of traffic. It is played again while its bins are short of `goals`. One that `wipes` loses the state."""

    name: str
    play: Callable[[], Iterator[Step]]
    goals: dict[str, int]
    wipes: bool = False
    resets: bool = False


class Traffic(ABC):
    """Seeded steps for one run. `depth`, from 1 to `MAX_DEPTH`, scales the goals: a small design can afford more.

    `oracle` must follow the steps, since its state says which addresses and frames are worth sending. Given each
    step's verdict in `note`, the traffic also takes its timing from the design. For a `slow` simulator the long pauses
    and runs are shorter.
    """

    # Whether the traffic builds up a useful state again after a clear. If not, all that wipes it comes last.
    rebuilds = False
    slow = False

    def __init__(self, core: AnyCore, oracle: Oracle, seed: int, depth: int, pace: int) -> None:
        self.core, self.oracle, self.random = core, oracle, np.random.default_rng(seed)
        self.depth, self.coverage, self.clocks = min(max(depth, 1), MAX_DEPTH), Coverage(), 0
        self.pace = self.latency = pace
        self.last_log: Log | None = None
        self._queue_frames, self._clears = 6, 0
        self._addresses = itertools.cycle(self.random.permutation(core.control.addresses) if core.control else [])

    @abstractmethod
    def frames(self, count: int, *, train: bool = True, well_formed: bool = False) -> Any:
        """Random frames or words: with `train`, training frames too, and unless `well_formed`, a few malformed ones."""

    @abstractmethod
    def targets(self, batch: Any) -> Ints:
        """Addresses that a batch is likely to use, and that may be written while it runs."""

    @abstractmethod
    def values(self, addresses: Ints) -> Ints:
        """Values worth writing there."""

    @abstractmethod
    def kinds(self, batch: Any) -> Sequence[str]:
        """What each frame or word is, as the end of a bin's name."""

    @abstractmethod
    def count(self, verdict: Verdict) -> None:
        """Count the bins of this kind of core, in a step that had frames and was not cut."""

    def varied(self, batch: Any, gap: int) -> Any:
        """A batch a little like this one, for a search. A change by `gap` may make two compared values equal."""
        return self.frames(len(batch), well_formed=True)

    def malformed_frames(self) -> Any:
        """A few frames or words, most of them malformed, that leave the state as it is."""
        return self.frames(4, train=False)

    def random_state(self) -> State:
        """A whole state in which every stage has something to do."""
        return self.control.state_of(self.values(self.control.addresses))

    def ordinary_frames(self, count: int) -> Any:
        """Frames or words for a long run."""
        return self.frames(count, well_formed=True)

    def shortest_frames(self, count: int) -> Any:
        """Frames that take next to no time, even if they are malformed; None if there are none."""
        return None

    def load(self, addresses: Ints) -> Commands:
        """Writes that put the state at these addresses into some pattern."""
        return Commands.of(Operation.WRITE, addresses, self.values(addresses))

    def refill(self) -> Commands | None:
        """What to load after a reset if the core then gives zeros for any frame, which would hide a fault."""
        return None

    def frames_after_reset(self) -> Any:
        """Frames that show whether the design is as new."""
        count, train = 1 + (self.random.random() < 0.2), self.core.reset_clears and self.random.random() < 0.6
        return self.frames(count, train=train, well_formed=True)

    def telling_frames(self, count: int) -> Any:
        """Frames whose results depend much on the state as it is now."""
        return self.frames(count)

    @property
    def control(self) -> ControlPort:
        assert self.core.control is not None
        return self.core.control

    def scenarios(self) -> list[Scenario]:
        depth, control = self.depth, self.core.control
        stalls = {"output_stalls": 1, "paused_results": 6 * depth} | ({"reply_stalls": 1} if control else {})
        queues = {"input_stalls": 1, "full_queues": -(-depth // 3)}
        scenarios = [Scenario("random pauses", self._paused, stalls), Scenario("full queues", self._queues, queues)]
        if control:
            kinds = dict.fromkeys(self.kinds(self.frames(16, well_formed=True)), 5 * depth)
            races = {f"commands_during_{kind}": goal for kind, goal in kinds.items() if kind} | {
                "racing_writes": 4 * depth
            }
            refusals = {"refused_commands": 1, "refused_addresses": min(len(control.unmapped), 16 * depth)}
            scenarios += [
                Scenario("commands among frames", self._races, races),
                Scenario("a loaded state", self._loaded, {"loaded_states": min(depth, 4 + depth // 3)}),
                Scenario("refused commands", self._refusals, refusals),
                Scenario("a clear", self._clear, {"clears": -(-depth // 4)}, wipes=True),
            ]
        return scenarios

    @property
    def is_large(self) -> bool:
        """Whether the long runs and the derived cases would take a slow simulator many minutes."""
        return self.depth < LEAST_DEPTH_WHEN_SLOW

    def is_thorough(self, rounds: int | None) -> bool:
        """Whether a check of so many rounds has the long runs and the derived cases."""
        return rounds is None and not (self.slow and self.is_large)

    def _long_scenarios(self, rounds: int | None) -> list[Scenario]:
        """What a time-out, or a count that wraps, needs in order to show."""
        if not self.is_thorough(rounds):
            return [Scenario("a long stall", functools.partial(self._long_stall, BRIEF_STALL), {"long_stalls": 1})]
        pauses = {"long_pauses": 1 if self.slow else 6, "long_stalls": 1}
        return [
            Scenario("long pauses", self._long_pauses, pauses),
            Scenario("a long run", self._long_run, {"long_runs": 1}),
        ]

    def steps(self, rounds: int | None = None) -> Iterator[Step]:
        """Every scenario `rounds` times; or, with None, each until its bins are full."""
        scenarios = self.scenarios() + self._long_scenarios(rounds)
        for scenario in scenarios:
            self.coverage.goals |= scenario.goals
        yield Step(self.frames(1, train=False, well_formed=True), name=f"one {self.core.unit} alone")
        if self.last_log:
            self.pace = self.latency = self.last_log.end - self.last_log.start
        last = [] if self.rebuilds else [scenario for scenario in scenarios if scenario.wipes]
        for group in ([scenario for scenario in scenarios if scenario not in last], last):
            fruitless = Counter[Scenario]()
            for round_ in itertools.count():
                if rounds is None and round_:
                    group = [s for s in group if fruitless[s] < FRUITLESS_PLAYS and self.coverage.missing(s.goals)]
                if not group or round_ == rounds:
                    break
                for scenario in group:
                    missing = self.coverage.missing(scenario.goals)
                    yield from (replace(step, name=step.name or scenario.name) for step in scenario.play())
                    no_nearer = self.coverage.missing(scenario.goals) == missing
                    fruitless[scenario] = fruitless[scenario] + 1 if no_nearer else 0

    def fixed_steps(self, rounds: int) -> Iterator[Step]:
        """Like `steps`, for a bench that knows every output beforehand: none depends on timing."""
        return self._in_fixed_order(self.steps(rounds))

    def steady_steps(self, *, wipe: bool) -> Iterator[Step]:
        """One play of each scenario that has no reset, and no clear unless `wipe`. No output depends on timing."""
        chosen = [each for each in self.scenarios() if not each.resets and (wipe or not each.wipes)]
        steps = self._in_fixed_order(replace(step, name=each.name) for each in chosen for step in each.play())
        return (step for step in steps if wipe or not step.commands or Operation.CLEAR not in step.commands.operations)

    def _in_fixed_order(self, steps: Iterable[Step]) -> Iterator[Step]:
        for step in steps:
            if order_matters(self.core, step):
                yield replace(step, commands=None)
                if not step.cut_at:
                    yield Step(commands=step.commands, name=step.name)
            else:
                yield step

    def note(self, verdict: Verdict) -> None:
        """Learn from a step that passed what it covered, and how fast the design is."""
        step, log, core, count = verdict.step, verdict.log, self.core, self.coverage.count
        self.clocks += log.end - log.start
        self.last_log, results = log, log.events[core.results]
        count({"input_stalls": log.events[core.requests].stalls, "output_stalls": results.stalls})
        if core.control:
            count({"reply_stalls": log.events[core.control.sink].stalls})
        if step.cut_at:
            return
        if step.commands:
            operations, refused = step.commands.operations, verdict.replies[:, 1] != 0
            count({"refused_commands": refused.sum(), "clears": np.sum(operations == Operation.CLEAR)})
            written = step.commands.addresses[refused & (operations == Operation.WRITE)]
            self.coverage.count_distinct("refused_addresses", written.tolist())
        if not step.frames:
            return
        self.count(verdict)
        if not step.pauses and len(step.frames) > 2:
            self.pace = (self.pace + (log.end - log.start) // len(step.frames)) // 2 + 1
        if step.commands:
            beats = core.request_beats(step.frames)
            begun, ended = log.events[core.requests].cycles[np.cumsum(beats) - beats], results.packet_ends
            offered, replied = log.events[self.control.source].offered, log.events[self.control.sink].cycles
            assert offered is not None
            during = (offered[:, None] < ended) & (replied[:, None] > begun)
            kinds = np.array(self.kinds(step.frames))
            count({f"commands_during_{k}": during[:, kinds == k].any(axis=1).sum() for k in np.unique(kinds) if k})
            count({"racing_writes": during[step.commands.operations == Operation.WRITE].any(axis=1).sum()})

    def pauses(self) -> dict[str, Bools]:
        """A pattern for each stream: none, scattered pauses, or runs of them. Outputs pause more."""
        random, patterns = self.random, {}
        for stream in self.core.streams:
            share = random.choice([0, 0.1, 0.3, 0.5] if stream.is_input else [0.2, 0.5, 0.8, 0.9])
            if share:
                runs = random.geometric(random.choice([1, 0.2]), 100)
                patterns[stream.name] = np.append((random.random(len(runs)) < share).repeat(runs), False)
        return patterns

    def pause(self, start: int, length: int) -> Bools:
        """The pattern of one pause, which does not come round again while a few frames are sent."""
        return np.repeat([False, True, False], [start, length, 8 * self.duration(6)])

    def commands(self, batch: Any, count: int, *, change: bool = True) -> Commands:
        """Commands on a few addresses that matter to a batch. Without `change`, any order gives the same."""
        random, control = self.random, self.control
        shares = np.array(
            [4 * (change or not self.core.trains(batch)), 5 * change, 0.2 * (change and self.rebuilds), 0.5]
        )
        operations = random.choice(len(Operation), count, p=shares / shares.sum())
        addresses = random.choice(random.choice(self.targets(batch), count // 2 + 1), count)
        values = self.values(addresses)
        if control.unmapped:
            refused = (random.random(count) < 0.05) & (operations != Operation.CLEAR)
            addresses = np.where(refused, random.choice(control.unmapped, count), addresses)
        return Commands(operations, addresses, values)

    def busy_step(self, batch: Any, *, change: bool = True, paused: bool = True) -> Step:
        """A batch, with commands spread over the time that it will take."""
        pauses = self.pauses() if paused else {}
        if not self.core.control:
            return Step(batch, pauses=pauses)
        commands, clocks = self.commands(batch, len(batch) + 3, change=change), self.duration(len(batch))
        # Some chances last long enough for two commands to follow each other closely.
        chances = self.random.random(clocks) < 2 * len(commands) / clocks
        chances |= np.convolve(chances & (self.random.random(clocks) < 0.2), np.ones(COMMAND_CLOCKS))[:clocks] > 0
        pauses[self.control.source] = np.append(~chances, np.zeros(COMMAND_CLOCKS * len(commands), dtype=bool))
        return Step(batch, commands, pauses)

    def duration(self, frames: int) -> int:
        return self.latency + self.pace * (frames - 1)

    def some_addresses(self, count: int) -> Ints:
        """The two ends of each array, and others, so that in time every address has its turn."""
        control = self.control
        ends = [array.addresses.ravel()[[0, -1]] for array in control.arrays]
        others = list(itertools.islice(self._addresses, min(count, len(control.addresses))))
        return self.random.permutation(np.unique(np.concatenate([*ends, others])))

    def reads(self, addresses: Ints) -> Step:
        return Step(commands=Commands.of(Operation.READ, addresses, self.values(addresses)))

    def _paused(self) -> Iterator[Step]:
        for sinks_wait in (False, True):
            step = self.busy_step(self.frames(3 + self.depth // 4), change=False)
            self.coverage.count({"paused_results": step.frame_count})
            yield replace(step, sinks_wait=sinks_wait)

    def _races(self) -> Iterator[Step]:
        step = self.busy_step(self.frames(6), paused=self.random.random() < 0.4)
        assert step.commands is not None
        if self.random.random() < 0.2:  # frames must go on, or wait, while a reply is held up
            step.pauses[self.control.sink] = np.arange(self.pace + 2)[::-1] > 0
        yield step
        yield self.reads(np.union1d(step.commands.addresses, self.random.choice(self.targets(step.frames), 4)))

    def _queues(self) -> Iterator[Step]:
        """Results are held up until the input stops, and then let go at once or slowly."""
        core, random = self.core, self.random
        count = self._queue_frames
        step = self.busy_step(self.frames(count, train=random.random() < 0.5), change=False, paused=False)
        hold = self.duration(count - 1)
        after = random.random(self.duration(count) + 1) < random.choice([0, 0.9])
        pauses = {core.results: np.concatenate([ALWAYS.repeat(hold), after, ~ALWAYS.repeat(hold)])}
        yield replace(step, commands=step.commands if random.random() < 0.3 else None, pauses=step.pauses | pauses)
        if log := self.last_log:
            sent, results = log.events[core.requests].cycles, log.events[core.results]
            full = sent[-1] > results.cycles[0]
            self.coverage.count({"full_queues": full})
            self._queue_frames = count if full else min(2 * count, MOST_FRAMES_QUEUED)

    def _long_pauses(self) -> Iterator[Step]:
        """Each source stops inside a packet: after its first beat, before its last, or anywhere."""
        core, random, hits = self.core, self.random, self.coverage.hits
        batch = self.frames(2, well_formed=True)
        for source, columns in core.beats(batch).items():
            ends = np.flatnonzero(columns["tlast"]) + 1 if "tlast" in columns else [1]
            sent = (1, ends[0] - 1, int(random.integers(ends[0])))[hits["long_pauses"] % 3] or 1
            length = LONGEST_PAUSE if hits["long_pauses"] == 2 and not self.slow else LONG
            yield Step(batch, pauses={source: self.pause(sent, length)})
            self.coverage.count({"long_pauses": 1})
        yield from self._long_stall(LONG, also_inside=not self.slow)

    def _long_stall(self, length: int, *, also_inside: bool = False) -> Iterator[Step]:
        """Once, the sinks take nothing. `also_inside` adds as long a rest, and a stall after a result's first beat."""
        if self.coverage.hits["long_stalls"]:
            return
        step = self.busy_step(self.frames(3, train=False, well_formed=True), change=False, paused=False)
        sinks = [stream.name for stream in self.core.streams if not stream.is_input]
        held = dict.fromkeys(sinks, self.pause(0, self.latency + length))
        yield replace(step, pauses=held, settle=length if also_inside else SETTLE_CYCLES)
        if also_inside:
            yield (alone := Step(self.frames(1, train=False, well_formed=True)))
            start = self.last_log.events[self.core.results].cycles[0] - self.last_log.start if self.last_log else 0
            yield replace(alone, pauses={self.core.results: self.pause(start + 1, length)})
        self.coverage.count({"long_stalls": 1})

    def _long_run(self) -> Iterator[Step]:
        """Thousands of frames with no reset. As many are whole as there is time for."""
        clocks, done = self.clocks + (5000 * self.depth if self.slow else LONG_RUN_CLOCKS), 0
        while done < LONG // (1 + self.slow):
            count = min(FRAMES_A_STEP, (clocks - self.clocks) // self.pace)
            if not (batch := self.ordinary_frames(count) if count > 0 else self.shortest_frames(FRAMES_A_STEP)):
                break
            yield Step(batch)
            done += len(batch)
            self.coverage.count({"frames_without_reset": len(batch), "whole_frames_without_reset": max(count, 0)})
        yield Step(self.frames(2, well_formed=True))
        self.coverage.count({"long_runs": 1})

    def _loaded(self) -> Iterator[Step]:
        addresses = self.some_addresses(100 * self.depth if self.depth > 1 else 24)
        yield Step(commands=self.load(addresses))
        yield Step(self.telling_frames(2 + self.depth // 2))
        yield Step(self.frames(2 + self.depth // 4))
        plays = self.coverage.hits["loaded_states"]
        yield self.reads(addresses if plays < 4 else addresses[:32])
        self.coverage.count({"loaded_states": 1})

    def _refusals(self) -> Iterator[Step]:
        """A refused command must change nothing, and an unmapped address is most easily taken for one a bit away."""
        control, random = self.control, self.random
        unmapped = random.permutation(np.array(control.unmapped, dtype=np.int64))[: 16 * self.depth]
        near = np.intersect1d(unmapped[:, None] ^ 1 << np.arange(control.address_bits), control.addresses)
        mapped = np.append(random.permutation(near)[: 8 * self.depth], self.some_addresses(2))
        commands = Commands.of(Operation.RESERVED, mapped[-4:], self.values(mapped[-4:]))
        for operation in (Operation.WRITE, Operation.READ) if len(unmapped) else ():
            commands += Commands.of(operation, unmapped, self.values(random.choice(mapped, len(unmapped))))
        yield Step(commands=commands + Commands.of(Operation.READ, mapped), pauses=self.pauses())

    def _clear(self) -> Iterator[Step]:
        addresses = self.some_addresses(12 * self.depth if self.coverage.hits["clears"] < 3 else 12)
        values = self.values(addresses)
        # A clear ignores its address, even an unmapped one or that of a value which it keeps, such as a word stage's
        # margins. It ignores its value too, so every bit of that is set.
        control, self._clears = self.control, self._clears + 1
        aims = self.random.permutation(control.unmapped)[:1] if self._clears % 2 and control.unmapped else addresses[:1]
        if self._clears == 1 and not self.rebuilds:
            aims = np.append(control.addresses[-2:], aims)
        clear = Commands.of(Operation.CLEAR, aims, -1)
        yield Step(commands=Commands.of(Operation.WRITE, addresses, values | 1))
        yield Step(self.frames(2, train=False), clear + Commands.of(Operation.READ, addresses))
        yield Step(self.frames(1, train=False, well_formed=True))
