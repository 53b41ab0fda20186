"""Test vectors from the golden model, with a plain Verilog bench that checks a design against them."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.files import atomic_path, write_text
from htmtwin.golden.run import run_golden
from htmtwin.hdl.export import export_verilog
from htmtwin.hdl.interface import Interface, Operation, Stream, TracePort
from htmtwin.hdl.sparse_trace import SparseTracePort
from htmtwin.hdl.templating import render
from htmtwin.hdl.top import build_interface
from htmtwin.sim.check import FIRST_RESET_CYCLES
from htmtwin.sim.corners import CornerSteps
from htmtwin.sim.observed import PORT_CHECKS, Stages
from htmtwin.sim.oracle import Expectation, Oracle
from htmtwin.sim.protocol import Columns, column
from htmtwin.sim.steps import SETTLE_CYCLES, Commands, FrameBatch, Step

BENCH = "htm_bench.v"
MOST_READ_BACK = 4096  # a larger state is sampled, since an event-driven simulator would need minutes for it


@dataclass(frozen=True)
class Vectors:
    """What was exported. `frames` counts the workload's and the corner cases'."""

    top: str
    bench: Path
    verilog: Path
    trace: Path
    files: list[Path]
    frames: int


class _VectorFile:
    """Lines of hexadecimal numbers, with the length and CRC by which the bench knows the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.length = self.crc = 0

    def write(self, lines: Iterable[Iterable[int]]) -> None:
        text = "".join(" ".join(f"{number:x}" for number in line) + "\n" for line in lines).encode()
        self._file.write(text)
        self.length, self.crc = self.length + len(text), zlib.crc32(text, self.crc)


def export_vectors(
    design: PipelineDesign,
    workload: Workload,
    folder: Path,
    *,
    state: Mapping[str, Ints] | None = None,
    name: str = "",
    seed: int = 0,
    corner_rounds: int = 1,
) -> Vectors:
    """Write the Verilog, the bench and its vectors: the workload, a read-back, and the corner cases.

    Every expected value comes from the golden model; nothing is simulated. golden.jsonl is the workload's trace.
    """
    if len(workload) == 0:
        raise InputError("there are no frames to run, so nothing would be checked")
    export = export_verilog(design, folder, state, name)
    interface = build_interface(design)
    oracle = Oracle(interface, state)
    names = ["steps", *(stream.name for stream in interface.streams), *(trace.name for trace in interface.traces)]
    paths = [folder / f"{name}.hex" for name in names]
    with ExitStack() as stack:
        opened = (stack.enter_context(stack.enter_context(atomic_path(path)).open("wb")) for path in paths)
        files = dict(zip(names, map(_VectorFile, opened), strict=True))
        for file in files.values():
            file.write([[]])  # so that no whole file is an empty one
        patterns = [_write_step(interface, step, oracle.expect(step), files) for step in _workload_steps(workload)]
        later = list(_later_steps(interface, workload, seed, corner_rounds, reset_clears=state is None))
        patterns += [_write_step(interface, step, oracle.expect(step), files) for step in later]
    bench = render(
        "htmtwin.sim",
        f"{BENCH}.j2",
        top=export.top,
        ports=[port for port in interface.ports if port.name not in ("clk", "rst")],
        streams=interface.streams,
        traces=interface.traces,
        files=files,
        steps=len(patterns),
        workload_steps=len(patterns) - len(later),
        longest_pattern=max(patterns),
        settle=SETTLE_CYCLES,
    )
    run_golden(design, workload, trace := folder / "golden.jsonl", state)
    frames = len(workload) + sum(step.frame_count for step in later)
    return Vectors(export.top, write_text(folder / BENCH, bench), export.verilog, trace, paths, frames)


def _workload_steps(workload: Workload) -> Iterator[Step]:
    yield Step(reset_cycles=FIRST_RESET_CYCLES)
    for _, images, labels in workload.train.batches():
        yield Step(FrameBatch.training(images, labels))
    for _, images, _ in workload.test.batches():
        yield Step(FrameBatch.matching(images))


