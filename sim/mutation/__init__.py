"""Planting faults in a core's netlist, and counting those that the check catches."""

import functools
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from htmtwin import tools
from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.files import write_text
from htmtwin.hdl.cores.words.export import WORDS_TOP
from htmtwin.hdl.mutants.faults import Faults, plant
from htmtwin.hdl.mutants.netlist import Mutant, Netlist
from htmtwin.hdl.mutants.ports import Ports
from htmtwin.hdl.mutants.proofs import Finding, Prover, Verdict
from htmtwin.kinds import kind_of
from htmtwin.progress import announce, progress_bar
from htmtwin.sim.bench.verilator import build_fast
from htmtwin.sim.check import Options
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.mutation.baseline import Baseline, SimulationBroke
from htmtwin.sim.mutation.screen import screen
from htmtwin.sim.result import CheckResult
from htmtwin.workers import map_jobs

GOAL = 0.99
MAX_MUTANTS = 10_000
# A mutant has hung after this many times the longest wait that the unmutated design can cause.
HANG_FACTOR = 10
# Most mutants fail in the workload's first step, so that is kept short.
FRAMES_A_STEP = 8


@dataclass
class Trial:
    """What became of one fault. A simulation that `broke`, as by a crash, is no catch.

    A survivor is `equivalent` if it provably never shows on the ports, and `observable` if it can, at `shows_at`.
    It is `tolerated` if it did show during the check, in a way that the ports' rules allow, such as a later result.
    """

    mutant: Mutant
    caught_in: str | None = None
    evidence: str | None = None
    broke: bool = False
    verdict: Verdict | None = None
    shows_at: int | None = None
    tolerated: bool = False


@dataclass(frozen=True)
class MutationResult:
    """`control` is the same run on the same model with no fault turned on. If it fails, nothing else is tried."""

    possible_faults: int
    control: CheckResult
    trials: list[Trial]

    @property
    def survivors(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.caught_in is None]

    @property
    def caught_in(self) -> Counter[str]:
        return Counter(trial.caught_in for trial in self.trials if trial.caught_in)

    @property
    def share_caught(self) -> float:
        """Of all the faults planted, equivalent ones included."""
        return self.caught_in.total() / max(len(self.trials), 1)

    @property
    def equivalent(self) -> int:
        return sum(trial.verdict == "equivalent" for trial in self.trials)

    @property
    def tolerated(self) -> int:
        return sum(trial.tolerated for trial in self.trials)

    @property
    def score(self) -> float:
        """The share caught of the faults that are not proved equivalent, which no bench could catch."""
        return self.caught_in.total() / max(len(self.trials) - self.equivalent, 1)

    @property
    def passed(self) -> bool:
        return self.control.passed and self.score >= GOAL and not any(trial.broke for trial in self.trials)


def mutate(
    design: PipelineDesign, workload: Workload, out: Path, *, state: Mapping[str, Ints] | None = None, **settings: Any
) -> MutationResult:
    """`mutate_core` for a design's `htm_top`, which starts from `state`."""
    return mutate_core(kind_of(design).sim_core(design, state), workload, out, **settings)


def mutate_core(
    core: AnyCore,
    workload: Any,
    out: Path,
    *,
    count: int = 200,
    options: Options = Options(),  # noqa: B008 (it is frozen)
    proof_seconds: float = 60,
) -> MutationResult:
    """Run the check of `simulate` on `count` faults, drawn by `options.seed`, and leave them in mutants.v.

    The model checker gets `proof_seconds` of processor time on each survivor.
    """
    if not 1 <= count <= MAX_MUTANTS:
        raise InputError(f"the number of faults must be 1 to {MAX_MUTANTS:,}, got {count:,}")
    for tool in (tools.VERILATOR, tools.ABC) if proof_seconds else (tools.VERILATOR,):
        tools.require(tool)
    show, ports = options.show_progress, Ports(core.streams, core.traces)
    timeout, batch = options.timeout or HANG_FACTOR * core.max_stall_cycles, options.batch or FRAMES_A_STEP
    quiet = options.but(jobs=1, show_progress=False, timeout=timeout, batch=batch)
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
        scratch = Path(name)
        announce("Making the gate netlist and planting the faults")
        # An empty RAM of a core that was built from a model may be part of what that has learned.
        netlist = Netlist(core.export(scratch), core.top, dirty_rams=core.reset_clears or core.top == WORDS_TOP)
        faults = Faults(netlist)
        mutants = faults.sample(count, options.seed)
        planted = write_text(out / "mutants.v", plant(netlist, mutants))
        baseline = Baseline(core, build_fast([planted], core.top, core.channels, scratch, optimise=1), workload, quiet)
        result = MutationResult(len(faults), baseline.result, [])
        if not result.control.passed:
            return result

        with progress_bar("Screening", count, "fault", show=show) as bar:
            effects = screen(netlist, ports, mutants, baseline.inputs(scratch), lambda done: bar.update(done - bar.n))
        with progress_bar("Faults", count, "fault", show=show) as bar:
            for mutant in mutants:
                shows_at = effects[mutant].shows_at
                result.trials.append(Trial(mutant) if shows_at is None else _try(mutant, baseline, shows_at))
                bar.update()
    if open_cases := [trial for trial in result.survivors if proof_seconds and not (trial.broke or trial.verdict)]:
        jobs = [(trial.mutant, effects[trial.mutant].changed) for trial in open_cases]
        examine = functools.partial(_examine, Prover(netlist, ports), proof_seconds)
        found = map_jobs(examine, jobs, description="Survivors", unit="proof", workers=options.jobs, show=show)
        for trial, verdict in zip(open_cases, found, strict=True):
            trial.verdict, trial.shows_at = verdict
    return result


def _examine(prover: Prover, seconds: float, job: tuple[Mutant, frozenset[str]]) -> Finding:
    return prover.prove(*job, seconds)


def _try(mutant: Mutant, baseline: Baseline, shows_at: int) -> Trial:
    try:
        if caught := baseline.check(mutant.number):
            return Trial(mutant, caught[0], str(caught[1]))
    except (SimulationBroke, InputError) as error:
        return Trial(mutant, evidence=str(error), broke=True)
    return Trial(mutant, verdict="observable", shows_at=shows_at, tolerated=True)
