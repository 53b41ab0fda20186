"""`htmtwin stream`: a file through the golden model or the Verilog, into a table and a plot."""

import csv
import itertools
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.step_files import Block, open_steps
from htmtwin.design.sequence import OUT_OF_RANGE, UNUSUAL, SequenceDesign
from htmtwin.files import atomic_path, check_replaceable
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.model_file import Model
from htmtwin.plots import save_figure
from htmtwin.progress import progress_bar
from htmtwin.streaming.plot import Overview
from htmtwin.text import spreadsheet_text

if TYPE_CHECKING:
    from htmtwin.sim.build import SimulatorName

TABLE, PLOT = "stream.csv", "stream.png"
MOST_ALARMS_LISTED = 100
# Steps between two updates of the progress bar.
STEPS_AT_ONCE = {None: 10_000, "fast": 500, "icarus": 20}
CAUSES = {UNUSUAL: "unexpected", OUT_OF_RANGE: "out of range", UNUSUAL | OUT_OF_RANGE: "unexpected and out of range"}


class Alarm(NamedTuple):
    """`row` counts the rows of stream.csv from 1, and `line` the lines of the user's file."""

    row: int
    line: int
    time: str
    input: str
    cause: str


@dataclass
class Streamed:
    """What a file gave. `values_compared` is None unless the Verilog gave it."""

    model: Model
    inputs: int = 0
    steps: int = 0
    alarms: int = 0
    total_anomaly: float = 0.0
    first_alarms: list[Alarm] = field(default_factory=list)
    values_compared: int | None = None


def stream_file(
    design: SequenceDesign,
    path: Path,
    out: Path,
    *,
    state: Mapping[str, Ints] | None = None,
    column: str | None = None,
    learn: bool = True,
    simulator: "SimulatorName | None" = None,
    show_progress: bool = False,
) -> Streamed:
    """Take a design, from `state`, through a file, and write stream.csv and stream.png to `out`."""
    for name in (TABLE, PLOT):
        check_replaceable(out / name)
    with (
        open_steps(design, path, column) as file,
        _pipeline(file.design, state, simulator) as pipeline,
        atomic_path(out / TABLE) as partial,
        partial.open("w", encoding="utf-8", newline="") as table,
        progress_bar("Streaming", file.inputs, "input", show=show_progress) as bar,
    ):
        design, writer = file.design, csv.writer(table, lineterminator="\n")
        found = Streamed(Model(design, {}, ("0",), asked=design.without_data))
        overview, columns = Overview(file.inputs), _Columns(design)
        writer.writerow(("input", "predicted", "anomaly", "alarm"))
        for block in file.blocks:
            answers = []
            for start in range(0, len(block.frames), STEPS_AT_ONCE[simulator]):
                frames = block.frames[start : start + STEPS_AT_ONCE[simulator]]
                stages = pipeline.train(frames) if learn else pipeline.match(frames)
                answers.append(np.hstack([stages[stage] for stage in design.result_stages]).astype(np.uint8))
                bar.update(len(frames))
            # A row without a reading is no step, and has neither an anomaly nor an alarm.
            results = np.zeros((len(block.values), design.encoder.symbols + 2), dtype=np.uint8)
            results[block.present] = np.vstack([results[:0], *answers])
            inputs, anomaly, alarms = columns.inputs(block), results[:, -2] / design.active_columns, results[:, -1]
            predicted = columns.predicted(results[:, :-2])
            writer.writerows(zip(inputs, predicted, anomaly.round(4).tolist(), np.sign(alarms).tolist(), strict=True))
            overview.add(found.inputs, block.values, anomaly, alarms > 0)
            _tally(found, block, inputs, anomaly, alarms)
            bar.update(len(block.values) - len(block.frames))
        found.model = replace(found.model, arrays=pipeline.state)
        found.values_compared = pipeline.values_compared if simulator else None
        save_figure(overview.draw(path.name, design.data.symbols), out / PLOT)
    return found


def _pipeline(
    design: SequenceDesign, state: Mapping[str, Ints] | None, simulator: "SimulatorName | None"
) -> AbstractContextManager[Any]:
    if simulator is None:
        return nullcontext(build_pipeline(design, state))
    from htmtwin.sim.pipeline import simulated_pipeline  # the simulators' packages are slow to import

    return simulated_pipeline(design, simulator, state)


def _tally(found: Streamed, block: Block, inputs: list[str], anomaly: Any, alarms: Ints) -> None:
    rows = np.flatnonzero(alarms)
    for row in rows[: MOST_ALARMS_LISTED - len(found.first_alarms)].tolist():
        where = found.inputs + row + 1, block.lines[row], block.times[row] if block.times else ""
        found.first_alarms.append(Alarm(*where, inputs[row], CAUSES[alarms[row]]))
    found.inputs += len(inputs)
    found.steps += len(block.frames)
    found.alarms += len(rows)
    found.total_anomaly += float(anomaly.sum())


class _Columns:
    """The table's two columns of text."""

    def __init__(self, design: SequenceDesign) -> None:
        self._names, self._expected = design.data.symbols, ""

    def inputs(self, block: Block) -> list[str]:
        if self._names:
            return [spreadsheet_text(self._names[number]) for number in block.values.astype(int).tolist()]
        return ["" if value != value else repr(value).removesuffix(".0") for value in block.values.tolist()]

    def predicted(self, after_each: Ints) -> Iterator[str]:
        """A step predicts the next, so each row shows what the step before it gave."""
        for row in after_each[:, : len(self._names)].tolist():
            yield self._expected
            self._expected = spreadsheet_text(" ".join(itertools.compress(self._names, row)))
