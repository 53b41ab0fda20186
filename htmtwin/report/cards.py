"""What the page says about each run: its own `tables`, its command's layout, or else its lists as they are."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from htmtwin.report.checks import checks_of, coverage_elements, failure_elements, scope_of
from htmtwin.report.elements import Bars, Confusion, Element, Figures, Note, Table, percent, table_of, text
from htmtwin.report.runs import Run

Result = dict[str, Any]

TOPICS = {
    "Hardware": ("sim", "mutate", "formal", "words", "board"),
    "Analog": ("analog", "sim-mixed", "variation"),
    "Papers": ("reproduce",),
    "Recognition": ("eval", "train", "stream", "golden", "data"),
    "Resources": ("synth", "bitstream"),
    "Sweeps": ("sweep",),
    "Other runs": (),
}
HEADLINE_KEYS = {
    "values_compared": "values compared",
    "mismatches": "mismatches",
    "frames": "frames",
    "cycles": "clock cycles",
    "mutants": "faults planted",
    "samples": "samples",
    "steps": "steps",
    "alarms": "alarms",
    "luts": "LUTs",
    "fmax_mhz": "MHz at most",
    "frames_per_second": "frames a second",
    "words_per_second": "words a second",
    "scored": "points scored",
    "refused": "refused",
    "failed": "failed",
}
HEADLINE_SHARES = {"accuracy": "accuracy", "share_caught": "caught"}
RESOURCES = {"luts": "LUTs", "flip_flops": "Flip-flops", "block_rams": "Block RAMs", "dsps": "DSP blocks"}
SIMULATIONS = ("sim", "words")
MOST_CLASSES_DRAWN = 40
MOST_CONFUSIONS = 20


@dataclass
class Card:
    """A run on the page. `details` are folded, `pictures` maps names to data URLs, and `scope` is the banner's."""

    run: Run
    summary: str = ""
    elements: list[Element] = field(default_factory=list)
    details: list[Element] = field(default_factory=list)
    pictures: dict[str, str] = field(default_factory=dict)
    scope: tuple[str, bool] | None = None

    @property
    def topic(self) -> str:
        return next((topic for topic, commands in TOPICS.items() if self.run.command in commands), "Other runs")

    @property
    def design_file(self) -> str | None:
        """The design as YAML, a section a line."""
        design = (self.run.provenance and self.run.provenance.design) or self.run.result.get("design")
        if not isinstance(design, dict):
            return None
        return "\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in design.items())


def make_card(run: Run) -> Card:
    """Lay out a run's result."""
    result = run.result
    figures = {
        label: text(result[key]) for key, label in HEADLINE_KEYS.items() if type(result.get(key)) in (int, float)
    }
    if not result.get("cycles"):  # a circuit has no clock
        figures.pop(HEADLINE_KEYS["cycles"], None)
    figures |= {label: share for key, label in HEADLINE_SHARES.items() if (share := percent(result.get(key)))}
    card = Card(run, "; ".join(f"{value} {label}" for label, value in figures.items()) or result.get("title", ""))
    checks = checks_of(run)
    failures = [each for name, check in checks.items() if not check.passed for each in failure_elements(name, check)]
    card.summary = next((each.text for each in failures if isinstance(each, Note)), card.summary)
    layout = LAYOUTS.get(run.command)
    card.elements = [
        *failures,
        *([Figures(figures)] if figures else []),
        *(layout(result) if layout else _tables(result)),
        *(each for check in checks.values() if run.command in SIMULATIONS for each in coverage_elements(check)),
        *_confusion(result),
        *(Note(note) for note in result.get("notes", ())),
    ]
    card.scope = scope_of(run)
    card.details = [_plain_keys(result)] if result else []
    return card


def _plain_keys(result: Result) -> Table:
    plain = _flat({key: value for key, value in result.items() if key not in ("design", "tables")})
    return table_of("", [{"key": key, "value": value} for key, value in plain.items()])


def _flat(mapping: Result, prefix: str = "") -> Result:
    """Nested keys as dotted ones. Tables inside are left out."""
    flat: Result = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif not (isinstance(value, list) and value and isinstance(value[0], list | dict)):
            flat[prefix + key] = value
    return flat


