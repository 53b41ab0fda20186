"""Planting faults in a core, and counting those that the check catches.

The check with no fault on is recorded, with the first clock at which each fault would have changed a signal. Those that
act are turned on together, and the group is halved wherever the ports differ. Each fault that is blamed then runs
alone, from a checkpoint before it acts, and the scoreboard judges the first step in which it differs.
"""

import functools
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from htmtwin import tools
from htmtwin.arrays import Bytes, Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.files import write_text
from htmtwin.hdl.cores.words.export import WORDS_TOP
from htmtwin.hdl.mutants.cells import Circuit
from htmtwin.hdl.mutants.faults import Faults, Mutant
from htmtwin.hdl.mutants.netlist import Netlist
from htmtwin.hdl.mutants.planting import plant
from htmtwin.hdl.mutants.ports import Ports
from htmtwin.hdl.mutants.proofs import Finding, Prover, Verdict
from htmtwin.kinds import kind_of
from htmtwin.progress import announce, progress_bar
from htmtwin.sim.check import Options
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.mutation.baseline import Baseline
from htmtwin.sim.mutation.rewinding import SimulationBroke, build_model, recording
from htmtwin.sim.mutation.screen import screen
from htmtwin.sim.result import CheckResult
from htmtwin.workers import map_jobs

GOAL = 0.99
MAX_MUTANTS = 10_000
# A mutant has hung after this many times the longest wait that the unmutated design can cause.
HANG_FACTOR = 10
# Most mutants fail in the workload's first step, so that is kept short.
FRAMES_A_STEP = 8
PROOF_SECONDS = 60
# On a design of more cells the model checker decides next to nothing, so by default it is not asked.
MOST_CELLS_TO_PROVE = 3000


@dataclass
class Trial:
    """What became of one fault. A simulation that `broke`, as by a crash, is no catch.

    `acts_at` is the first clock of the check at which it changes a signal, if it ever does. A survivor is `equivalent`
    if it provably never shows on the ports, and `observable` if it can, at `shows_at`. It is `tolerated` if it did show
    during the check, in a way that the ports' rules allow, such as a later result. It `escaped` if the check with the
    next seed catches it, with this `evidence`.
    """

    mutant: Mutant
    caught_in: str | None = None
    evidence: str | None = None
    broke: bool = False
    verdict: Verdict | None = None
    shows_at: int | None = None
    tolerated: bool = False
    acts_at: int | None = None
    escaped: bool = False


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
    def escaped(self) -> int:
        return sum(trial.escaped for trial in self.trials)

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
    proof_seconds: float | None = None,
) -> MutationResult:
    """Run the check of `simulate` on `count` faults, drawn by `options.seed`, and leave them in mutants.v.

    The model checker gets `proof_seconds` of processor time on each survivor: by default 60, or none in a large design.
    """
    if not 1 <= count <= MAX_MUTANTS:
        raise InputError(f"the number of faults must be 1 to {MAX_MUTANTS:,}, got {count:,}")
    tools.require(tools.VERILATOR)
    timeout, batch = options.timeout or HANG_FACTOR * core.max_stall_cycles, options.batch or FRAMES_A_STEP
    quiet = options.but(jobs=1, show_progress=False, timeout=timeout, batch=batch)
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
        scratch = Path(name)
        announce("Planting the faults")
        circuit = Circuit(core.export(scratch), core.top)
        if proof_seconds is None:
            proof_seconds = PROOF_SECONDS if len(circuit.cells) <= MOST_CELLS_TO_PROVE else 0
        if proof_seconds:
            tools.require(tools.ABC)
        faults = Faults(circuit)
        sample = faults.sample(count, options.seed)
        # An empty RAM of a core that was built from a model may be part of what that has learned.
        verilog = functools.partial(plant, circuit, dirty_rams=core.reset_clears or core.top == WORDS_TOP)
        model = build_model(write_text(out / "mutants.v", verilog(sample)).absolute(), core.top, core.channels)
        announce("Running the check with no fault on")
        with recording(model, count) as recorder:
            baseline = Baseline(core, model, recorder, workload, quiet)
            result = MutationResult(len(faults), baseline.result, [])
            if not result.control.passed:
                return result
            result.trials.extend(_try([fault.mutant for fault in sample], baseline, options))
        if proof_seconds and (open_cases := _unexplained(result)):
            kept = [sample[trial.mutant.number - 1] for trial in open_cases]
            netlist = Netlist(write_text(scratch / "survivors.v", verilog(kept, for_proof=True)), core.top)
            _prove(open_cases, netlist, core, baseline.inputs(scratch), proof_seconds, options)
    if options.corner_rounds != 0 and (open_cases := _unexplained(result)):
        announce("Trying the survivors with the next seed")
        with recording(model, count) as recorder:
            baseline = Baseline(core, model, recorder, workload, quiet.but(seed=options.seed + 1))
            if not baseline.result.passed:
                return MutationResult(len(faults), baseline.result, [])
            for trial, again in zip(open_cases, _try([t.mutant for t in open_cases], baseline, options), strict=True):
                trial.broke, trial.escaped, trial.evidence = again.broke, bool(again.caught_in), again.evidence
                trial.verdict = "observable" if trial.escaped else trial.verdict
    return result


def _unexplained(result: MutationResult) -> list[Trial]:
    return [
        trial for trial in result.survivors if not (trial.broke or trial.tolerated or trial.verdict == "equivalent")
    ]


def _try(mutants: Sequence[Mutant], baseline: Baseline, options: Options) -> list[Trial]:
    trials = {mutant.number: Trial(mutant, acts_at=baseline.acts_at.get(mutant.number)) for mutant in mutants}
    with progress_bar("Caught", len(mutants), "fault", show=options.show_progress) as bar:
        try:
            for number in baseline.suspects(trials):
                trial, (caught, other_timing) = trials[number], baseline.check(number)
                if caught:
                    trial.caught_in, trial.evidence = caught[0], str(caught[1])
                    bar.update()
                elif other_timing is not None:
                    trial.verdict, trial.shows_at, trial.tolerated = "observable", other_timing, True
        except (SimulationBroke, InputError) as error:
            for trial in (each for each in trials.values() if not each.caught_in):
                trial.broke, trial.evidence = True, str(error)
    return list(trials.values())


def _prove(
    trials: Sequence[Trial], netlist: Netlist, core: AnyCore, inputs: Bytes, seconds: float, options: Options
) -> None:
    ports = Ports(core.streams, core.traces)
    effects = screen(netlist, ports, [trial.mutant for trial in trials], inputs)
    # A TREADY may differ while no beat is offered, which no log shows.
    for trial in trials:
        if (shows_at := effects[trial.mutant].shows_at) is not None:
            trial.verdict, trial.shows_at, trial.tolerated = "observable", shows_at, True
    trials = [trial for trial in trials if not trial.tolerated]
    jobs = [(trial.mutant, effects[trial.mutant].changed) for trial in trials]
    examine, show = functools.partial(_examine, Prover(netlist, ports), seconds), options.show_progress
    found = map_jobs(examine, jobs, description="Survivors", unit="proof", workers=options.jobs, show=show)
    for trial, verdict in zip(trials, found, strict=True):
        trial.verdict, trial.shows_at = verdict


def _examine(prover: Prover, seconds: float, job: tuple[Mutant, frozenset[str]]) -> Finding:
    return prover.prove(*job, seconds)
