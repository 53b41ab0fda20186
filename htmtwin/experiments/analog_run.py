"""`htmtwin analog`: simulate every block and the whole chain at every corner, and compare with the golden model."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.analog import plots
from htmtwin.analog.benches import CORNERS, NOMINAL, Corner, chain_bench, pooler_bench, sample_times
from htmtwin.analog.block_benches import READS, matcher_bench, reads_bench, staircase_bench, transfer_bench
from htmtwin.analog.chip import sample_still_chip
from htmtwin.analog.cost import CHAIN_BLOCKS, Cost, chain_cost
from htmtwin.analog.faults import plant
from htmtwin.analog.gates import numbered
from htmtwin.analog.integration import hysteresis_bench
from htmtwin.analog.margins import ideal_margins
from htmtwin.analog.netlist import Bench, SimulationFailed, Waves
from htmtwin.analog.plan import Plan
from htmtwin.analog.readout import Readout, read_chain
from htmtwin.analog.runner import simulate_all
from htmtwin.analog.spice import netlist_text
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign
from htmtwin.design.analog import Variation
from htmtwin.errors import InputError
from htmtwin.experiments import analog_checks as checks
from htmtwin.experiments.analog_checks import Check
from htmtwin.experiments.analog_stimuli import Tile, all_images, cut_down, inkiest_tile, made_up_blocks, random_blocks
from htmtwin.files import atomic_path, write_text
from htmtwin.golden.block import BlockPipeline
from htmtwin.trace import Record, write_trace

TILE_COLUMNS, TRAIN_FRAMES, TEST_FRAMES, DECISIONS = 8, 10, 5, 1000
MAX_CELL_FRAMES = 50_000
BLOCKS = ("devices", "receptor_block", "inhibition_block", "temporal_memory", "matcher", "chain")
TRACE_STAGES = ("sdr", "counters", "score", "winner")
OUTPUTS = (
    "golden.jsonl",
    "analog.jsonl",
    "voltages.csv",
    "readings.npz",
    *(f"{name}.png" for name in plots.PLOTS),
    "netlists/htmtwin-*.cir",
)


@dataclass(frozen=True)
class Options:
    """How much to simulate. `fault` is one of `htmtwin.analog.faults.FAULTS`."""

    columns: int = TILE_COLUMNS
    decisions: int = DECISIONS
    reads: int = READS
    corners: Sequence[Corner] = CORNERS
    fault: str | None = None
    seed: int = 0
    jobs: int | None = None


@dataclass(frozen=True)
class Job:
    """A bench, the block that fails if it does not converge, and what judges its waves."""

    name: str
    block: str
    corner: Corner
    bench: Bench
    judge: Callable[[Waves], list[Check]]


@dataclass
class AnalogRun:
    """The checks by corner, and the nominal cost of each block on the tile."""

    tile: Tile
    checks: dict[str, list[Check]]
    costs: dict[str, Cost] = field(default_factory=dict)
    spice_seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return all(check.passed for found in self.checks.values() for check in found)

    def blocks(self, corner: str) -> list[dict[str, Any]]:
        """A summary of each block that was checked at this corner."""
        rows = []
        for name in BLOCKS:
            if found := [check for check in self.checks[corner] if check.block == name]:
                cost = self.costs.get(name) if corner == NOMINAL.name else None
                counted = ("in_dead_band", "differ_in_dead_band", "ties", "end_to_end_differences")
                rows.append(
                    {
                        "name": name,
                        "passed": all(check.passed for check in found),
                        "decisions": sum(check.decisions for check in found),
                        "mismatches": sum(check.mismatches for check in found),
                        **{key: sum(check.details.get(key, 0) for check in found) for key in counted},
                        **(asdict(cost) if cost else {"power_w": None, "area_um2": None}),
                        "checks": [asdict(check) for check in found],
                    }
                )
        return rows

    def as_dict(self) -> dict[str, Any]:
        """The `--json` object. `blocks` is the nominal corner, and `devices` the two models' own check."""
        tile, plan = self.tile, self.tile.plan
        nominal = self.blocks(NOMINAL.name)
        return {
            "passed": self.passed,
            "blocks": [block for block in nominal if block["name"] != "devices"],
            "devices": next(block for block in nominal if block["name"] == "devices"),
            "corners": [
                {"name": name, "passed": all(check.passed for check in found), "blocks": self.blocks(name)}
                for name, found in self.checks.items()
                if name != NOMINAL.name
            ],
            "dead_band_v": plan.dead_band_v,
            "swing_v": plan.swing_v,
            "tile": {
                "top": tile.top,
                "left": tile.left,
                "columns": plan.design.code_bits,
                "inked_columns": tile.inked_columns,
                "train": len(tile.labels),
                "test": len(tile.images) - len(tile.labels),
            },
            "spice_seconds": self.spice_seconds,
        }


