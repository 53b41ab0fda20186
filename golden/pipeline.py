"""What the bench and the experiments need from the golden model of any design with hardware."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol, cast

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.golden.checks import check_frames, check_labels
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


class _Guarded:
    """Another package's pipeline. It may leave out `winner` and `saturations`. What breaks its design is named."""

    def __init__(self, design: PipelineDesign, pipeline: Pipeline) -> None:
        self._design, self._pipeline = design, pipeline

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_pipeline"), name)

    def train(self, images: Ints, labels: Ints) -> dict[str, Ints]:
        check_frames(self._design, images)
        check_labels(self._design, labels, len(images))
        results: dict[str, Ints] = {"saturations": np.zeros((len(images), 1), np.int64)}
        if hardware_of(self._design).host_trainer:
            return results
        results |= self._pipeline.train(images, labels)
        for name, (_, lowest, highest) in self._design.state_layout.items():
            # The control port can write any value that fits the bits, so only those bound it.
            limit = 1 << max(highest, ~lowest).bit_length()
            if self.state[name].min() < (-limit if lowest < 0 else 0) or self.state[name].max() >= limit:
                self._refuse("train", f"took '{name}' outside its state_layout, {lowest} to {highest}")
        return self._checked("train", results, len(images))

    def match(self, images: Ints) -> dict[str, Ints]:
        check_frames(self._design, images)
        results = self._pipeline.match(images)
        if "winner" not in results and np.ndim(results.get("score", 0)) == 2:
            results["winner"] = (np.argmin if self._design.lowest_score_wins else np.argmax)(results["score"], axis=1)
        return self._checked("match", results, len(images))

    def _checked(self, method: str, results: dict[str, Ints], frames: int) -> dict[str, Ints]:
        lengths = self._design.stage_lengths | {"saturations": 1}
        for stage in (*self._design.frame_stages(method == "train"), *["saturations"] * (method == "train")):
            values = np.asarray(results.get(stage))
            if values.dtype.kind not in "biu" or values.size != frames * lengths[stage]:
                got = f"{values.dtype} shaped {values.shape}" if stage in results else "none"
                self._refuse(method, f"must give '{stage}' as integers shaped ({frames}, {lengths[stage]}), got {got}")
            results[stage] = values.reshape(frames, lengths[stage]).astype(np.int64)
        return results

    def _refuse(self, method: str, problem: str) -> None:
        raise InputError(f"{self._design.package}: {type(self._pipeline).__name__}.{method} {problem}")


def build_pipeline(design: PipelineDesign, state: Mapping[str, Ints] | None = None) -> Pipeline:
    """The golden model of a design, cleared or holding a copy of `state`."""
    pipeline = hardware_of(design).golden(design)
    if design.kind is not None:
        pipeline = cast(Pipeline, _Guarded(design, pipeline))
    if state is not None:
        for name, values in pipeline.state.items():
            values[...] = state[name]
    return pipeline


def stage_records(stages: tuple[str, ...], results: Mapping[str, Ints], first_frame: int) -> Iterator[Record]:
    """A batch of results as trace records."""
    for row in range(len(results[stages[0]]) if stages else 0):
        for stage in stages:
            yield Record(first_frame + row, stage, results[stage][row])
