"""The activity of a workload's frames in the gates, whose results must be the golden model's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.hdl.synth.energy import Activity
from htmtwin.hdl.synth.standard_cells import Netlist
from htmtwin.kinds import kind_of
from htmtwin.progress import announce
from htmtwin.sim.bench.protocol import Columns
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.gates.bench import GateBench
from htmtwin.sim.stimulus.steps import FrameBatch

MOST_FRAMES, MOST_CLOCKS = 200, 100_000  # of training, and again of matching


@dataclass(frozen=True)
class Played:
    """Some frames, back to back."""

    frames: int
    activity: Activity

    @property
    def clocks_per_frame(self) -> float:
        return self.activity.clocks / self.frames


@dataclass(frozen=True)
class Activities:
    training: Played | None
    matching: Played | None
    idle: Activity


def simulate_gates(
    netlist: Netlist, design: PipelineDesign, workload: Workload, state: Mapping[str, Ints] | None = None, seed: int = 0
) -> Activities:
    """Play the last training frames and the first test frames, after loading what was learned before them."""
    core = cast(FrameCore, kind_of(design).sim_core(design, None, None))
    train, test, golden = workload.train, workload.test, core.golden()
    learner = build_pipeline(design, core.preload(workload, seed) if state is None else state)
    first = max(0, len(train) - MOST_FRAMES) if core.interface.learns else len(train)
    for start, images, labels in train.batches(MOST_FRAMES) if core.interface.learns else ():
        if start < first:
            learner.train(images[: first - start], labels[: first - start])
    if first == len(train) and not len(test):
        raise InputError("this design does not learn in hardware, so its activity needs test frames")
    announce("Running frames through the gates")
    bench = GateBench(netlist, core)
    bench.load(golden.state, learner.state)
    for name, values in learner.state.items():
        golden.state[name][...] = values
    training = (
        FrameBatch.training(train.images(slice(first, None)), train.labels[first:]) if first < len(train) else None
    )
    matching = FrameBatch.matching(test.images(slice(MOST_FRAMES))) if len(test) else None

    def expected(batch: FrameBatch) -> Columns:
        return core.result_columns(core.expect(golden, batch))

    trained, matched = (play_checked(bench, batch, expected) if batch else None for batch in (training, matching))
    return Activities(trained, matched, bench.idle())


def play_checked(bench: GateBench, batch: FrameBatch, expected: Callable[[FrameBatch], Columns]) -> Played:
    """The first frame is played alone beforehand, which shows how many there is time for."""

    def checked(frames: FrameBatch) -> Activity:
        activity, results = bench.play(frames)
        if not all(np.array_equal(results[name], beats) for name, beats in expected(frames).items()):
            raise InputError(
                "the mapped gates give other results than the golden model, so their activity means nothing; "
                "`htmtwin sim` shows whether the Verilog does too"
            )
        return activity

    batch = batch.part(0, max(2, MOST_CLOCKS // checked(batch.part(0, 1)).clocks))
    return Played(len(batch), checked(batch))
