"""A user's file as steps: a table for a design that takes numbers, or lines of symbols."""

import itertools
import math
import pickle
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from htmtwin.arrays import Bools, Bytes
from htmtwin.data.formats.listing import file_entry
from htmtwin.data.limits import check_limit
from htmtwin.data.series import BLOCK_ROWS, DAY, Floats, Readings, read_series
from htmtwin.data.steps import HIGHEST_VALUE, LOWEST_VALUE, pack_steps
from htmtwin.design import require_kind, with_keys
from htmtwin.design.sequence import SPAN_BITS, TIME_BITS, SequenceDesign
from htmtwin.errors import InputError
from htmtwin.progress import announce
from htmtwin.text import open_text

LONGEST_SYMBOL = 1000


@dataclass(frozen=True)
class Block:
    """Some inputs: their `values`, or their symbols' numbers. `frames` has a step for each that is `present`."""

    frames: Bytes
    values: Floats
    lines: Sequence[int]
    times: Sequence[str] = ()

    @property
    def present(self) -> Bools:
        return ~np.isnan(self.values)


@dataclass(frozen=True)
class StepFile:
    """`design` has the `data` keys that were taken from the file. `blocks` can be gone through once."""

    design: SequenceDesign
    inputs: int
    blocks: Iterator[Block]


@contextmanager
def open_steps(design: SequenceDesign, path: Path, column: str | None = None) -> Iterator[StepFile]:
    """The whole file is checked before the first block is given. It waits on disk meanwhile, so memory stays flat."""
    if design.encoder.symbols and column is not None:
        raise InputError("--column is for a table of numbers, and this design takes lines of symbols")
    with tempfile.TemporaryFile() as spool:
        yield _symbols(design, path, spool) if design.encoder.symbols else _numbers(design, path, column, spool)


def _spooled(spool: IO[bytes]) -> Iterator[Any]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


def _numbers(design: SequenceDesign, path: Path, column: str | None, spool: IO[bytes]) -> StepFile:
    inputs, missing, outside, least, greatest, timed = 0, 0, 0, math.inf, -math.inf, False
    low, high = design.data.low, design.data.high
    for readings in read_series(path, column):
        pickle.dump(readings, spool)
        values = readings.values[~np.isnan(readings.values)]
        inputs, missing = inputs + len(readings.values), missing + len(readings.values) - len(values)
        least, greatest = float(values.min(initial=least)), float(values.max(initial=greatest))
        outside += int(np.sum(values != values.clip(-math.inf if low is None else low, high)))
        timed |= bool(readings.seconds.any())
    if inputs == missing:
        raise InputError(f"{path} has no readings")
    low = least if low is None else low
    high = (greatest if greatest > low else low + max(1.0, abs(low))) if high is None else high
    design = require_kind(with_keys(design, {"data.low": low, "data.high": high}), SequenceDesign)
    if missing:
        announce(f"{path}: {missing:,} row(s) have no reading, and are no step")
    if outside:
        announce(f"{path}: {outside:,} reading(s) are outside {low:g} to {high:g}, and are encoded as the nearer end")
    if design.encoder.time_bits and not timed:
        announce(f"{path} gives no time of day, so every step is at midnight")

    def block(readings: Readings) -> Block:
        present = ~np.isnan(readings.values)
        shares = (readings.values[present] - low) / (high - low)
        codes = np.rint(shares * ((1 << SPAN_BITS) - 1)).clip(LOWEST_VALUE, HIGHEST_VALUE).astype(np.int64)
        times = (readings.seconds[present].astype(np.int64) << TIME_BITS) // DAY
        return Block(pack_steps(codes, times), readings.values, readings.lines, readings.times)

    return StepFile(design, inputs, map(block, _spooled(spool)))


def _symbols(design: SequenceDesign, path: Path, spool: IO[bytes]) -> StepFile:
    numbers = {symbol: number for number, symbol in enumerate(design.data.symbols)}
    inputs, sequences = 0, 0
    # A symbol ends its sequence if the next is on another line.
    pairs = itertools.pairwise(itertools.chain(_words(path), [(0, "")]))
    while words := list(itertools.islice(pairs, BLOCK_ROWS)):
        for (line, symbol), _ in words:
            if numbers.setdefault(symbol, len(numbers)) >= design.encoder.symbols:
                raise InputError(
                    f"{path}, line {line:,}: '{symbol[:40]}' is one more than the design's {design.encoder.symbols} "
                    "symbols; raise encoder.buckets or, for a table of numbers, use a design such as 'anomaly'"
                )
        lines, symbols, ends = zip(
            *((line, numbers[word], line != after) for (line, word), (after, _) in words), strict=True
        )
        pickle.dump(Block(pack_steps(symbols, 0, ends), np.array(symbols, dtype=np.float64), lines), spool)
        inputs, sequences = inputs + len(words), sequences + sum(ends)
    if inputs == sequences:
        raise InputError(
            f"{path} has no line of two symbols or more; a line is a sequence, with spaces between its symbols"
        )
    design = require_kind(with_keys(design, {"data.symbols": list(numbers)}), SequenceDesign)
    return StepFile(design, inputs, _spooled(spool))


def _words(path: Path) -> Iterator[tuple[int, str]]:
    """Each symbol and its line. A line may be of any length, so it is read in pieces."""
    with file_entry(path).open() as file, open_text(file, path) as text:
        line, unfinished = 1, ""
        while (piece := text.readline(1 << 16)) or unfinished:
            words = (unfinished + piece).split()
            unfinished = words.pop() if piece and not piece[-1].isspace() else ""
            check_limit(
                f"{path}, line {line:,}", max(map(len, [unfinished, *words])), LONGEST_SYMBOL, "characters in a symbol"
            )
            yield from ((line, unicodedata.normalize("NFC", word)) for word in words)
            line += piece.endswith("\n")
