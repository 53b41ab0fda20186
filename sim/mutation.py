"""Planting faults in a design's netlist, and counting those that the bench catches."""

import contextlib
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from htmtwin import tools
from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.files import atomic_path
from htmtwin.hdl.export import TOP, export_verilog
from htmtwin.hdl.mutants import Mutant, Netlist, Verdict
from htmtwin.hdl.top import build_interface
from htmtwin.progress import announce, progress_bar
from htmtwin.sim.check import Check, Options, SimResult
from htmtwin.sim.protocol import Burst
from htmtwin.sim.simulator import Session, Simulator, channels_of
from htmtwin.sim.verilator import build_fast

GOAL = 0.95
MAX_MUTANTS = 10_000


@dataclass
class Trial:
    """What became of one fault. A simulation that `broke`, as by a crash, is no catch.

    A survivor is `equivalent` if it provably never shows on the ports, and `observable` if it can, at `shows_at`.
    """

    mutant: Mutant
    caught_in: str | None = None
    evidence: str | None = None
    broke: bool = False
    verdict: Verdict | None = None
    shows_at: int | None = None


@dataclass(frozen=True)
class MutationResult:
    """`control` is the same run on the same model with no fault turned on. If it fails, nothing else is tried."""

    possible_faults: int
    control: SimResult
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
    def score(self) -> float:
        """The share caught of the faults that are not proved equivalent, which no bench could catch."""
        return self.caught_in.total() / max(len(self.trials) - self.equivalent, 1)

    @property
    def passed(self) -> bool:
        return self.control.passed and self.score >= GOAL and not any(trial.broke for trial in self.trials)


class _Broke(Exception):
    """The simulator stopped, which says nothing of the bench."""


class _Watched(Simulator):
    @contextlib.contextmanager
    def start(self) -> Iterator[Session]:
        with super().start() as session:
            yield session
            if (fault := session.play(Burst()).fault) and fault.kind == "stopped":
                raise _Broke(fault.detail)


def mutate(
    design: PipelineDesign,
    workload: Workload,
    out: Path,
    *,
    count: int = 200,
    state: Mapping[str, Ints] | None = None,
    options: Options = Options(),  # noqa: B008 (it is frozen)
    proof_seconds: float = 60,
) -> MutationResult:
    """Run the bench of `simulate` on `count` faults, drawn by `options.seed`, and leave them in mutants.v.

    The model checker gets `proof_seconds` on each survivor.
    """
    if not 1 <= count <= MAX_MUTANTS:
        raise InputError(f"the number of faults must be 1 to {MAX_MUTANTS:,}, got {count:,}")
    for tool in (tools.VERILATOR, tools.ABC) if proof_seconds else (tools.VERILATOR,):
        tools.require(tool)
    interface, quiet = build_interface(design), options.but(jobs=1, show_progress=False)
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
        scratch = Path(name)
        export_verilog(design, scratch, state)
        announce("Making the gate netlist and planting the faults")
        netlist = Netlist(interface, scratch)
        mutants = netlist.sample(count, options.seed)
        planted = netlist.plant(mutants)
        with atomic_path(out / planted.name) as partial:
            shutil.copyfile(planted, partial)
        model = build_fast([planted], TOP, channels_of(interface), scratch)
        result = MutationResult(netlist.fault_count, Check(interface, model, quiet, state).run(workload), [])
        if not result.control.passed:
            return result

        with progress_bar("Faults", count, "fault", show=options.show_progress) as bar:
            for mutant in mutants:
                faulty = _Watched(**vars(replace(model, command=[*model.command, f"+mutant={mutant.number}"])))
                result.trials.append(_try(mutant, Check(interface, faulty, quiet, state), workload))
                bar.update()
        open_cases = [trial for trial in result.survivors if proof_seconds and not trial.broke]
        with progress_bar("Survivors", len(open_cases), "proof", show=options.show_progress) as bar:
            for trial in open_cases:
                trial.verdict, trial.shows_at = netlist.compare(trial.mutant, proof_seconds)
                bar.update()
    return result


def _try(mutant: Mutant, check: Check, workload: Workload) -> Trial:
    try:
        found = check.run(workload)
    except (_Broke, InputError) as error:
        return Trial(mutant, evidence=str(error), broke=True)
    return Trial(mutant, found.failed_in, str(found.comparison.first)) if found.failed_in else Trial(mutant)
