"""Table 2 of the word recognizer: area and power of each block, sequential and parallel."""

from dataclasses import asdict

from htmtwin.analog.cost import AREA_RULE
from htmtwin.analog.paper.benches import chain_bench
from htmtwin.analog.paper.chip import nominal_chip
from htmtwin.analog.paper.cost import CHAIN_BLOCKS, chain_cost
from htmtwin.analog.paper.plan import Plan
from htmtwin.analog.runner import simulate_all
from htmtwin.analog.spice import netlist_text
from htmtwin.design import BlockDesign, load_design, require_kind
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.files import write_text
from htmtwin.sim.circuits.paper.stimuli import TILE_COLUMNS, inkiest_tile, tile_workload

# The paper's block: its parts here, then its sequential µm² and µW, and its parallel µm² and mW.
PAPER = {
    "HTM SP": (("receptor_block", "inhibition_block"), (19.96, 365.88), (39121.6, 717.12)),
    "HTM TM": (("temporal_memory", "references"), (23.85, 442.26), (46746.0, 866.83)),
    "Memristive PM": (("matcher",), (1.18, 69.44), (2312.8, 136.10)),
}
NOTES = [
    "The paper heads its sequential powers mW. They are read here as µW, which makes each parallel figure exactly "
    "1,960 times its sequential one. It gives only maximum power.",
    "Sequential is one column's share of the simulated tile, and parallel is that times the design's columns, as in "
    "the paper. Neither has the controller, the clocks' drivers or the rails' regulators, and a sequential chip would "
    "still need a memory cell for every column. The bias generator and the ladder count under TM.",
    "Power is voltage times current, summed over the supplies, clocks and pixels that feed a block. The tile is the "
    "inkiest of the frames, so the pooler's power is near its worst. The parallel peak has every column switch at "
    "once.",
    f"Area: {AREA_RULE}",
    "Nothing was tuned to match: the paper gives no schematics, sizes or area rule. Areas are larger here because "
    "capacitors, resistors and diffusions are counted, which the gate-only rows leave out, and because the analog "
    "stages use long transistors for gain. The memory also has two amplifiers, and a writer for each level, which "
    "keeps the levels discrete. Its peak comes at the edges of the set pulse, when both of the line's drivers "
    "conduct. Most of the pooler's power is drawn from the pixels through the synapses, so it is set by r_on.",
]


def reproduce(request: Request) -> Reproduction:
    """Simulate the whole chain on a tile with nominal devices, and scale each block's cost to the design."""
    if request.runs is not None:
        raise InputError("table2 simulates nominal devices, so --runs would repeat the same figures; leave it out")
    plan = Plan(require_kind(load_design(request.design or "word-circuit"), BlockDesign))
    workload = tile_workload(plan.design, request.data or "sample", request.train, request.test, request.seed)
    tile = inkiest_tile(plan, workload, TILE_COLUMNS)
    bench = chain_bench(nominal_chip(tile.plan), tile.images, tile.labels)
    [waves] = simulate_all([bench], "this design")
    write_text(request.out / "htmtwin-chain.cir", netlist_text(bench, standalone=True))

    rows = []
    for mode, columns, unit, watts in (("sequential", 1, "µW", 1e-6), ("parallel", plan.design.code_bits, "mW", 1e-3)):
        scale = columns / tile.plan.design.code_bits
        for name, (parts, sequential, parallel) in PAPER.items():
            cost, (area, peak) = chain_cost(bench, waves, *parts), sequential if mode == "sequential" else parallel
            rows += [
                Row(f"{name}, {mode}: area", area, cost.area_um2 * scale, "µm²"),
                Row(f"{name}, {mode}: gate-only area", None, cost.gate_area_um2 * scale, "µm²"),
                Row(f"{name}, {mode}: peak power", peak, cost.peak_power_w * scale / watts, unit),
                Row(f"{name}, {mode}: mean power", None, cost.power_w * scale / watts, unit),
            ]
    on_tile = {name: asdict(chain_cost(bench, waves, name)) for name in CHAIN_BLOCKS}
    details = {"columns": plan.design.code_bits, "tile_columns": tile.plan.design.code_bits, "tile_blocks": on_tile}
    return Reproduction("Table 2: on-chip area and power", rows, NOTES, details)