def _later_steps(
    interface: Interface, workload: Workload, seed: int, corner_rounds: int, *, reset_clears: bool
) -> Iterator[Step]:
    addresses = np.concatenate([array.addresses.ravel() for array in interface.state])
    yield Step(
        commands=Commands.of(Operation.READ, np.random.default_rng(seed).permutation(addresses)[:MOST_READ_BACK])
    )
    examples = np.concatenate([frames.images(slice(8)) for frames in (workload.train, workload.test)])
    for round_ in range(corner_rounds):
        yield from CornerSteps(interface, examples, seed + round_, reset_clears=reset_clears)


def _write_step(interface: Interface, step: Step, expectation: Expectation, files: Mapping[str, _VectorFile]) -> int:
    """Append a step to every file, and return the length of its pattern of pauses."""
    burst, replies = step.burst(interface), expectation.replies
    columns = burst.beats | {
        "m_ctrl": {"tdata": column(replies[:, 0], interface.state_bits), "tuser": column(replies[:, 1], 1)}
    }
    if step.frames and step.frame_count:
        columns["m_axis"] = _results(interface, expectation.stages)
        for trace in interface.traces:
            files[trace.name].write(_trace_lines(trace, expectation.stages, step.frames.malformed(interface)))
    counts = []
    for stream in interface.streams:
        beats = _beats(stream, columns[stream.name])[: step.cut_after or None] if stream.name in columns else []
        files[stream.name].write([beat] for beat in beats)
        counts.append(len(beats))
    length = max(map(len, step.pauses.values()), default=1)
    pauses = sum(
        np.resize(step.pauses.get(stream.name, False), length).astype(int) << bit
        for bit, stream in enumerate(interface.streams)
    )
    heading = [step.reset_cycles, not step.cut_after, burst.patience, step.frame_count, *counts, length]
    files["steps"].write([heading + np.ravel(pauses).tolist()])
    return length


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


def _by_frame(stages: Stages, stage: str) -> dict[int, Ints]:
    return dict(zip(stages[stage].frames.tolist(), stages[stage].values, strict=True)) if stage in stages else {}


def _results(interface: Interface, stages: Stages) -> Columns:
    flags, *parts = (_by_frame(stages, stage) for stage in ("flags", "saturations", "score", "winner"))
    results = [np.concatenate([np.ravel(part[frame]) for part in parts if frame in part]) for frame in flags]
    lengths = list(map(len, results))
    return {
        "tdata": column(np.concatenate(results), interface.result_bits),
        "tlast": column(np.isin(np.arange(sum(lengths)) + 1, np.cumsum(lengths)), 1),
        "tuser": column(np.repeat(list(flags.values()), lengths), 8),
    }


def _trace_lines(trace: TracePort, stages: Stages, malformed: Bools) -> Iterator[list[int]]:
    """htm_bench_parts.v gives the format."""
    expected = _by_frame(stages, trace.name if trace.name in PORT_CHECKS else trace.stage)
    padding = _packed(-(trace.order < 0).astype(int), trace.slot_bits)
    for frame, is_malformed in enumerate(malformed):
        if frame not in expected:
            yield [0 if is_malformed and trace.speculative else 1]
        elif isinstance(trace, SparseTracePort):
            places = np.flatnonzero(expected[frame])
            yield [2 + len(places)]
            yield from ([int(place) + 1, int(expected[frame][place]) % (1 << trace.slot_bits)] for place in places)
        else:
            yield [1 + len(trace.order)]
            beats = _packed(np.append(expected[frame], 0)[trace.order], trace.slot_bits)
            yield from ([beat, unused] for beat, unused in zip(beats, padding, strict=True))


def _packed(slots: Ints, bits: int) -> list[int]:
    """(beats, slots) as one number a beat."""
    rows = np.packbits(slots & 1, axis=1, bitorder="little") if bits == 1 else slots.astype(f"<i{bits // 8}")
    return [int.from_bytes(row.tobytes(), "little") for row in rows]
