"""Which columns of a table of measurements are the target, the readings and the age."""

import re
from collections.abc import Sequence

import numpy as np

from htmtwin.analog.crossbar.measurements import headings as known
from htmtwin.analog.crossbar.measurements.headings import MICROSIEMENS, OHMS, SECONDS, folded, parse_heading
from htmtwin.arrays import Floats
from htmtwin.data.formats.columns import Column, quantity
from htmtwin.data.formats.tables import Row, plain
from htmtwin.design.device import Columns
from htmtwin.errors import InputError

CHANCE = 1e-4  # that a column which is no time seems to show a drift
FEWEST_FOR_A_TREND, MOST_TARGETS_TRIED = 20, 256
HOW_TO_CHOOSE = "in a device file or with --set"

_DATE_OR_CLOCK = re.compile(r"\d+([-/.])\d+\1\d+|\d:\d\d")


def is_record(row: Row) -> bool:
    return sum(quantity(cell) is not None for cell in row.cells) > 1


def is_header(row: Row, below: Row, chosen: Columns) -> bool:
    """It has no bare number. It names a target, or pulses and a conductance, or has amounts above bare numbers."""
    units, units_below = ([found[1] for found in map(quantity, each.cells) if found] for each in (row, below))
    if len(row.cells) < 2 or not all(units):
        return False
    if chosen.target in row.cells or any(parse_heading(cell).words & known.TARGET for cell in row.cells):
        return True
    headings = list(map(parse_heading, row.cells))
    if any(each.words & known.PULSE for each in headings) and any(
        each.words & (known.CONDUCTANCE | known.RESISTANCE) or known.is_conductive(each.unit) for each in headings
    ):
        return True
    return len(units) > 1 and len(units_below) > 1 and not any(units_below)


def names(columns: Sequence[Column]) -> str:
    return ", ".join(column.name for column in columns[:12]) + ", …" * (len(columns) > 12)


def named(columns: list[Column], key: str, name: str) -> Column:
    """The column with this heading, with or without its unit, or with this number from 1."""
    for spelling in (lambda text: text, plain, lambda text: plain(re.split(r"[(\[]", text)[0])):
        if len(found := [each for each in columns if each.heading and spelling(each.heading) == spelling(name)]) == 1:
            return found[0]
    if found := [column for column in columns if str(column.place + 1) == name]:
        return found[0]
    raise InputError(f"{columns[0].where}: columns.{key} must be one of {names(columns)}, or its number; got '{name}'")


def unit_of(column: Column) -> str:
    """The unit of conductance or resistance that a heading or the cells give, or else an empty text."""
    heading = parse_heading(column.heading)
    unit = folded(heading.unit or column.units[0])
    is_resistance = heading.words & known.RESISTANCE and heading.words <= known.PLAIN
    return unit if unit in MICROSIEMENS or unit in OHMS else "ohm" if is_resistance else ""


def target_and_reads(columns: list[Column], chosen: Columns) -> tuple[Column | None, list[Column]]:
    """Several columns are read if their headings give each one's target, its age, or its place in a count."""
    headings = {column: parse_heading(column.heading) for column in columns}

    def having(words: set[str], among: list[Column]) -> list[Column]:
        return [column for column in among if headings[column].words & words]

    usable = [column for column in columns if _may_be_conductance(column)]
    levels = [column for column in usable if headings[column].level]
    if len(levels) > 1 and not (chosen.target or chosen.read):
        return None, levels
    targets = preferred(having(known.TARGET, usable) or having(known.EITHER, usable))
    if chosen.target:
        targets = [named(columns, "target", chosen.target)]
    rest = [column for column in usable if column not in targets + having(known.TARGET, usable)]
    timed = [column for column in rest if headings[column].age_s is not None]
    numbered = [column for column in rest if headings[column].amounts]
    read_named = having(known.READ, rest)
    reads = (
        [named(columns, "read", name) for name in chosen.read]
        or [column for column in rest if timed and column in timed + read_named]
        or preferred(read_named or having(known.EITHER, rest))
        or preferred([column for column in rest if unit_of(column) or headings[column].words & known.CONDUCTANCE])
        or (numbered if len(numbered) > 1 else [])
    )
    numbers = [headings[column].amounts[0][0] for column in reads if column in numbered]
    in_a_count = len(numbers) == len(reads) and (np.diff(numbers) == 1).all()
    # One more column like the readings may hold later ones, and leaving it out would hide their drift.
    left_out = not chosen.read and any(_is_like(column, reads[0]) for column in rest if reads and column not in reads)
    alike = len(reads) == 1 or chosen.read or reads == timed or in_a_count
    if len(targets) != 1 or not reads or not alike or left_out:
        raise InputError(
            f"{columns[0].where}: it is unclear which of {names(columns)} are the target and what was read; head them "
            f"'target_us' and 'read_us', or name them as columns.target and columns.read {HOW_TO_CHOOSE}. "
            "A train of pulses needs a column 'pulse'"
        )
    return targets[0], reads


def _is_like(column: Column, read: Column) -> bool:
    """Whether a column has the readings' unit and rises with them, as other readings of the same devices would."""
    both = np.isfinite(column.values) & np.isfinite(read.values)
    ours, theirs = column.values[both], read.values[both]
    if not unit_of(column) or unit_of(column) != unit_of(read) or np.array_equal(ours, theirs):
        return False
    varies = len(np.unique(ours)) > max(2, len(np.unique(theirs)) / 2)  # a target's bounds do not
    return bool(varies and np.ptp(theirs) and np.corrcoef(ours, theirs)[0, 1] > 0.5 and ours.min() >= 0)


