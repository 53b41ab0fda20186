"""What the bench and the experiments need from the golden model of any design with hardware."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign
from htmtwin.kinds import hardware_of
from htmtwin.trace import Record


class Pipeline(Protocol):
    """A bit-exact model. Results map a stage's name to an array with one row per frame.

    `state` holds all that has been learned; writing to its arrays is the same as loading the hardware.
    """

    state: dict[str, Ints]

    def clear(self) -> None:
        """Forget everything."""

    def train(self, images: Ints, labels: Ints) -> dict[str, Ints]:
        """Learn from frames in order. Besides the stages, `saturations` counts each frame's clamped counters."""

    def match(self, images: Ints) -> dict[str, Ints]:
        """Score frames, changing nothing."""


def build_pipeline(design: PipelineDesign, state: Mapping[str, Ints] | None = None) -> Pipeline:
    """The golden model of a design, cleared or holding a copy of `state`."""
    pipeline = hardware_of(design).golden(design)
    if state is not None:
        for name, values in pipeline.state.items():
            values[...] = state[name]
    return pipeline


def stage_records(stages: tuple[str, ...], results: Mapping[str, Ints], first_frame: int) -> Iterator[Record]:
    """A batch of results as trace records."""
    for row in range(len(results[stages[0]]) if stages else 0):
        for stage in stages:
            yield Record(first_frame + row, stage, results[stage][row])
