"""What a design costs on an FPGA, and how fast it reads and learns there."""

import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from htmtwin import tools
from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.hdl.synth.flow import Synthesis, refuse_early, synthesize, synthesize_verilog, too_large
from htmtwin.hdl.synth.targets import Target
from htmtwin.progress import announce
from htmtwin.sim.build import SimulatorName
from htmtwin.sim.check import Options
from htmtwin.sim.cores.words import WordBatch, WordCore
from htmtwin.sim.netlist import check_netlist, netlist_options
from htmtwin.sim.result import CheckResult
from htmtwin.sim.run import check_verilog, simulate


@dataclass(frozen=True)
class Cycles:
    """Clock cycles, counted at the ports with frames sent back to back and no stalls.

    `latency` runs from the first test frame's first beat to the last beat of its result.
    """

    simulation: CheckResult
    per_test_frame: float | None
    per_training_frame: float | None

    @property
    def latency(self) -> int | None:
        return self.simulation.latency_cycles

    def at(self, clock_mhz: float | None) -> dict[str, Any]:
        """The counts, and the speeds that they give at a clock. Hardware that failed its check has no speed."""
        mhz = clock_mhz if self.simulation.passed else None

        def per_second(cycles: float | None) -> float | None:
            return mhz * 1e6 / cycles if mhz and cycles else None

        return {
            "cycles_per_frame": self.per_test_frame,
            "cycles_per_training_frame": self.per_training_frame,
            "latency_cycles": self.latency,
            "frames_per_second": per_second(self.per_test_frame),
            "training_frames_per_second": per_second(self.per_training_frame),
            "latency_us": self.latency / mhz if mhz and self.latency else None,
        }


def count_cycles(
    design: PipelineDesign,
    workload: Workload,
    state: Mapping[str, Ints] | None = None,
    simulator: SimulatorName = "fast",
) -> Cycles:
    """Run a workload through the exported Verilog, checked against golden, and count its cycles."""
    options = Options(corner_rounds=0, jobs=1, show_progress=True)
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:
        found = simulate(design, workload, Path(scratch), simulator=simulator, state=state, options=options)
    tested, trained = len(workload.test) * found.passed, len(workload.train) * found.passed
    return Cycles(
        found, found.test_cycles / tested if tested else None, found.train_cycles / trained if trained else None
    )


@dataclass(frozen=True)
class Job:
    """How to synthesize and check. Without a `simulator` it is the fast one, if that is installed."""

    target: Target
    route: bool = True
    clock_mhz: float | None = None
    seed: int = 0
    simulator: SimulatorName | None = None
    check_netlist: bool = False
    corner_rounds: int | None = None

    def checked(self) -> "Job":
        """The job as it will be done. What cannot be is named now, rather than after a long synthesis."""
        target = self.target
        if self.check_netlist and not target.family.sites:
            raise InputError(f"there are no models of {target.name}'s cells, so its netlist cannot be checked")
        if self.route and not target.family.sites:
            announce(f"Nothing here can place and route for {target.name}, so there will be counts but no Fmax")
        job = replace(self, route=self.route and bool(target.family.sites))
        refuse_early(target, job.route)
        tools.require(tools.VERILATOR if job.simulator_name == "fast" else tools.ICARUS)
        return job

    @property
    def simulator_name(self) -> SimulatorName:
        return self.simulator or ("fast" if tools.find(tools.VERILATOR) else "icarus")

    @property
    def settings(self) -> dict[str, Any]:
        return {"route": self.route, "clock_mhz": self.clock_mhz, "seed": self.seed}


@dataclass(frozen=True)
class Measured:
    """A core on an FPGA: its counts, the speeds that its cycles give, and its checks by name."""

    job: Job
    synthesis: Synthesis
    speeds: dict[str, Any]
    checks: dict[str, CheckResult]

    @property
    def passed(self) -> bool:
        too_slow = (self.synthesis.fmax_mhz or math.inf) < (self.job.clock_mhz or 0)
        return all(check.passed for check in self.checks.values()) and not too_slow

    def as_dict(self) -> dict[str, Any]:
        checks = {name.lower(): check.as_dict() for name, check in self.checks.items()}
        return {"passed": self.passed, **self.synthesis.as_dict(), **self.speeds, "checks": checks}


def measure_design(
    design: PipelineDesign, workload: Workload, state: Mapping[str, Ints] | None, job: Job, out: Path, **wrappers: Any
) -> Measured:
    """`wrappers` are `synthesize`'s. A design that is too large raises `DoesNotFit`, routed or not."""
    found = _fitting(synthesize(design, job.target.name, out, state, **wrappers, **job.settings))
    cycles = count_cycles(design, workload, state, job.simulator_name)
    checks = {"Verilog": cycles.simulation}
    if job.check_netlist:
        settings = job.simulator_name, job.seed, job.corner_rounds
        checks["Netlist"] = check_netlist(design, found, workload, out, state, *settings)
    return Measured(job, found, cycles.at(found.fmax_mhz), checks)


def measure_words(core: WordCore, workload: WordBatch, job: Job, out: Path) -> Measured:
    """`measure_design` for a word stage, alone or behind its recognizer."""
    ports, simulator = [port for stream in core.streams for port in stream.ports], job.simulator_name
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:
        sources = {core.top: core.export(Path(scratch)).read_text()}
        found = _fitting(synthesize_verilog(sources, ports, job.target, out, **job.settings))
        options = Options(corner_rounds=0, jobs=1, show_progress=True)
        checks = {"Verilog": check_verilog(core, workload, Path(scratch), simulator=simulator, options=options)}
    cycles = checks["Verilog"].test_cycles / len(workload) if checks["Verilog"].passed else None
    timed = Cycles(checks["Verilog"], cycles, None).at(found.fmax_mhz)
    latency = {key: timed[key] for key in ("latency_cycles", "latency_us")}
    if job.check_netlist:
        options = netlist_options(core.max_stall_cycles, job.seed, job.corner_rounds)
        checks["Netlist"] = check_verilog(
            core, workload, out, simulator=simulator, verilog=found.netlist, options=options
        )
    return Measured(
        job, found, {"cycles_per_word": cycles, "words_per_second": timed["frames_per_second"], **latency}, checks
    )


def _fitting(found: Synthesis) -> Synthesis:
    if found.exhausted:
        error = too_large(found.target, found.usage)
        error.counts = found
        raise error
    return found
