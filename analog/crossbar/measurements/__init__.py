"""A table of the conductances that devices were programmed to, and what was read from them."""

import re
from pathlib import Path

import numpy as np

from htmtwin.analog.crossbar.measurements import roles
from htmtwin.analog.crossbar.measurements.headings import MICROSIEMENS, OHMS, PLAIN, SECONDS, folded, parse_heading
from htmtwin.analog.crossbar.measurements.roles import HOW_TO_CHOOSE, unit_of
from htmtwin.arrays import Bools, Floats, Ints
from htmtwin.data.formats.columns import Column, read_columns
from htmtwin.design.device import Columns
from htmtwin.errors import InputError
from htmtwin.progress import announce

FARTHEST_READING = 10  # times the largest target
NOISE_BELOW_ZERO = 0.1  # of the largest target
SWEEP_LEVELS = 100  # with so many targets, their neighbours give the spread


def measured_columns(path: Path, chosen: Columns) -> list[Column]:
    columns = read_columns(path, roles.is_record, lambda row, below: roles.is_header(row, below, chosen))
    if not columns:
        raise InputError(f"{path} has no readings; give a target and a read column, such as 'target_us,read_us'")
    return columns


def programmed_readings(path: Path, columns: list[Column], chosen: Columns) -> Floats:
    """Rows of age in seconds, and target and read conductance in µS. Without an age every age is 0."""
    target, reads = roles.target_and_reads(columns, chosen)
    used, last = [target, *reads] if target else reads, columns[-1]
    if reads[0].heading and not last.heading and len(extra := np.flatnonzero(np.isfinite(last.values))):
        raise last.error(extra[0], "there are more values than headings; name each column, and quote decimal commas")
    series = [_series(target, read, chosen.unit, wide=len(reads) > 1) for read in reads]
    readings, lines = np.concatenate(series), np.tile(last.lines, len(reads))
    if target and len(reads) > 1 and not (chosen.age or readings[:, 0].any()):
        roles.check_no_drift(reads, series)
    if age := roles.age_column(columns, used, series[0], chosen):
        readings[:, 0] += np.tile(_seconds(age, chosen.age_unit), len(reads))
    filled = ~np.isnan(readings[:, 2])
    readings, lines = readings[filled], lines[filled]
    kept = _with_a_spread(readings, lines, path, age)
    readings, lines = readings[kept], lines[kept]
    _check_range(readings, lines, path)
    readings[:, 2] = readings[:, 2].clip(0)
    announce(f"{path}: {_described(readings)}, in {roles.names([*used, age] if age else used)}")
    return np.asarray(readings)


def _series(target: Column | None, read: Column, chosen_unit: str | None, *, wide: bool) -> Floats:
    """One column's rows of age, target and reading. A wide table may have gaps, which stay NaN.

    A column without a unit shares the other's if that is ohms, as do the many read columns of a wide table.
    """
    heading, series = parse_heading(read.heading), np.zeros((len(read.cells), 3))
    series[:, 0] = heading.age_s or 0
    if target:
        shared = unit_of(read) if unit_of(read) in OHMS else ""
        series[:, 1] = column_us(target, "the target", chosen_unit or unit_of(target), shared, wide=False)
        if len(negative := np.flatnonzero(series[:, 1] < 0)):
            raise target.error(negative[0], "the target must be a number from 0")
        shared = unit_of(target) if wide or unit_of(target) in OHMS else ""
    else:
        assert heading.level
        level, shared = heading.level
        series[:, 1] = _microsiemens(np.array([level]), [shared])
    series[:, 2] = column_us(read, "the reading", chosen_unit or unit_of(read), shared, wide=wide)
    return series


def column_us(column: Column, what: str, unit: str, shared_unit: str, *, wide: bool) -> Floats:
    """A bare number is in µS, or in siemens if it is too small for that. A unit that is not known is never guessed."""
    values, heading = column.numbers(what, missing=wide, units=True), parse_heading(column.heading)
    unknown_words = not wide and (heading.words - PLAIN or heading.unit)
    if not unit and (unknown_words or re.search(r"%|[(\[]\D", column.heading)):
        raise InputError(
            f"{column.where}: the unit of {column.name} is unclear; give one such as uS or kohm in its heading, "
            f"or as columns.unit {HOW_TO_CHOOSE}"
        )
    unit = folded(unit or shared_unit) or ("s" if 0 < np.nanmax(values) < 1e-3 else "us")
    return _microsiemens(values, _cell_units(column, unit, MICROSIEMENS | OHMS))


