"""Running the SPICE spatial pooler and the Verilog memory and matcher together, on one clock, under cocotb."""

import json
import shutil
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from htmtwin.analog.benches import SAMPLE, pooler_bench
from htmtwin.analog.chip import sample_still_chip
from htmtwin.analog.faults import plant
from htmtwin.analog.netlist import Bench
from htmtwin.analog.plan import Plan
from htmtwin.arrays import Ints
from htmtwin.design import BlockDesign, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.files import atomic_path, write_text
from htmtwin.hdl.export import convert
from htmtwin.hdl.interface import Interface, Operation, value_dtype
from htmtwin.hdl.mixed import MIXED_TOP, MixedTop
from htmtwin.sim.icarus import build_icarus
from htmtwin.sim.observed import Stages, observe
from htmtwin.sim.protocol import CLOCK_NS, Fault
from htmtwin.sim.simulator import channels_of
from htmtwin.sim.steps import SETTLE_CYCLES, Commands, FrameBatch, Step
from htmtwin.tools import ngspice_library

POOLER_VARIABLE = "HTMTWIN_POOLER"
CLOCK_S = CLOCK_NS * 1e-9
MAX_COLUMNS, MAX_COLUMN_CLOCKS = 256, 5_000_000


@dataclass(frozen=True)
class PoolerSetup:
    """What the cocotb bench needs to build the pooler, and the file where it logs the voltages at each clock."""

    design: dict[str, object]
    seed: int
    fault: str | None
    clocks: int
    voltages: str

    def bench(self, plan: Plan) -> Bench:
        chip = sample_still_chip(plan, np.random.default_rng(self.seed))
        bench = pooler_bench(chip, None, frames=self.clocks * CLOCK_S / plan.design.analog.frame_s)
        # A pause overshoots by up to one time step, which this keeps within half a clock.
        bench = replace(bench, max_step_s=CLOCK_S / 2, states=False)
        return plant(self.fault, bench) if self.fault else bench


@dataclass(frozen=True)
class MixedRun:
    """What was seen on the Verilog's ports. `counters` were read back from its memory at the end."""

    stages: Stages
    counters: Ints
    clocks: int
    fault: Fault | None


def pooler_plan(design: BlockDesign) -> Plan:
    """The design's pooler as a circuit. Its memory is Verilog, so the memristive cell's limits do not apply."""
    any_cell = {"classes": 1, "memory.bits": 2, "memory.delta": 1, "memory.sigma": 0}
    return Plan(require_kind(with_keys(design, any_cell), BlockDesign))


def settle_clocks(design: BlockDesign) -> int:
    """The pooler gets as long as it has in the all-analog chain."""
    return max(1, round(SAMPLE * design.analog.frame_s / CLOCK_S))


def check_size(design: BlockDesign, frames: int) -> None:
    """Refuse a run that would take ngspice hours."""
    plan = pooler_plan(design)
    if design.code_bits > MAX_COLUMNS:
        raise InputError(
            f"the whole pooler runs in ngspice, and {design.code_bits:,} columns is past the limit of {MAX_COLUMNS}; "
            "use a smaller image, as in the tiny-circuit preset"
        )
    plan.check_spice_size(design.code_bits)
    if (work := design.code_bits * frames * (settle_clocks(design) + design.frame_beats)) > MAX_COLUMN_CLOCKS:
        raise InputError(f"columns × clocks is {work:,}, past the limit of {MAX_COLUMN_CLOCKS:,}; use fewer frames")


def simulate_mixed(
    design: BlockDesign, frames: FrameBatch, out: Path, seed: int = 0, fault: str | None = None
) -> MixedRun:
    """Send frames through both halves, leaving htm_mixed.v and voltages.csv in `out`."""
    check_size(design, len(frames))
    ngspice_library()
    top = MixedTop(design, settle_clocks(design))
    interface = top.core.interface
    verilog = write_text(out / f"{MIXED_TOP}.v", convert(top, MIXED_TOP))
    addresses = interface.state[0].addresses
    steps = Step(frames, reset_cycles=2), Step(commands=Commands.of(Operation.READ, addresses))
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:
        voltages = Path(scratch, "voltages.csv")
        setup = PoolerSetup(_portable(design), seed, fault, _clock_limit(interface, len(frames)), str(voltages))
        built = build_icarus(
            [verilog], MIXED_TOP, channels_of(interface), Path(scratch), bench="htmtwin.sim.mixed_bench"
        )
        built = replace(built, environment={**built.environment, POOLER_VARIABLE: json.dumps(asdict(setup))})
        with built.start() as session:
            log, read_back = (session.play(step.burst(interface)) for step in steps)
        with atomic_path(out / voltages.name) as partial:
            shutil.copyfile(voltages, partial)
    replies = read_back.events["m_ctrl"]
    counters = replies.columns["tdata"].view(value_dtype(interface.state_bits, True))[:, 0]
    stages = observe(interface, log, frames.malformed(interface))
    return MixedRun(stages, counters, int(replies.cycles.max(initial=0)), log.fault or read_back.fault)


def _portable(design: BlockDesign) -> dict[str, object]:
    """The design's keys for a process with another working folder."""
    library = design.analog.transistors.library
    absolute = {"analog.transistors.library": str(Path(library).expanduser().absolute())} if library else {}
    return with_keys(design, absolute).resolved()


def _clock_limit(interface: Interface, frames: int) -> int:
    """ngspice must be told an end. No run that does not hang gets this far."""
    return (frames + 3) * interface.patience + 8 * interface.state[0].addresses.size + 2 * SETTLE_CYCLES
