"""Test vectors from the golden model, with a plain Verilog bench that checks a design against them."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.bits import pack_rows
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.files import all_or_none, atomic_path, write_text
from htmtwin.hdl.blocks.sparse_trace import SparseTracePort
from htmtwin.hdl.export import module_name
from htmtwin.hdl.interface import MALFORMED, Operation, Port, Stream, TracePort
from htmtwin.hdl.templating import render
from htmtwin.kinds import kind_of
from htmtwin.sim.bench.protocol import Columns
from htmtwin.sim.cores.base import DEFAULT_TIMEOUT, AnyCore
from htmtwin.sim.observed import Stages, records, stage_of
from htmtwin.sim.oracle import Expectation, Oracle
from htmtwin.sim.result import CORNERS, READ_BACK, WORKLOAD
from htmtwin.sim.stimulus.kinds import traffic_for
from htmtwin.sim.stimulus.steps import FIRST_RESET_CYCLES, Commands, Step, random_pauses
from htmtwin.trace import stages_present, write_trace

BENCH = "htm_bench.v"


@dataclass(frozen=True)
class Vectors:
    """What was exported. `frames` counts the workload's and the corner cases'."""

    top: str
    bench: Path
    verilog: Path
    trace: Path
    files: list[Path]
    frames: int


def export_vectors(
    design: PipelineDesign,
    workload: Workload,
    folder: Path,
    *,
    state: Mapping[str, Ints] | None = None,
    stages: Sequence[str] | None = None,
    **settings: Any,
) -> Vectors:
    """`export_core_vectors` for a design's `htm_top`, which starts from `state`.

    With `stages` the bench needs only the pixel and result streams, and the trace ports of those stages.
    """
    core = whole = kind_of(design).sim_core(design, state)
    if stages:
        core = kind_of(design).sim_core(design, state, [*stages, *design.result_stages]).without_control()
    spare_ports = [port for port in whole.ports if port not in core.ports]
    return export_core_vectors(core, workload, folder, spare_ports=spare_ports, **settings)


@all_or_none()
def export_core_vectors(
    core: AnyCore,
    workload: Any,
    folder: Path,
    *,
    name: str = "",
    seed: int = 0,
    corner_rounds: int = 1,
    spare_ports: Sequence[Port] = (),
) -> Vectors:
    """Write the Verilog, the bench and its vectors: the workload, a read-back, and the corner cases.

    Every expected value comes from the golden model; nothing is simulated. golden.jsonl is the workload's trace.
    The design may have or lack `spare_ports`.
    """
    if not sum(counts := core.counts(workload)):
        raise InputError(f"there are no {core.unit}s to run, so nothing would be checked")
    verilog, top, oracle = core.export(folder, name), module_name(core.top, name), Oracle(core)
    lengths = {stage: length for stage, length in core.design.stage_lengths.items() if stage in core.checked}
    stages = [stage for stage in stages_present(core.design, *counts) if stage in lengths]
    with ExitStack() as stack:
        script = _Script(core, folder, stack)
        writer = stack.enter_context(write_trace(trace := folder / "golden.jsonl", core.design, stages, counts))
        for step in _workload_steps(core, oracle, workload, seed):
            writer.write(records((expectation := oracle.expect(step)).stages, lengths, script.frames))
            script.append(step, expectation)
        workload_steps = script.steps
        if core.control:
            step = Step(commands=Commands.of(Operation.READ, core.control.addresses), name=READ_BACK)
            script.append(step, oracle.expect(step))
        for step in traffic_for(core, oracle, workload, seed).fixed_steps(corner_rounds) if corner_rounds else ():
            script.append(step, oracle.expect(step))
    bench = render(
        "htmtwin.sim",
        f"{BENCH}.j2",
        top=top,
        verilog=verilog.name,
        ports=[port for port in core.ports if port.name not in ("clk", "rst")],
        spare_ports=spare_ports,
        fields={stream.name: list(_fields(core, stream)) for stream in core.streams},
        workload_steps=workload_steps,
        timeout=DEFAULT_TIMEOUT + core.max_stall_cycles,
        skipped=core.skipped + [CORNERS] * (corner_rounds == 0),
        **{key: getattr(core, key) for key in ("streams", "traces", "results", "unit")},
        **{key: getattr(script, key) for key in ("files", "steps", "purposes", "longest_pattern")},
    )
    paths = [folder / f"{name}.hex" for name in script.files]
    return Vectors(top, write_text(folder / BENCH, bench), verilog, trace, paths, script.frames)


def _workload_steps(core: AnyCore, oracle: Oracle, workload: Any, seed: int) -> Iterator[Step]:
    yield Step(reset_cycles=FIRST_RESET_CYCLES, name="the first reset")
    if (state := core.preload(workload, seed)) is not None and core.control:
        yield Step(commands=core.control.writes(oracle.snapshot(), state), name="loading the state")
    random = np.random.default_rng(seed)
    for batch in core.batches(workload):
        # Results are held up, the first for certain, so that the workload alone fails a design that ignores TREADY.
        pauses = random_pauses(random, [stream.name for stream in core.streams], 0.1)
        yield Step(batch, pauses=pauses | {core.results: np.r_[True, random.random(249) < 0.5, False]}, name=WORKLOAD)


class _Field(NamedTuple):
    """Some bits of a beat, as a failure names them."""

    name: str
    low: int
    width: int


def _fields(core: AnyCore, stream: Stream) -> Iterator[_Field]:
    low = 0
    for signal, (width, _) in stream.fields.items():
        if core.result_fields and (stream.name, signal) == (core.results, "tdata"):
            yield from (_Field(f"{stream.name}_tdata ({name})", *bits) for name, *bits in core.result_fields)
        else:
            yield _Field(f"{stream.name}_{signal}", low, width)
        low += width


class _VectorFile:
    """Lines of hexadecimal numbers, with the length and CRC by which the bench knows the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.length = self.crc = 0
        self.write([[]])  # so that no whole file is an empty one

    def write(self, lines: Iterable[Iterable[int]]) -> None:
        text = "".join(" ".join(f"{number:x}" for number in line) + "\n" for line in lines).encode()
        self._file.write(text)
        self.length, self.crc = self.length + len(text), zlib.crc32(text, self.crc)