def _cell_units(column: Column, usual: str, allowed: dict[str, float]) -> list[str]:
    spellings = {given: folded(given) or usual for given in set(column.units)}
    for given, unit in spellings.items():
        if unit not in allowed:
            raise column.error(column.units.index(given), f"the unit must be one such as {', '.join([*allowed][:8])}")
    return [spellings[given] for given in column.units]


def _microsiemens(values: Floats, units: list[str]) -> Floats:
    units = units[:1] if len(set(units)) == 1 else units
    sizes, resistance = np.array([MICROSIEMENS.get(unit) or OHMS[unit] for unit in units]), np.isin(units, list(OHMS))
    with np.errstate(divide="ignore"):
        return np.asarray(np.where(resistance, 1e6 / (values * sizes), values * sizes))


def _seconds(column: Column, chosen_unit: str | None) -> Floats:
    heading, values = parse_heading(column.heading), column.numbers("the age", units=True)
    unit = folded(chosen_unit or heading.unit or column.units[-1]) or ("s" if heading.words <= {"age", "value"} else "")
    if unit not in SECONDS:
        raise InputError(
            f"{column.where}: the unit of the ages in {column.name} is unclear; give one such as s or h in its "
            f"heading, or as columns.age_unit {HOW_TO_CHOOSE}"
        )
    if len(wrong := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        raise column.error(wrong[0], "the age must be a number from 0")
    return np.asarray(values * [SECONDS[each] for each in _cell_units(column, unit, SECONDS)])


def _with_a_spread(readings: Floats, lines: Ints, path: Path, age: Column | None) -> Bools:
    """Which readings to keep. A level that was read once would pass for exact, and a target of 0 Ω is no level."""
    # As complex numbers, the pairs of age and target sort many times faster than as rows.
    joined = np.ascontiguousarray(readings[:, :2]).view(np.complex128)
    distinct, pair_of, counts = np.unique(joined, return_inverse=True, return_counts=True)
    pairs = distinct.view(np.float64).reshape(-1, 2)
    ages, age_of, targets = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
    usable = ((counts > 1) | (targets[age_of] >= SWEEP_LEVELS)) & np.isfinite(pairs[:, 1])
    if (few := np.bincount(age_of, usable) < np.maximum(2, targets / 2)).any():
        raise InputError(
            f"{path} has too few readings{f' at the age {ages[few][0]:g} s' if ages.any() else ''} to give a spread: "
            "it needs at least two targets, with two or more readings of each"
            + (f"; if {age.name} is not the time since programming, set columns.age to none" if age else "")
        )
    kept: Bools = usable[pair_of.ravel()]
    if not kept.all():
        announce(
            f"{path}: left out {np.count_nonzero(~kept):,} reading(s), from line {lines[~kept].min():,}, whose target "
            "was read only once or is 0 Ω"
        )
    return kept


def _check_range(readings: Floats, lines: Ints, path: Path) -> None:
    _, targets, reads = readings.T
    for wild, where in (
        (reads > FARTHEST_READING * targets.max(), "above every target; check its unit"),
        (reads < -NOISE_BELOW_ZERO * targets.max(), "below zero"),
    ):
        if wild.any():
            raise InputError(f"{path}, line {lines[wild.argmax()]:,}: the reading is far {where}")
    if reads.max() < targets.max() / FARTHEST_READING:
        raise InputError(f"{path}: every reading is far below the targets; check the read column's unit")


def _described(readings: Floats) -> str:
    ages, levels = np.unique(readings[:, 0]), np.unique(readings[:, 1])
    when = f", at {len(ages):,} age(s) from {ages[0]:,.7g} to {ages[-1]:,.10g} s" if ages.any() else ", without ages"
    return f"{len(readings):,} readings of {len(levels):,} levels from {levels[0]:.4g} to {levels[-1]:.4g} µS{when}"
