"""Coverage derived from a design, and the cases that reach it.

The goals come from the netlist of htmtwin's own core, so a new design gets them with no scenario of its own. A search
on that core finds the cases. They are then ordinary steps, which the check plays to any hardware and judges as usual.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from htmtwin.arrays import Ints
from htmtwin.errors import InputError
from htmtwin.files import cache_folder
from htmtwin.hdl.interface import Operation
from htmtwin.hdl.probes import find_probes
from htmtwin.hdl.probes.netlist import Netlist
from htmtwin.hdl.probes.verilog import probed_verilog
from htmtwin.progress import progress_bar
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.derived.addresses import edge_addresses, near_misses
from htmtwin.sim.derived.goals import Goals
from htmtwin.sim.derived.reference import running_reference
from htmtwin.sim.derived.search import Search
from htmtwin.sim.derived.trials import NAME, ReferenceFailed, Trials
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.result import Bin
from htmtwin.sim.scoreboard import Scoreboard
from htmtwin.sim.stimulus.kinds import traffic_for
from htmtwin.sim.stimulus.steps import FIRST_RESET_CYCLES, Commands, Step
from htmtwin.sim.stimulus.traffic import Traffic

CACHE_BYTES = 1 << 29
_STIMULUS_SOURCES = sorted(
    path for folder in ("derived", "stimulus") for path in (Path(__file__).parents[1] / folder).glob("*.*")
)


@dataclass(frozen=True)
class DerivedCases:
    """Steps from a blank state, the `bins` that they fill, and the goals that they miss, in words.

    The search is `cut_short` if the reference core fails. Other hardware may pass those steps, and so gets too few.
    """

    steps: list[Step]
    bins: list[Bin]
    unreached: list[str]
    without_effect: list[str]
    cut_short: bool

    def after(self, core: AnyCore, oracle: Oracle) -> Iterator[Step]:
        """The steps, once the hardware that `oracle` follows has been brought to the state that they start from."""
        if core.reset_clears:
            yield Step(reset_cycles=FIRST_RESET_CYCLES, name=NAME)
        elif core.control:
            yield Step(commands=Commands.of(Operation.CLEAR), name=NAME)
            zeros = {name: np.zeros_like(values) for name, values in oracle.snapshot().items()}
            if kept := core.control.writes(oracle.snapshot(), zeros):
                yield Step(commands=kept, name=NAME)
        yield from self.steps


def derive_cases(core: AnyCore, oracle: Oracle, *, show_progress: bool = False) -> DerivedCases:
    """A core's cases, from the cache or from a new search. `oracle` follows the hardware that is being checked."""
    if (found := core.reference()) is None:
        raise InputError("its parts have them when they are checked alone")
    whole, netlist = found[0], Netlist(found[1])
    probes = find_probes(netlist)
    verilog, follower = probed_verilog(netlist, probes), Oracle(whole)
    start = [Step(reset_cycles=FIRST_RESET_CYCLES)]
    if not core.reset_clears and not core.control and whole.control:  # nothing can take its state away
        start.append(Step(commands=whole.control.writes(follower.snapshot(), oracle.snapshot())))

    def search() -> DerivedCases:
        goals, scoreboard = Goals(probes), Scoreboard(core)
        scoreboard.oracle.restore((oracle if start[1:] else follower).snapshot())
        traffic = traffic_for(core, scoreboard.oracle, None, 0)
        with (
            running_reference(verilog, len(probes), whole.channels) as reference,
            progress_bar("Searching for cases (cached)", 100, "%", show=show_progress) as bar,
        ):
            reference.start([whole.burst(step) for step in start])
            trials = Trials(
                core, scoreboard, reference, goals, len(netlist.cells), lambda done: bar.update(done - bar.n)
            )
            try:
                bins, cut_short = _find(traffic, trials, goals), False
            except ReferenceFailed:
                bins, cut_short = [], True
        return DerivedCases(trials.steps, bins + _bins(goals), goals.unreached(), goals.without_effect(), cut_short)

    sources = [hashlib.sha256(path.read_bytes()).hexdigest() for path in _STIMULUS_SOURCES]
    addresses = core.control and (core.control.addresses, core.control.unmapped, core.control.padding)
    key = joblib.hash((verilog, core.channels, core.checked, addresses, start, sources))
    cache = joblib.Memory(cache_folder() / "cases", verbose=0, compress=1)
    cached = cache.cache(_found, ignore=["search"])
    cases: DerivedCases = cached(key, search)
    if cases.cut_short:  # the fault may be the golden model's, and mending that changes no key
        cached.call_and_shelve(key, search).clear()
    cache.reduce_size(bytes_limit=CACHE_BYTES)
    return cases


def _found(key: str, search: Callable[[], DerivedCases]) -> DerivedCases:
    # joblib drops all that a function has cached when its code changes, so two installs must share this code.
    return search()


def _try_addresses(traffic: Traffic, trials: Trials, mapped: Ints, outside: Ints) -> int:
    """Write to these and read them, and give their number."""
    addresses = np.append(mapped, np.setdiff1d(outside, traffic.control.padding))
    writes = Commands.of(Operation.WRITE, addresses, traffic.values(np.resize(mapped, len(addresses))) | 1)
    trials.play([Step(commands=writes + Commands.of(Operation.READ, addresses), name="the ends of each address range")])
    return len(addresses)


def _find(traffic: Traffic, trials: Trials, goals: Goals) -> list[Bin]:
    """Run the search. The addresses at the very ends go first, so that a short case shows the likeliest fault."""
    if (control := traffic.core.control) is None:
        Search(traffic, trials, goals).run()
        return []
    corners, beside = edge_addresses(control)
    count = _try_addresses(traffic, trials, corners, beside)
    Search(traffic, trials, goals).run()
    count += _try_addresses(traffic, trials, corners[:1], np.setdiff1d(near_misses(control), beside)) - 1
    return [Bin("address_edges", count, 0, "addresses at the end of a range, or unmapped and near one")]


def _bins(goals: Goals) -> list[Bin]:
    """These only count what the search reached. The rest is listed by name, since no stimulus may be able to."""
    reached = Counter(
        (goal.aim.bin_name, goal.aim.meaning)
        for goal, level in zip(goals.all, goals.reached, strict=True)
        if level == goal.target
    )
    shown = Bin("faults_shown", int(np.count_nonzero(goals.shown)), 0, "goals whose fault was seen to reach the ports")
    return [*(Bin(name, count, 0, meaning) for (name, meaning), count in reached.items()), shown]
