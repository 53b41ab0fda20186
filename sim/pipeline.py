"""A design's Verilog, used as its golden pipeline is."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign
from htmtwin.errors import Disagreement
from htmtwin.hdl.interface import Operation
from htmtwin.kinds import kind_of
from htmtwin.progress import announce
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.build import SimulatorName, prepare
from htmtwin.sim.check import Player
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.scoreboard import Scoreboard, Verdict
from htmtwin.sim.stimulus.steps import FIRST_RESET_CYCLES, Batch, Commands, FrameBatch, Step


class SimulatedPipeline:
    """Every record comes from the simulated ports, once the scoreboard has found that it agrees with the golden model.

    `cycles` counts the clocks that frames have taken, and `values_compared` what was checked.
    """

    def __init__(self, core: AnyCore, player: Player) -> None:
        self._core, self._player, self._scoreboard = core, player, Scoreboard(core)
        self.cycles = self.values_compared = 0
        self._play(Step(reset_cycles=FIRST_RESET_CYCLES))

    @property
    def state(self) -> dict[str, Ints]:
        """A copy, read through the control port."""
        control = self._core.control
        assert control is not None
        return control.state_of(self._play(Step(commands=Commands.of(Operation.READ, control.addresses))).replies[:, 0])

    def clear(self) -> None:
        self._play(Step(commands=Commands.of(Operation.CLEAR)))

    def train(self, images: Ints, labels: Ints | None = None) -> dict[str, Ints]:
        return self.run(FrameBatch.training(images, np.zeros(len(images), np.int64) if labels is None else labels))

    def match(self, images: Ints) -> dict[str, Ints]:
        return self.run(FrameBatch.matching(images))

    def run(self, batch: Batch) -> dict[str, Ints]:
        """The records of any frames or words that the core takes."""
        verdict = self._play(Step(batch))
        requests, results = (verdict.log.events[name].cycles for name in (self._core.requests, self._core.results))
        self.cycles += int(results[-1] - requests[0] + 1)
        return {stage: np.asarray(rows.values) for stage, rows in verdict.observed.items()}

    def _play(self, step: Step) -> Verdict:
        verdict = self._scoreboard.judge(step, self._player.play(self._core.burst(step)))
        if verdict.comparison.mismatches:
            raise Disagreement(f"FAIL: the Verilog differs from the golden model: {verdict.comparison.first}")
        self.values_compared += sum(verdict.comparison.stage_values.values())
        return verdict


def simulated_pipeline(
    design: PipelineDesign, simulator: SimulatorName, state: Mapping[str, Ints] | None = None
) -> AbstractContextManager[SimulatedPipeline]:
    """Export and build a design that starts from `state`, and run it until the block ends."""
    return simulated_core(kind_of(design).sim_core(design, state), simulator)


@contextmanager
def simulated_core(core: AnyCore, simulator: SimulatorName) -> Iterator[SimulatedPipeline]:
    announce("Building the simulation")
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:
        sources = Sources.of(core.export(Path(scratch, "rtl")))
        target = prepare(core, None, sources, [simulator], Path(scratch), own=True)
        with target.build(core.channels).start() as session:
            yield SimulatedPipeline(core, session)