def _may_be_conductance(column: Column) -> bool:
    heading = parse_heading(column.heading)
    is_time = heading.words & known.AGE and heading.age_s is None
    is_other = heading.words & known.STATISTIC or (heading.words & known.OTHER_QUANTITY and not unit_of(column))
    return bool(np.isfinite(column.values).any()) and not (is_time or is_other)


def preferred(columns: list[Column]) -> list[Column]:
    """Those in siemens, or else those in ohms, or else all."""
    in_siemens, in_ohms = ([each for each in columns if unit_of(each) in units] for units in (MICROSIEMENS, OHMS))
    return in_siemens or in_ohms or columns


def age_column(columns: list[Column], used: list[Column], series: Floats, chosen: Columns) -> Column | None:
    """Readings of several ages that are pooled hide the drift, so whatever could be a time is used or asked about."""
    if chosen.age:
        return None if chosen.age.lower() == "none" else named(columns, "age", chosen.age)
    ages, doubtful, used_units = [], [], {parse_heading(column.heading).unit for column in used} - {""}
    for column in (column for column in columns if column not in used):
        words, unit, _ = parse_heading(column.heading)
        unit = unit or column.units[-1]
        conductive = not words & known.TIME and (known.is_conductive(unit) or unit in used_units)
        timed, varies = folded(unit) in SECONDS and not conductive, len(set(column.cells)) > 1
        # A unit alone names an age only if it is spelt out: 'hours' does, but 'min' may be a minimum.
        spelt_out = len(unit) > 2 and folded(unit) != "min"
        names_age = "since" in words or (words <= known.AGE | known.READ and (words & known.AGE or spelt_out))
        if "age" in words or (timed and names_age):
            ages.append(column)
        elif varies and (timed or words & (known.AGE | known.OTHER_TIME) or _DATE_OR_CLOCK.search(column.cells[0])):
            doubtful.append(column)
        elif varies and not (conductive or words & (known.IDENTITY | known.OTHER_QUANTITY)):
            doubtful += [column] if _looks_like_ages(column, series) or _drifts_with(column, series) else []
    if len(aged := [column for column in ages if "age" in parse_heading(column.heading).words]) == 1:
        return aged[0]
    if doubtful or len(ages) > 1:
        raise InputError(
            f"{used[0].where}: {names(ages + doubtful)} could be the time since programming; name that column as "
            f"columns.age {HOW_TO_CHOOSE}, with columns.age_unit, or set columns.age to none if there is no such column"
        )
    return ages[0] if ages else None


def _looks_like_ages(column: Column, series: Floats) -> bool:
    """Whether each of its values has a like share of most targets, and they are no plain count or show a drift."""
    known_rows = np.isfinite(series).all(axis=1)
    _, targets, reads = series[known_rows].T
    _, group, sizes = np.unique(np.array(column.cells)[known_rows], return_inverse=True, return_counts=True)
    levels, level = np.unique(targets, return_inverse=True)
    crossed = len(np.unique(group * len(levels) + level)) > 0.6 * len(sizes) * len(levels)
    if len(sizes) < 2 or not crossed or sizes.max() > 4 * np.median(sizes) or sizes.max() > 10 * sizes.min():
        return False
    if np.isfinite(column.values).all() and (np.diff(np.unique(column.values)) != 1).any():
        return True
    return _drifts(np.split((reads - targets)[np.argsort(group, kind="stable")], np.cumsum(sizes)[:-1]))


def _drifts_with(column: Column, series: Floats) -> bool:
    """Whether each target's readings move or spread with a column that, like a clock, seldom repeats a number.

    A row's number is no such column, and nor is one that was worked out from the readings.
    """
    from scipy.stats import rankdata, spearmanr

    rows = np.isfinite(series).all(axis=1) & np.isfinite(column.values)
    steps = np.diff(np.unique(column.values[rows]))
    if len(steps) < max(FEWEST_FOR_A_TREND, rows.sum() / 2) or (steps == 1).all():
        return False
    _, targets, reads = series[rows].T
    places = np.zeros((3, len(targets)))
    for same in (targets == target for target in np.unique(targets)[:MOST_TARGETS_TRIED]):
        views = column.values[rows][same], reads[same], abs(reads - targets)[same]
        places[:, same] = rankdata(views, axis=1) / (same.sum() + 1) - 0.5
    trends = [spearmanr(places[0], errors) for errors in places[1:] if np.ptp(errors) and np.ptp(places[0])]
    return any(each.pvalue < CHANCE for each in trends) and all(abs(each.statistic) < 0.999 for each in trends)


def check_no_drift(reads: list[Column], series: list[Floats]) -> None:
    """Numbered read columns are pooled, which is wrong if they were read one after another."""
    if _drifts([errors[np.isfinite(errors)] for errors in (each[:, 2] - each[:, 1] for each in series)]):
        raise InputError(
            f"{reads[0].where}: {names(reads)} differ as if they were of different ages; put each one's age in its "
            f"heading, as in 'read after 1 h', or set columns.age to none {HOW_TO_CHOOSE}"
        )


def _drifts(errors: list[Floats]) -> bool:
    """Whether groups of errors differ in their middle or their size, by a rank test that outliers cannot sway."""
    from scipy.stats import kruskal

    views = errors, list(map(np.abs, errors))
    return any(np.ptp(np.concatenate(groups)) and kruskal(*groups).pvalue < CHANCE for groups in views)