class _Script:
    """The files of a bench, one for each channel and one of steps. The templates give their formats."""

    def __init__(self, core: AnyCore, folder: Path, stack: ExitStack) -> None:
        self._core, self.files = core, dict[str, _VectorFile]()
        for name in ("steps", *(channel.name for channel in core.channels)):
            partial = stack.enter_context(atomic_path(folder / f"{name}.hex"))
            self.files[name] = _VectorFile(stack.enter_context(partial.open("wb")))
        self.purposes: dict[str, int] = {}
        self.steps = self.frames = self.longest_pattern = 0

    def append(self, step: Step, expectation: Expectation) -> None:
        core, frames = self._core, 0 if step.cut_at else step.frame_count
        columns, notes = dict(core.burst(step).beats), {}
        if frames:
            columns[core.results] = results = core.result_columns(expectation.stages)
            last = results["tlast"][:, 0].astype(int) if "tlast" in results else np.ones(frames, dtype=int)
            notes[core.results] = self.frames + np.cumsum(last) - last
            for trace in core.traces:
                malformed = np.ravel(expectation.stages["flags"].values) & MALFORMED != 0
                self.files[trace.name].write(_trace_lines(trace, expectation.stages, malformed))
        if core.control and step.commands and not step.cut_at:
            columns[core.control.sink] = core.control.reply_columns(expectation.replies)
            notes[core.control.sink] = 4 * step.commands.addresses + step.commands.operations
        counts = []
        for stream in core.streams:
            beats = _beats(stream, columns[stream.name]) if stream.name in columns else []
            noted = [notes[stream.name].tolist()] if stream.name in notes else []
            self.files[stream.name].write(zip(beats, *noted, strict=True))
            counts.append(len(beats))
        length = max(map(len, step.pauses.values()), default=1)
        pauses = sum(
            np.resize(step.pauses.get(stream.name, False), length).astype(int) << bit
            for bit, stream in enumerate(core.streams)
        )
        # A step's name goes into a Verilog string.
        purpose = self.purposes.setdefault(re.sub(r"[^\w ,()\[\]-]", "", step.name, flags=re.ASCII), len(self.purposes))
        heading = [purpose, step.reset_cycles, step.cut_at, step.settle, frames, *counts, length]
        self.files["steps"].write([heading + np.ravel(pauses).tolist()])
        self.steps, self.frames = self.steps + 1, self.frames + frames
        self.longest_pattern = max(self.longest_pattern, length)


def _beats(stream: Stream, columns: Columns) -> list[int]:
    """Each beat as one number, TDATA in the low bits."""
    beats, shift = [0] * len(columns["tdata"]), 0
    for field, (bits, _) in stream.fields.items():
        beats = [
            beat | int.from_bytes(row, "little") << shift
            for beat, row in zip(beats, map(bytes, columns[field]), strict=True)
        ]
        shift += bits
    return beats


def _trace_lines(trace: TracePort, stages: Stages, malformed: Bools) -> Iterator[list[int]]:
    rows, padding = stages.get(stage_of(trace)), pack_rows(-(trace.order < 0).astype(int), trace.slot_bits)
    for frame, is_malformed in enumerate(malformed):
        if rows is None or (expected := rows.of_frame(frame)) is None:
            yield [0 if is_malformed and trace.speculative else 1]
        elif isinstance(trace, SparseTracePort):
            places = np.flatnonzero(expected)
            yield [2 + len(places)]
            yield from ([int(place) + 1, int(expected[place]) % (1 << trace.slot_bits)] for place in places)
        else:
            yield [1 + len(trace.order)]
            beats = pack_rows(np.append(expected, 0)[trace.order], trace.slot_bits)
            yield from ([beat, unused] for beat, unused in zip(beats, padding, strict=True))
