"""The picture of a stream."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from htmtwin.arrays import Bools
from htmtwin.data.series import Floats

BINS = 2000
MOST_SYMBOLS_NAMED = 30
INK, ALARM = "#0b6bcb", "#c62828"


class Overview:
    """A stream of any length in at most `BINS` bins, each of which keeps its extremes, so that no spike is lost."""

    def __init__(self, inputs: int) -> None:
        self._width = -(-inputs // BINS)
        bins = -(-inputs // self._width)
        self._least, self._greatest = np.full((2, bins), np.nan)
        self._anomaly, self._steps, self._alarms = np.zeros((3, bins))

    def add(self, first: int, values: Floats, anomaly: Floats, alarms: Bools) -> None:
        bins = (first + np.arange(len(values))) // self._width
        np.fmin.at(self._least, bins, values)
        np.fmax.at(self._greatest, bins, values)
        for total, each in ((self._anomaly, anomaly), (self._steps, ~np.isnan(values)), (self._alarms, alarms)):
            total += np.bincount(bins, each, len(total))

    def draw(self, title: str, symbols: Sequence[str]) -> Figure:
        figure = Figure(figsize=(11, 5), layout="constrained")
        series, anomaly = figure.subplots(2, sharex=True, height_ratios=(2, 1))
        rows = np.arange(len(self._steps)) * self._width + 1
        extremes = np.column_stack([self._least, self._greatest]).ravel()
        series.plot(rows.repeat(2), extremes, ".-" if symbols else "-", color=INK, linewidth=0.2 if symbols else 0.7)
        if 0 < len(symbols) <= MOST_SYMBOLS_NAMED:
            series.set_yticks(range(len(symbols)), [name[:12] for name in symbols], parse_math=False)
        anomaly.fill_between(rows, self._anomaly / np.maximum(self._steps, 1), step="mid", color=INK, linewidth=0)
        marks = {"transform": series.get_xaxis_transform(), "color": ALARM, "alpha": 0.5, "linewidth": 1, "zorder": 0}
        series.vlines(rows[self._alarms > 0], 0, 1, label="alarm", **marks)
        series.set_title(title, parse_math=False, loc="left")
        series.set_ylabel("input")
        figure.legend(loc="upper right", frameon=False)
        anomaly.set(
            xlabel="row", ylim=(0, 1), ylabel="anomaly" if self._width == 1 else f"mean anomaly of {self._width:,}"
        )
        return figure
