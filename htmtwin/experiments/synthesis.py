"""What a design costs on an FPGA, and how fast it reads and learns there."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.hdl.synth.flow import Synthesis, synthesize_verilog
from htmtwin.hdl.synth.targets import Target
from htmtwin.sim.build import SimulatorName
from htmtwin.sim.check import Options
from htmtwin.sim.cores.words import WordBatch, WordCore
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


def synthesize_words(core: WordCore, part: Target, out: Path, **settings: Any) -> Synthesis:
    """Synthesize a word stage, alone or behind its recognizer. `settings` are `synthesize_verilog`'s."""
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:
        text = core.export(Path(scratch)).read_text()
    ports = [port for stream in core.streams for port in stream.ports]
    return synthesize_verilog({core.top: text}, ports, part, out, **settings)


def word_speeds(
    core: WordCore, workload: WordBatch, simulator: SimulatorName, clock_mhz: float | None
) -> tuple[CheckResult, dict[str, Any]]:
    """Run words back to back through the exported Verilog, checked against golden, and give their speed at a clock."""
    options = Options(corner_rounds=0, jobs=1, show_progress=True)
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:
        found = check_verilog(core, workload, Path(scratch), simulator=simulator, options=options)
    cycles = found.test_cycles / len(workload) if found.passed else None
    speeds = Cycles(found, cycles, None).at(clock_mhz)
    latency = {key: speeds[key] for key in ("latency_cycles", "latency_us")}
    return found, {"cycles_per_word": cycles, "words_per_second": speeds["frames_per_second"], **latency}