def check_size(design: BlockDesign, frames: int, columns: int) -> None:
    """Refuse a simulation that would take ngspice many hours."""
    columns = min(design.code_bits, max(columns, design.pooler.m**2))
    Plan(design).check_spice_size(columns)
    cells = design.classes * columns
    if cells * frames > MAX_CELL_FRAMES:
        raise InputError(
            f"{cells:,} memory cells × {frames:,} frames is past the limit of {MAX_CELL_FRAMES:,} for ngspice; "
            "use fewer, or score the whole data set with `htmtwin variation`"
        )


def export_netlists(design: BlockDesign, workload: Workload, folder: Path, options: Options) -> list[Path]:
    """Write every bench as a `.cir` file under `folder`. This needs no ngspice."""
    return _write_netlists(_prepare(design, workload, options)[1], folder)


def run_analog(design: BlockDesign, workload: Workload, folder: Path, options: Options) -> AnalogRun:
    """Check the circuits, leaving netlists, traces, voltages and plots in `folder`."""
    tile, jobs = _prepare(design, workload, options)
    _write_netlists(jobs, folder)
    results = simulate_all({job.name: job.bench for job in jobs}, options.jobs)
    run = AnalogRun(tile, {corner.name: [] for corner in (NOMINAL, *options.corners)})
    waves: dict[str, Waves] = {}
    for job in jobs:
        if isinstance(result := results[job.name], SimulationFailed):
            run.checks[job.corner.name].append(Check(job.block, f"simulation of {job.name}", 1, 1, str(result)))
        else:
            waves[job.name] = result
            run.checks[job.corner.name] += job.judge(result)
            run.spice_seconds += result.seconds
    benches = {job.name: job.bench for job in jobs}
    if chain := waves.get("chain"):
        run.costs = {name: chain_cost(benches["chain"], chain, name) for name in CHAIN_BLOCKS}
        run.costs["chain"] = chain_cost(benches["chain"], chain, *CHAIN_BLOCKS)
        _write_chain(tile, chain, folder)
    plots.draw_all(tile.plan, benches, waves, len(tile.labels), folder)
    return run


def _prepare(design: BlockDesign, workload: Workload, options: Options) -> tuple[Tile, list[Job]]:
    plan = Plan(design)
    if not (len(workload.train) and len(workload.test)):
        raise InputError("the chain needs a training frame and a test frame, or some of it would go unchecked")
    check_size(design, len(workload), options.columns)
    tile = inkiest_tile(plan, workload, options.columns)
    jobs = list(_jobs(plan, tile, workload, options))
    if options.fault:
        jobs = [replace(job, bench=plant(options.fault, job.bench)) for job in jobs]
    return tile, jobs


