"""What `htmtwin analog` finds, and the files that it leaves."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.analog.corners import NOMINAL
from htmtwin.analog.netlist import Waves, numbered
from htmtwin.analog.paper import plots
from htmtwin.analog.paper.benches import CLEAR_FRAMES, sample_times
from htmtwin.analog.paper.cost import CHAIN_BLOCKS, chain_cost
from htmtwin.analog.paper.margins import ideal_margins
from htmtwin.analog.paper.readout import read_chain
from htmtwin.analog.spice import netlist_text
from htmtwin.files import atomic_path, remove_output, write_text
from htmtwin.golden.block import BlockPipeline
from htmtwin.golden.pipeline import stage_records
from htmtwin.sim.circuits.checks import Check, total
from htmtwin.sim.circuits.jobs import Finding, Job
from htmtwin.sim.circuits.paper.checks import golden_readout
from htmtwin.sim.circuits.paper.stimuli import Tile
from htmtwin.sim.result import CheckResult
from htmtwin.trace import write_trace

BLOCKS = ("devices", "receptor_block", "inhibition_block", "temporal_memory", "matcher", "chain")
COUNTED = ("in_dead_band", "differ_in_dead_band", "ties", "end_to_end_differences")
TRACE_STAGES = ("sdr", "counters", "score", "winner")
CHAIN_FILES = ("golden.jsonl", "analog.jsonl", "voltages.csv", "readings.npz")
OUTPUTS = (*CHAIN_FILES, *(f"{name}.png" for name in plots.PLOTS), "netlists/htmtwin-*.cir")


def write_netlists(jobs: Sequence[Job], folder: Path) -> list[Path]:
    """Write every bench as a `.cir` file under `folder`. This needs no ngspice."""
    texts = {job.name.replace("%", ""): netlist_text(job.bench, standalone=True) for job in jobs if job.bench}
    # What an earlier run left must not pass for this run's.
    for pattern in OUTPUTS:
        for stale in folder.glob(pattern):
            remove_output(stale)
    return [write_text(folder / "netlists" / f"htmtwin-{name}.cir", text) for name, text in texts.items()]


def by_corner(jobs: Sequence[Job], findings: Sequence[Finding]) -> dict[str, list[Check]]:
    checks: dict[str, list[Check]] = defaultdict(list)
    for job, finding in zip(jobs, findings, strict=True):
        checks[job.corner.name] += finding.checks
    return checks


def describe_chip(
    result: CheckResult, tile: Tile, seed: int, jobs: Sequence[Job], findings: Sequence[Finding], folder: Path
) -> None:
    """Make this the chip whose details, notes, pictures and files the result has."""
    plan, trained, costs = tile.plan, len(tile.labels), {}
    benches = {job.name: job.bench for job in jobs if job.bench}
    waves = {job.name: finding.waves for job, finding in zip(jobs, findings, strict=True) if finding.waves}
    if chain := waves.get("chain"):
        groups = {**{name: (name,) for name in CHAIN_BLOCKS}, "chain": tuple(CHAIN_BLOCKS)}
        costs = {name: asdict(chain_cost(benches["chain"], chain, *group)) for name, group in groups.items()}
        write_chain(tile, chain, folder)
    corners = by_corner(jobs, findings)
    devices, *blocks = (block | costs.get(block["name"], {}) for block in _blocks(corners.pop(NOMINAL.name)))
    size = {"columns": plan.design.code_bits, "inked_columns": tile.inked_columns}
    result.pictures = plots.draw_all(plan, benches, waves, trained, folder)
    result.details = {
        "blocks": blocks,
        "devices": devices,
        "corners": [
            {"name": name, "passed": total(checks).passed, "blocks": list(_blocks(checks))}
            for name, checks in corners.items()
        ],
        "chip_seed": seed,
        "dead_band_v": plan.dead_band_v,
        "swing_v": plan.swing_v,
        "tile": {"top": tile.top, "left": tile.left, **size, "train": trained, "test": result.tested},
    }
    result.notes = [
        f"Tile: {size['columns']} columns ({tile.inked_columns} inked) at row {tile.top}, column {tile.left}; "
        f"{trained} training and {result.tested} test frames.",
        f"Dead band: ±{plan.dead_band_v * 1e3:.2f} mV of a {plan.swing_v * 1e3:.0f} mV swing; "
        "result.json lists each decision inside it.",
    ]


def _blocks(checks: Sequence[Check]) -> Iterator[dict[str, Any]]:
    """A summary of each block that was checked."""
    for name in BLOCKS:
        if found := [check for check in checks if check.block == name]:
            listed = [check.as_dict() for check in found]
            yield {
                "name": name,
                "passed": total(found).passed,
                **{key: sum(check[key] for check in listed) for key in ("decisions", "mismatches")},
                **{key: sum(check.details.get(key, 0) for check in found) for key in COUNTED},
                "power_w": None,
                "area_um2": None,
                "checks": listed,
            }


def write_chain(tile: Tile, waves: Waves, folder: Path) -> None:
    """Write `CHAIN_FILES` from the nominal chain's waves."""
    plan = tile.plan
    pooled = BlockPipeline(plan.design).pool(tile.images)
    golden = golden_readout(plan, pooled["sdr"], tile.labels)
    circuit = read_chain(plan, waves, len(tile.images), tile.labels, NOMINAL)
    for name, readout in (("golden", golden), ("analog", circuit)):
        with write_trace(folder / f"{name}.jsonl", plan.design, TRACE_STAGES) as writer:
            stages, trained = readout.stages(), len(tile.labels)
            writer.write(stage_records(("sdr", "counters"), stages | {"sdr": readout.codes[:trained]}, 0))
            writer.write(stage_records(("sdr", "score", "winner"), stages | {"sdr": readout.codes[trained:]}, trained))
    overlaps = list(numbered("overlap", plan.design.code_bits))
    with atomic_path(folder / "readings.npz") as readings:
        np.savez(
            readings,
            overlap_v=waves.sample(overlaps, sample_times(plan, len(tile.images), CLEAR_FRAMES)),
            ideal_overlap_v=ideal_margins(plan, pooled["overlap"]).overlap_v,
            tolerance_v=plan.bias_v,
            templates=circuit.templates,
            golden_templates=golden.templates,
        )
    table = io.StringIO()
    header = ",".join(["time_s", *waves.volts])
    np.savetxt(table, np.column_stack([waves.time, *waves.volts.values()]), "%.9g", ",", header=header, comments="")
    write_text(folder / "voltages.csv", table.getvalue())
