"""Running Verilog in Icarus and a circuit in ngspice together, clock by clock."""

import pickle
import tempfile
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from amaranth.lib import wiring

from htmtwin.analog.netlist import Bench
from htmtwin.arrays import Floats, Ints
from htmtwin.compare import Mismatch
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.files import remove_output, write_text
from htmtwin.hdl.cores.mixed import MIXED_TOP
from htmtwin.hdl.export import convert
from htmtwin.hdl.interface import Operation, value_dtype
from htmtwin.hdl.top import Top
from htmtwin.sim.bench.icarus import build_icarus
from htmtwin.sim.circuits.checks import Check, add_checks
from htmtwin.sim.circuits.paper.stimuli import all_images
from htmtwin.sim.circuits.tables import check_rows
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.observed import StageRows, Stages, joined, records
from htmtwin.sim.result import CheckResult
from htmtwin.sim.stimulus.steps import Commands, FrameBatch, Step
from htmtwin.tools import ngspice_library
from htmtwin.trace import write_trace

FOLDER_VARIABLE = "HTMTWIN_LOCK_STEP"
COUPLING, VOLTAGES = "coupling.pickle", "voltages.csv"
OUTPUTS = ("golden.jsonl", "mixed.jsonl", "readings.npz", VOLTAGES)


class Drive(NamedTuple):
    """A source that follows some bits of an output port: an ideal buffer, or converter."""

    port: str
    lowest_bit: int
    bits: int
    volts_per_count: float


@dataclass(frozen=True)
class Coupling:
    """The wires between the halves. A clock lasts `clock_s` in ngspice, and each drive ramps over `edge_s`.

    `senses` gives the nodes of each input port, from bit 0; one above `logic_v` is a 1. `ties` hold other inputs still.

    With `sampling`, a clock is too short to stop ngspice in each. It stops when a drive changes, and after each clock
    in which that output is high, the only ones that are given the senses. While just the drives `resting` are high,
    it also stops after `rest_clocks` and after twice as many, and leaves out the rest of the wait. Each stop logs its
    `clock`, and the `joules` since the last: the charge of each of the `supplies`, times the volts that it is drawn at.
    """

    bench: Bench
    drives: Mapping[str, Drive]
    senses: Mapping[str, Sequence[str]]
    logic_v: float
    clock_s: float
    edge_s: float
    ties: Mapping[str, int] = field(default_factory=dict)
    sampling: str | None = None
    resting: Container[str] = ()
    rest_clocks: int = 0
    supplies: Mapping[str, float] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return ["time_s", *self.bench.probes, *(("clock", "joules") if self.sampling else ())]


@dataclass(frozen=True)
class Observed:
    """What the Verilog's ports showed, and the `state` that was read back from it, as one array.

    `volts` has each probe at every stop of ngspice.
    """

    stages: Stages
    state: Ints
    volts: Mapping[str, Floats]
    clocks: int
    early_end: Mismatch | None


def run_in_lock_step(core: wiring.Component, coupling: Coupling, workload: Workload, out: Path) -> Observed:
    """Send a workload through a core and its circuit, leaving its inputs, htm_mixed.v and voltages.csv in `out`."""
    ngspice_library()
    for name in OUTPUTS:
        remove_output(out / name)
    workload.save_preview(out / "inputs.npz")
    top, ports = Top(core.interface, core, core.pins), FrameCore(core.interface)
    verilog = write_text(out / f"{MIXED_TOP}.v", convert(top, MIXED_TOP))
    labels = np.pad(workload.train.labels, (0, len(workload.test)))
    frames = FrameBatch(all_images(workload), np.arange(len(workload)) < len(workload.train), labels)
    reads = Commands.of(Operation.READ, np.concatenate([array.addresses.ravel() for array in core.interface.state]))
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
        scratch = Path(name)
        (scratch / COUPLING).write_bytes(pickle.dumps(replace(coupling, bench=_portable(coupling.bench))))
        (scratch / VOLTAGES).write_text(",".join(coupling.columns) + "\n")
        built = build_icarus([verilog], MIXED_TOP, ports.channels, scratch, bench=f"{__name__}_bench")
        with replace(built, environment={**built.environment, FOLDER_VARIABLE: name}).start() as session:
            log = session.play(ports.burst(Step(frames, reset_cycles=2)))
            last = log if log.fault else session.play(ports.burst(Step(commands=reads)))
        text = (scratch / VOLTAGES).read_text()
    write_text(out / VOLTAGES, text)
    header, *rows = (line.split(",") for line in text.splitlines())
    replies, fault = last.events["m_ctrl"], last.fault
    return Observed(
        ports.observe(log, frames),
        replies.columns["tdata"].view(value_dtype(core.interface.state_bits, True))[:, 0],
        dict(zip(header, np.array(rows, dtype=float).reshape(-1, len(header)).T, strict=True)),
        int(replies.cycles.max(initial=0)),
        Mismatch(None, None, reason=f"the run ended early ({fault.kind}): {fault.detail}") if fault else None,
    )


def golden_stages(design: PipelineDesign, training: Mapping[str, Ints], testing: Mapping[str, Ints]) -> Stages:
    """A golden pipeline's results for the training frames and then for the test frames, as a bench would see them."""
    return joined(
        (first, {stage: StageRows(np.arange(len(rows)), rows)})
        for train, first, results in ((True, 0, training), (False, len(training.get("sdr", ())), testing))
        for stage in design.frame_stages(train)
        if len(rows := results.get(stage, np.empty(0, dtype=np.int64)))
    )


def write_traces(design: PipelineDesign, golden: Stages, seen: Observed, shared: Container[str], out: Path) -> None:
    """Write golden.jsonl, and in mixed.jsonl the stages that are `shared`: they mean the same in both."""
    for name, stages, wanted in (("golden", golden, golden), ("mixed", seen.stages, shared)):
        order = {stage: size for stage, size in design.stage_lengths.items() if stage in golden and stage in wanted}
        with write_trace(out / f"{name}.jsonl", design, list(order)) as writer:
            writer.write(records(stages, order, 0))


def mixed_result(workload: Workload, seen: Observed, checks: list[Check], **known: Any) -> CheckResult:
    """The result of a run with these checks and the `known` fields. It fails if the run ended early."""
    result = CheckResult(
        frames=len(workload), trained=len(workload.train), test_cycles=seen.clocks, backend="mixed", **known
    )
    if seen.early_end:
        result.comparison.fail(seen.early_end)
    add_checks(result, checks)
    result.details["parts"] = [check.as_dict() for check in checks]
    result.notes.insert(0, f"{result.frames} frames in {seen.clocks:,} clocks, with ngspice and Icarus in lock-step.")
    result.tables = {"Checks": check_rows(result.details["parts"])}
    return result


def _portable(bench: Bench) -> Bench:
    """The bench for a process with another working folder."""
    process = bench.analog.transistors
    if process.library is None:
        return bench
    process = process.model_copy(update={"library": str(Path(process.library).expanduser().absolute())})
    return replace(bench, analog=bench.analog.model_copy(update={"transistors": process}))
