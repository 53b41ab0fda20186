"""A table of the conductance that was read after each pulse of a train of sets and resets."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.analog.crossbar.measurements import column_us, roles
from htmtwin.analog.crossbar.measurements import headings as known
from htmtwin.analog.crossbar.measurements.headings import folded, parse_heading
from htmtwin.analog.crossbar.measurements.roles import HOW_TO_CHOOSE, unit_of
from htmtwin.analog.crossbar.measurements.soft_bounds import Train, device_keys, directions_of, levels_of
from htmtwin.arrays import Floats
from htmtwin.data.formats.columns import Column
from htmtwin.data.limits import check_limit
from htmtwin.design.device import MOST_US, PULSE_S, WRITE_V, Columns
from htmtwin.errors import InputError
from htmtwin.progress import announce

FEWEST_READS, MOST_READS = 8, 200_000
MOST_MISFIT = 0.1
MICROAMPS = {"a": 1e6, "ma": 1e3, "ua": 1.0, "na": 1e-3}
VOLTAGE, CURRENT = {"v", "mv", "volt", "volts", "voltage", "amplitude", "vpulse", "vwrite"}, {"i", "current"}
WIDTH, DEVICE = {"width", "duration", "length"}, {"device", "dev", "cell", "sample"}
WAYS = dict.fromkeys(known.RAISING, 1.0) | dict.fromkeys(known.LOWERING, -1.0)


def is_pulse_train(columns: list[Column], chosen: Columns) -> bool:
    """It speaks of pulses, or of both their ways, and has no column of targets."""
    headings = [parse_heading(column.heading) for column in columns]
    words = {word for heading in headings for word in heading.words}
    if chosen.target or words & known.TARGET or sum(bool(heading.level) for heading in headings) > 1:
        return False
    ways = set(map(_way, columns))
    targets = [each for each in columns if _words(each) & known.EITHER and np.isfinite(each.values).any()]
    if targets and -1 not in ways and {*_conductances(columns)} - {*targets}:
        return False  # as in 'programmed,measured,pulses'
    return bool(words & known.PULSE) or {1, -1} <= ways.union(*map(_ways_in, columns))


def pulse_train_keys(path: Path, columns: list[Column], chosen: Columns, read_v: float | None) -> dict[str, Any]:
    """The keys of a device that learns in place or, if the soft-bounds rule does not fit, of one that is programmed."""
    reads = [roles.named(columns, "read", name) for name in chosen.read] or _conductances(columns)
    rest = [column for column in columns if column not in reads]
    reads = reads or [column for column in rest if _words(column) & (CURRENT | MICROAMPS.keys())]
    if not reads:
        raise InputError(
            f"{path}: it is unclear which of {roles.names(columns)} was read after each pulse; head it "
            f"'conductance_us', or name it as columns.read {HOW_TO_CHOOSE}"
        )
    check_limit(path, len(reads) * len(reads[0].cells), MOST_READS, "readings")
    reads, rest = sorted(reads, key=_way, reverse=True), [column for column in rest if column not in reads]
    volts = _first(rest, VOLTAGE, without=known.READ)
    series = [_conductance_us(column, chosen.unit, rest, read_v) for column in reads]
    ways = np.nan_to_num(np.sign(_volts(volts))) if volts else np.zeros(len(reads[0].cells))
    if not ways.min() < 0 < ways.max():
        ways = next((np.array(found) for column in rest if {1, -1} <= set(found := _ways_in(column))), ways * 0)
    if (top := max(map(np.nanmax, series))) > 100 * MOST_US:
        raise InputError(f"{path}: {roles.names(reads)} goes up to {top:.3g} µS; check its unit, or set columns.unit")
    trains = _trains(reads, series, ways, rest)
    keys, misfit = device_keys(trains)
    pulses = sum(int(train.pulses.sum()) for train in trains)
    said = f"{path}: {pulses:,} pulses on {len(trains):,} device(s), in {roles.names(reads)}"
    if misfit > MOST_MISFIT:
        readings = np.concatenate([levels_of(train) for train in trains])
        keys = {"g_min_us": float(readings[:, 1].min()), "g_max_us": float(readings[:, 1].max()), "step": keys["step"]}
        keys["readings"] = readings
    outcome = (
        "so the chip is programmed to their levels" if misfit > MOST_MISFIT else f"with a step of {keys['step']:.2g}"
    )
    announce(
        f"{said}, from {keys['g_min_us']:.4g} to {keys['g_max_us']:.4g} µS. The soft-bounds rule misses them by "
        f"{misfit:.0%} of the span, {outcome}."
    )
    return keys | _drive(volts, series[0], _first(rest, WIDTH, without=known.READ))


def _words(column: Column) -> set[str]:
    heading = parse_heading(column.heading)
    return heading.words | {folded(heading.unit)} - {""}


def _first(columns: list[Column], words: set[str], without: set[str]) -> Column | None:
    return next((column for column in columns if _words(column) & words and not _words(column) & without), None)


def _way(column: Column) -> float:
    """1 or -1 for a column that is headed as the sets' or the resets'."""
    return float(np.sign(sum(WAYS.get(word, 0) for word in parse_heading(column.heading).words)))


def _ways_in(column: Column) -> list[float]:
    """1 for each cell that names a set and -1 for a reset, in words or as that number."""
    if set(np.unique(column.values)) - {0} == {1, -1}:
        return list(column.values)
    ways = {cell: WAYS.get(re.sub(r"[^a-z]", "", cell.lower()), 0.0) for cell in set(column.cells)}
    return [ways[cell] for cell in column.cells]


def _conductances(columns: list[Column]) -> list[Column]:
    """Those with a unit of conductance or resistance, or else those that are named as one or by a way of pulsing."""
    others = known.AGE - {"after"} | WIDTH | known.STATISTIC - {"mean", "avg", "average"} | VOLTAGE | CURRENT
    usable = [each for each in columns if np.isfinite(each.values).any() and not _words(each) & others]
    usable = [each for each in usable if not each.is_counter and (unit_of(each) or not _words(each) & known.PULSE)]
    names = known.CONDUCTANCE | known.READ
    named = [each for each in usable if (_words(each) & names or _way(each)) and not _words(each) & MICROAMPS.keys()]
    return roles.preferred([each for each in usable if unit_of(each)] or named)


def _conductance_us(column: Column, unit: str | None, rest: list[Column], read_v: float | None) -> Floats:
    """NaN in an empty cell."""
    if unit or unit_of(column) or not _words(column) & (CURRENT | MICROAMPS.keys()):
        values = column_us(column, "the reading", unit or unit_of(column), "", wide=True)
    else:
        volts = next((each for each in rest if _words(each) & VOLTAGE and _words(each) & known.READ), None)
        if not (volts or read_v):
            raise InputError(f"{column.where}: {column.name} is a current, so give the read_v that it was read at")
        size = next((MICROAMPS[word] for word in _words(column) if word in MICROAMPS), MICROAMPS["a"])
        amps = column.numbers("the reading", missing=True)
        values = np.abs(amps * size / (_volts(volts) if volts else read_v or 0))
    if len(wrong := np.flatnonzero(np.isinf(values) | (values < -0.1 * np.nanmax(values)))):
        raise column.error(wrong[0], "the reading must be a conductance from 0")
    return values.clip(0)


def _volts(column: Column) -> Floats:
    in_millivolts = "mv" in _words(column) | {folded(column.units[-1])}
    return column.numbers("the voltage", missing=True, units=True) / (1000 if in_millivolts else 1)


def _trains(reads: list[Column], series: list[Floats], ways: Floats, rest: list[Column]) -> list[Train]:
    """One for each device. That is a column, a pair of columns for sets and resets, or the rows of one name."""
    count = _first([each for each in rest if np.isfinite(each.values).all()], known.PULSE, VOLTAGE | WIDTH | known.AGE)
    counts = count.values if count else np.arange(1.0, len(ways) + 1)
    name = _first(rest, DEVICE, known.PULSE)
    names = np.array(name.cells) if name else np.zeros(len(ways))
    pieces: dict[tuple[object, int], list[Train]] = {}
    seen = {way: itertools.count() for way in (-1.0, 0.0, 1.0)}
    for column, values in zip(reads, series, strict=True):
        way = _way(column)
        place = next(seen[way])
        for device in np.unique(names):
            if (rows := (names == device) & np.isfinite(values)).any():
                gaps = np.diff(counts[rows], prepend=np.nan)
                usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1.0
                pulses = np.where(gaps > 0, gaps, usual * (counts[rows] != 0))
                piece = Train(values[rows], pulses, ways[rows] * 0 + way if way else ways[rows])
                pieces.setdefault((device, place), []).append(piece)
    trains = [Train(*map(np.concatenate, zip(*each, strict=True))) for each in pieces.values()]
    trains = [directions_of(train) for train in trains if len(train.conductance) >= FEWEST_READS]
    trains = [train for train in trains if train.ways.min() < 0 < train.ways.max()]
    if len(trains) < max(1, len(pieces) / 2):
        raise InputError(
            f"{reads[0].where}: a pulse train must both raise and lower the conductance, over {FEWEST_READS} or more "
            f"readings, but that in {roles.names(reads)} does not"
        )
    if len(trains) < len(pieces):
        announce(f"{reads[0].where}: left out {len(pieces) - len(trains)} device(s) that do not move both ways")
    return trains


def _drive(volts: Column | None, conductance: Floats, width: Column | None) -> dict[str, float]:
    """The pulses' voltages and length, where the table gives them and the circuit can."""
    keys: dict[str, float] = {}
    if volts:
        values, moves = np.nan_to_num(_volts(volts)), np.nan_to_num(np.diff(conductance, prepend=conductance[0]))
        values *= np.sign(np.sign(values) @ moves) or 1
        for key, sizes in (("set_v", values[values > 0]), ("reset_v", -values[values < 0])):
            if values.min() < 0 < values.max() and np.ptp(sizes) > 0.1 * sizes.max():
                raise InputError(
                    f"{volts.where}: the pulses in {volts.name} vary in size, but the chip's are all alike"
                )
            keys |= {key: float(np.median(sizes))} if values.min() < 0 < values.max() else {}
        if keys and not 0.8 <= min(keys.values()) <= max(keys.values()) <= WRITE_V[1]:
            announce(f"{volts.where}: the circuit cannot give the pulses of {volts.name}, so it assumes its usual ones")
            keys = {}
    if width and (unit := folded(parse_heading(width.heading).unit or width.units[-1])) in known.SECONDS:
        seconds = float(f"{np.nanmedian(width.values) * known.SECONDS[unit]:.6g}")
        keys |= {"pulse_s": seconds} if PULSE_S[0] <= seconds <= PULSE_S[1] else {}
    return keys
