"""A board and the golden model, taken through the same steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.board.driver import Board
from htmtwin.compare import locate
from htmtwin.data.frames import Frames, Workload
from htmtwin.design import PipelineDesign, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.kinds import hardware_of
from htmtwin.model_file import Model
from htmtwin.models import Reading, read_files
from htmtwin.progress import progress_bar
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.observed import StageRows, Stages
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.result import READ_BACK, WORKLOAD, CheckResult
from htmtwin.sim.scoreboard import compare_stages
from htmtwin.sim.stimulus.steps import FrameBatch


def epochs_of(design: PipelineDesign, epochs: int | None) -> int:
    """How often the training frames are shown: by default as often as `htmtwin train` shows them."""
    if design.epochs:
        return epochs or design.epochs
    if epochs not in (None, 1):
        raise InputError("Algorithm 1 sees each frame once, so it has no epochs")
    return 1


def training_batches(design: PipelineDesign, frames: Frames, epochs: int, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """Batches of (images, labels), ordered and distorted as `htmtwin train` does, so that the same bits are learned."""
    if stream := hardware_of(design).training_stream:
        frames = stream(require_kind(with_keys(design, {"training.epochs": epochs}), PipelineDesign), frames, seed)
    return ((images, labels) for _, images, labels in frames.batches())


class Twin:
    """Compares all that a board gives with the golden model, in `result`. What it returns is the board's own.

    The board is cleared with `clear`, or loaded with `state`; otherwise the golden model starts from what it holds.
    """

    def __init__(
        self, board: Board, state: Mapping[str, Ints] | None = None, *, clear: bool = False, show_progress: bool = False
    ) -> None:
        size = sum(array.addresses.size for array in board.interface.state)
        self.board, self._show = board, show_progress
        self.result = CheckResult(checked=[board.link.line.name], state_size=size)
        if state is not None:
            self._write(state)
        elif clear:
            board.clear()
        else:
            state = self._read()
        self._core = FrameCore(board.interface, state, ("score", "winner"))
        self._oracle = Oracle(self._core)

    def run(
        self,
        workload: Workload | None,
        images: Sequence[Path] = (),
        model: Model | None = None,
        *,
        epochs: int = 1,
        seed: int = 0,
        read_back: bool = False,
    ) -> list[Reading]:
        """Train and test on a workload, then read images with the class names and calibration of `model`.

        The state is read back if `read_back` asks for it, or if nothing else has been compared.
        """
        design = self.board.design
        if workload:
            if self.board.interface.learns:
                self.train(training_batches(design, workload.train, epochs, seed), epochs * len(workload.train))
            elif (state := FrameCore(self.board.interface).preload(workload, seed)) is not None:
                self._write(state)
                self._oracle.restore(state)
            self.result.accuracy = workload.accuracy(self.match(workload.test), design.classes)
        readings = self.read(model, images) if model and images else []
        if read_back or not self.result.values_compared:
            self.state()
        else:
            self.result.skipped.append(READ_BACK)
        return readings

    def read(self, model: Model, images: Sequence[Path]) -> list[Reading]:
        """The host finds the characters and any `?`, as `predict` does. Every other label is the board's answer."""
        readings = read_files(replace(model, arrays=dict(self._oracle.golden.state)), images)
        for at, reading in enumerate(readings):
            if reading.characters:
                winners = self.match(Frames.of(reading.frames, np.zeros(len(reading.characters), int)))
                readings[at] = reading.with_labels([model.class_names[winner] for winner in winners])
        return readings

    def train(self, batches: Iterable[tuple[Ints, Ints]], total: int) -> None:
        """Learn from `total` frames. What was learned is compared by a later `match` or `state`."""
        with progress_bar("Training", total, show=self._show) as bar:
            for images, labels in batches:
                self.board.train(images, labels, bar.update)
                self._oracle.run_frames(FrameBatch.training(images, labels))
                self.result.frames += len(images)
                self.result.trained += len(images)

    def match(self, frames: Frames) -> Ints:
        """Each frame's winner."""
        winners: list[Ints] = [np.zeros(0, dtype=np.int64)]
        with progress_bar("Reading", len(frames), show=self._show) as bar:
            for _, images, _ in frames.batches():
                scores, best = self.board.match(images, bar.update)
                numbers = np.arange(len(images))
                observed = {"score": StageRows(numbers, scores), "winner": StageRows(numbers, best[:, None])}
                self._compare(self._oracle.run_frames(FrameBatch.matching(images)), observed, WORKLOAD)
                self.result.frames += len(images)
                winners.append(best)
        return np.concatenate(winners)

    def state(self) -> dict[str, Ints]:
        """All that the board has learned."""
        state = self.result.state = self._read()
        expected, observed = (
            {name: StageRows(np.zeros(1, dtype=int), side[name].reshape(1, -1)) for name in state}
            for side in (self._oracle.golden.state, state)
        )
        self._compare(expected, observed, READ_BACK)
        self.result.state_read = self.result.state_size
        return state

    def _compare(self, expected: Stages, observed: Stages, part: str) -> None:
        lengths = {name: np.shape(expected[name].values)[1] for name in observed}
        found = compare_stages({name: expected[name] for name in observed}, observed, lengths, self.result.frames)
        if first := found.first:
            learned = replace(first, frame=None, reason="different learned value")
            found.first = learned if part == READ_BACK else locate(first, self._core.design)
            self.result.failed_in = self.result.failed_in or part
        self.result.comparison.absorb(found)

    def _write(self, state: Mapping[str, Ints]) -> None:
        with progress_bar("Loading", self.result.state_size, "value", show=self._show) as bar:
            self.board.write_state(state, bar.update)

    def _read(self) -> dict[str, Ints]:
        with progress_bar("Reading back", self.result.state_size, "value", show=self._show) as bar:
            return self.board.read_state(bar.update)
