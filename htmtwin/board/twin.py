"""A board and the golden model, taken through the same steps."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.board.driver import Board
from htmtwin.compare import Comparison
from htmtwin.data.frames import Frames
from htmtwin.design import PipelineDesign, RecognizerDesign
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.progress import progress_bar
from htmtwin.trace import Record


def epochs_of(design: PipelineDesign, epochs: int | None) -> int:
    """How often the training frames are shown: by default as often as `htmtwin train` shows them."""
    if isinstance(design, RecognizerDesign):
        return epochs or design.training.epochs
    if epochs not in (None, 1):
        raise InputError("Algorithm 1 sees each frame once, so it has no epochs")
    return 1


def lessons(design: PipelineDesign, frames: Frames, epochs: int, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """Batches of (images, labels), ordered and distorted as `htmtwin train` does, so that the same bits are learned."""
    if isinstance(design, RecognizerDesign):
        from htmtwin.golden.recognizer.views import epoch_views  # needs the `learn` extra

        images = frames.images()
        for epoch in range(epochs):
            yield from epoch_views(design, images, frames.labels, seed, epoch)
    else:
        yield from ((images, labels) for _, images, labels in frames.batches())


class Twin:
    """Compares all that a board gives with the golden model, in `comparison`. What it returns is the board's own.

    The board is cleared with `clear`, or loaded with `state`; otherwise the golden model starts from what it holds.
    """

    def __init__(
        self, board: Board, state: Mapping[str, Ints] | None = None, *, clear: bool = False, show_progress: bool = False
    ) -> None:
        self.board, self.comparison = board, Comparison()
        self._show, self._frames = show_progress, 0
        self._state_size = sum(array.addresses.size for array in board.interface.state)
        if state is not None:
            with progress_bar("Loading", self._state_size, "value", show=show_progress) as bar:
                board.write_state(state, bar.update)
        elif clear:
            board.clear()
        else:
            state = self._read()
        self._golden = build_pipeline(board.design, state)

    def train(self, batches: Iterable[tuple[Ints, Ints]], total: int) -> None:
        """Learn from `total` frames. What was learned is compared by a later `match` or `state`."""
        with progress_bar("Training", total, show=self._show) as bar:
            for images, labels in batches:
                self.board.train(images, labels, bar.update)
                self._golden.train(images, labels)
                self._frames += len(images)

    def match(self, frames: Frames) -> Ints:
        """Each frame's winner."""
        winners: list[Ints] = [np.zeros(0, dtype=np.int64)]
        with progress_bar("Reading", len(frames), show=self._show) as bar:
            for _, images, _ in frames.batches():
                scores, best = self.board.match(images, bar.update)
                expected = self._golden.match(images)
                for row in range(len(images)):
                    for stage, values in (("score", scores[row]), ("winner", best[row : row + 1])):
                        pair = (Record(self._frames + row, stage, each) for each in (expected[stage][row], values))
                        self.comparison.compare_pair(*pair)
                self._frames += len(images)
                winners.append(best)
        return np.concatenate(winners)

    def state(self) -> dict[str, Ints]:
        """All that the board has learned."""
        state = self._read()
        for name, values in state.items():
            found = Comparison()
            found.compare_pair(Record(0, name, self._golden.state[name].ravel()), Record(0, name, values.ravel()))
            found.first = found.first and replace(found.first, frame=None, reason="different learned value")
            self.comparison.absorb(found)
        return state

    def _read(self) -> dict[str, Ints]:
        with progress_bar("Reading back", self._state_size, "value", show=self._show) as bar:
            return self.board.read_state(bar.update)