def _jobs(plan: Plan, tile: Tile, workload: Workload, options: Options) -> Iterator[Job]:
    """The longest come first, so that the workers finish together."""
    picking, *sampling = np.random.default_rng(options.seed).spawn(3)
    block = cut_down(plan, 1, 1)
    chip, block_chip = sample_still_chip(tile.plan, sampling[0]), sample_still_chip(block, sampling[1])
    patterns, count = made_up_blocks(block), -(-options.decisions // plan.block_columns)
    inked = random_blocks(plan, all_images(workload), count, picking, inked_only=True)
    for corner in dict.fromkeys((NOMINAL, *options.corners)):
        suffix = "" if corner == NOMINAL else f"-{corner.name}"
        # Unequal devices in series can leave one of them more than its share of a logic swing.
        dynamic = corner == NOMINAL or plan.design.analog.variation != Variation()
        bench = chain_bench(chip, tile.images, tile.labels, corner, dynamic=dynamic)
        yield Job(f"chain{suffix}", "chain", corner, bench, partial(checks.check_chain, tile, bench, corner=corner))
        if corner == NOMINAL:
            judge = partial(checks.check_reads, tile.plan, reads=options.reads)
            yield Job("reads", "temporal_memory", corner, reads_bench(chip, options.reads), judge)
        pooler = pooler_bench(block_chip, np.concatenate([patterns, inked]), corner)
        for name, owner, bench, check in (
            ("pooler", "inhibition_block", pooler, partial(checks.check_pooler, block, patterns, inked)),
            ("staircase", "temporal_memory", staircase_bench(chip, corner), partial(checks.check_staircase, tile.plan)),
            ("matcher", "matcher", matcher_bench(chip, corner), partial(checks.check_matcher, tile.plan)),
            ("transfer", "inhibition_block", transfer_bench(chip, corner), partial(checks.check_bias, tile.plan)),
        ):
            yield Job(f"{name}{suffix}", owner, corner, bench, partial(check, corner=corner))
    analog = plan.design.analog
    for model in plots.MODELS:
        bench = hysteresis_bench(
            analog.model_copy(update={"device": analog.device.model_copy(update={"model": model})})
        )
        yield Job(model, "devices", NOMINAL, bench, partial(checks.check_device, bench))


def _write_netlists(jobs: list[Job], folder: Path) -> list[Path]:
    texts = {job.name.replace("%", ""): netlist_text(job.bench, standalone=True) for job in jobs}
    # What an earlier run left must not pass for this run's.
    for pattern in OUTPUTS:
        for stale in folder.glob(pattern):
            stale.unlink()
    return [write_text(folder / "netlists" / f"htmtwin-{name}.cir", text) for name, text in texts.items()]


def _write_chain(tile: Tile, waves: Waves, folder: Path) -> None:
    plan = tile.plan
    pooled = BlockPipeline(plan.design).pool(tile.images)
    golden = checks.golden_readout(plan, pooled["sdr"], tile.labels)
    circuit = read_chain(plan, waves, len(tile.images), tile.labels, NOMINAL)
    for name, readout in (("golden", golden), ("analog", circuit)):
        with write_trace(folder / f"{name}.jsonl", plan.design, TRACE_STAGES) as writer:
            writer.write(_records(readout))
    overlaps = list(numbered("overlap", plan.design.code_bits))
    with atomic_path(folder / "readings.npz") as readings:
        np.savez(
            readings,
            overlap_v=waves.sample(overlaps, sample_times(plan, len(tile.images))),
            ideal_overlap_v=ideal_margins(plan, pooled["overlap"]).overlap_v,
            tolerance_v=plan.bias_v,
            templates=circuit.templates,
            golden_templates=golden.templates,
        )
    table = io.StringIO()
    header = ",".join(["time_s", *waves.volts])
    np.savetxt(table, np.column_stack([waves.time, *waves.volts.values()]), "%.9g", ",", header=header, comments="")
    write_text(folder / "voltages.csv", table.getvalue())


def _records(readout: Readout) -> Iterator[Record]:
    trained = len(readout.counters)
    for frame, code in enumerate(readout.codes):
        yield Record(frame, "sdr", code)
        if frame < trained:
            yield Record(frame, "counters", readout.counters[frame])
        else:
            yield Record(frame, "score", readout.scores[frame - trained])
            yield Record(frame, "winner", [readout.winners[frame - trained]])
