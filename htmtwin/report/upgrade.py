"""Results that were stored before a check said for itself what it is and how to show it.

Only here is a check known by its command, and one circuit told from the other by its keys.
"""

from typing import Any

from htmtwin.sim.circuits.tables import crossbar_tables, paper_tables
from htmtwin.sim.result import CORNERS

BACKENDS = {"sim": "hardware", "board": "hardware", "analog": "analog", "sim-mixed": "mixed"}
PICTURES = {"analog": ("chain", "hysteresis", "staircase", "transfer"), "variation": ("variation",)}


def upgraded(command: str, result: dict[str, Any]) -> dict[str, Any]:
    """The result with the keys that it would have today. Its own are kept."""
    added: dict[str, Any] = {"pictures": [f"{name}.png" for name in PICTURES[command]]} if command in PICTURES else {}
    if command in ("synth", "words") and result.get("checks"):
        result = result | {"checks": {name: {"backend": "hardware"} | each for name, each in result["checks"].items()}}
    if "netlists" in result:
        return {"notes": ["Netlists were exported; nothing was simulated."]} | result
    if "backend" in result or command not in BACKENDS:
        return added | result
    if command == "sim":
        left_out = {
            "test frames": not result.get("test_cycles"),
            "part of the state": result.get("state_read", 0) < result.get("state_size", 0),
            CORNERS: not any(result.get("corners", {}).values()),
        }
        added["skipped"] = [name for name, missing in left_out.items() if missing]
    elif tile := result.get("tile"):
        tables, corners = paper_tables(result), result["corners"]
        added |= {
            "checked": [f"one tile of {tile['columns']} columns at {1 + len(corners)} corner(s)"],
            "skipped": [] if corners else ["the supply and temperature corners"],
            "coverage": [],  # its `corners` are of supply and temperature, and not corner cases
            "values_compared": sum(row["decisions"] for row in tables["Corners"]),
            "mismatches": sum(row["mismatches"] for row in tables["Corners"]),
            "window": [tile["top"], tile["left"]],
            "readings": "overlaps",
            "tables": tables,
        }
    elif command != "board":
        added |= {"readings": "converters", "tables": crossbar_tables(result) if "images" in result else {}}
    return {"backend": BACKENDS[command], **added, **result}
