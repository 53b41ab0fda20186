"""The tables of the circuits' results, made from their `--json` keys, so that results stored without them get them."""

from collections.abc import Iterable, Mapping
from typing import Any

from htmtwin.sim.result import Tables

Keys = Mapping[str, Any]

DECISIONS = {
    "decisions": "decisions",
    "mismatches": "mismatches",
    "ties": "exact ties",
    "in_dead_band": "in dead band",
    "differ_in_dead_band": "of those differ",
    "end_to_end_differences": "end-to-end differences",
}


def check_rows(checks: Iterable[Keys]) -> list[dict[str, Any]]:
    """A row for each check, as `Check.as_dict` gives it."""
    return [
        {"block": check["block"], "check": check["name"]}
        | {heading: (check | check.get("details", {})).get(key) for key, heading in DECISIONS.items()}
        | {"passed": check["decisions"] > 0 and not check["mismatches"], "first": check["first"]}
        for check in checks
    ]


def paper_tables(found: Keys) -> Tables:
    """The paper's circuit, by block at the nominal corner and then by corner, and all that failed."""
    nominal = [found["devices"], *found["blocks"]]
    corners = {"nominal": nominal} | {corner["name"]: corner["blocks"] for corner in found["corners"]}

    def counts(*blocks: Keys) -> dict[str, Any]:
        sums = {heading: sum(block.get(key, 0) for block in blocks) for key, heading in DECISIONS.items()}
        return sums | {"passed": all(block["passed"] for block in blocks)}

    return {
        "Blocks": [
            {"block": each["name"], **counts(each), "power (µW)": _times(each["power_w"], 1e6)}
            | {"area (µm²)": each["area_um2"]}
            for each in nominal
        ],
        "Corners": [{"corner": name, **counts(*blocks)} for name, blocks in corners.items()],
        "Chips that failed": [chip for chip in found.get("chips", ()) if not chip["passed"] and found["chips"][1:]],
        "Failed checks": [
            {"corner": name, **{key: row[key] for key in ("block", "check", "mismatches", "passed", "first")}}
            for name, blocks in corners.items()
            for row in check_rows(check for block in blocks for check in block["checks"])
            if not row["passed"]
        ],
    }


def crossbar_tables(found: Keys) -> Tables:
    """A crossbar's trials, each image's winners, and the costs: from ngspice at the nominal corner, but the area."""
    costs = found["costs"]
    process = costs.get("process", "generic")  # a result without one is from before there was a choice
    figures = [
        ("energy for an image", _times(costs["image_joules"], 1e9), "nJ"),
        ("time for an image", costs["image_seconds"] * 1e9, "ns"),
        # A result without these is from before the tiles could sleep.
        ("time between images", _times(costs.get("period_seconds"), 1e9), "ns"),
        ("idle power", _times(costs.get("idle_watts"), 1e6), "µW"),
        ("area", sum(costs["areas_mm2"].values()), "mm²"),
        ("energy for a pulse in one tile", _times(costs["pulse_joules"], 1e12), "pJ"),
        ("writes to program a pair", costs["pulses_per_pair"], "pulses"),
    ]
    headings = {"name": "part", "exact": "same code"}
    return {
        "Parts": [{headings.get(key, key): value for key, value in part.items()} for part in found["parts"]],
        "Winners": [{"image": frame, **winners} for frame, winners in enumerate(found["images"])],
        "Costs": [{"cost": name, "value": value, "unit": unit, "process": process} for name, value, unit in figures],
    }


def _times(value: float | None, factor: float) -> float | None:
    return value and value * factor