def _tables(result: Result) -> Iterator[Element]:
    if result.get("tables"):
        yield from (table_of(title, rows) for title, rows in result["tables"].items() if rows)
        return
    for key, value in result.items():
        if isinstance(value, dict) and value and all(isinstance(each, dict) for each in value.values()):
            value = [{"name": name, **each} for name, each in value.items()]
        if key != "design" and isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            yield table_of(key.replace("_", " ").capitalize(), list(map(_flat, value)))


def _confusion(result: Result) -> Iterator[Element]:
    counts = np.array(result.get("confusion") or [], dtype=np.int64)
    if len(counts) < 2:
        return
    counts = counts.reshape(len(counts), len(counts))
    names = [*map(str, result.get("class_names") or ()), *[""] * len(counts)]
    names = [name or str(label) for label, name in enumerate(names[: len(counts)])]
    if len(counts) <= MOST_CLASSES_DRAWN:
        yield Confusion(names, counts.tolist())
        return
    np.fill_diagonal(counts, 0)
    commonest = (divmod(int(place), len(counts)) for place in np.argsort(-counts, axis=None)[:MOST_CONFUSIONS])
    wrong = [{"class": names[a], "read as": names[b], "times": int(counts[a, b])} for a, b in commonest if counts[a, b]]
    yield table_of("Commonest confusions", wrong) if wrong else Note("No class was confused with another.")


def _paper(result: Result) -> Iterator[Element]:
    rows = []
    for row in result["rows"]:
        pair = row["paper"], row["measured"]
        full = max(100 if row["unit"] == "%" else 0, *(abs(each) for each in pair if each is not None)) or 1
        shares = [each and max(each, 0) / full for each in pair] if pair[0] is not None else []
        difference = "" if pair[0] is None else f"{pair[1] - pair[0]:+,.2f}"
        rows.append((row["name"], [*map(_decimals, pair), difference, row["unit"]], shares))
    yield Bars(result["title"], ["paper", "ours", "difference", "unit"], ["paper", "ours"], rows)
    yield from _tables(result) if result.get("tables") else ()


def _decimals(value: float | None) -> str:
    return f"{value:,.2f}" if value is not None and 1 <= abs(value) < 10_000 else text(value)


def _resources(result: Result) -> Iterator[Element]:
    rows: list[tuple[str, list[str], list[float | None]]] = []
    for key, name in RESOURCES.items():
        if held := result.get("capacity", {}).get(key):
            used = result[key]
            rows.append((name, [text(used), text(held), f"{used / held:.1%}"], [used / held]))
    if rows:
        yield Bars(f"On {result['target']}", ["used", "of", "share"], ["used"], rows)
    if result.get("fmax_mhz") and result["fmax_mhz"] < result["clock_mhz"]:
        yield Note(f"It misses the {result['clock_mhz']:g} MHz that it was routed for.")
    if cells := result.get("standard_cells"):
        plain = ({"figure": key, "value": value} for key, value in cells.items() if not isinstance(value, dict))
        yield table_of("Standard cells", [row for row in plain if row["value"]])
    yield from _checks(result)


def _checks(result: Result) -> Iterator[Element]:
    if checks := result.get("checks"):
        columns = {key: key.replace("_", " ") for key in ("name", "passed", "values_compared", "mismatches")}
        yield table_of("Checks", [{"name": name, **check} for name, check in checks.items()], columns)


def _sweep(result: Result) -> Iterator[Element]:
    metric, points = result["metric"], result["points"]
    front = [points[number - 1] | {metric: percent(points[number - 1][metric])} for number in result["front"]]
    keys = {key: key for key in ("point", *result["keys"])}
    yield table_of("Pareto front", front, keys | {metric: metric, result["cost"]: result["cost"].replace("_", " ")})
    if unscored := [point for point in points if point["reason"]]:
        yield table_of("Not scored", unscored, keys | {"status": "status", "reason": "reason"})
    yield Note(f"Scored by the {result['scored_by']} on validation data.")


LAYOUTS: dict[str, Callable[[Result], Iterator[Element]]] = {
    "sim": lambda result: iter(()),
    "reproduce": _paper,
    "synth": _resources,
    "sweep": _sweep,
    "words": _checks,
}
