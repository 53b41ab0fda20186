"""`htm_top`: any design that takes frames."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from amaranth.lib.wiring import Component

from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError, suggestion
from htmtwin.golden.pipeline import Pipeline, build_pipeline
from htmtwin.hdl.export import TOP, export_verilog
from htmtwin.hdl.interface import MALFORMED, Flag, Interface, value_dtype
from htmtwin.hdl.top import build_interface, build_top
from htmtwin.kinds import hardware_of
from htmtwin.sim.bench.protocol import Columns, Log, column
from htmtwin.sim.cores.base import Core
from htmtwin.sim.cores.control import ControlPort, State
from htmtwin.sim.observed import StageRows, Stages, joined, observe, stage_of
from htmtwin.sim.stimulus.steps import FrameBatch

VALUES_PER_STEP = 1 << 21
FLAG_NAMES = {
    Flag.TRAIN: "training",
    Flag.SHORT: "too short",
    Flag.LONG: "too long",
    Flag.UNKNOWN_LABEL: "unknown label",
}


class FrameCore(Core[Workload, FrameBatch]):
    """With `state` the hardware starts from that, and reset keeps what it holds.

    With `stages` only those are compared, only their trace ports are needed, and the control port may be absent.
    """

    top, unit, requests, results = TOP, "frame", "s_axis", "m_axis"

    def __init__(
        self,
        interface: Interface,
        state: Mapping[str, Ints] | None = None,
        stages: Sequence[str] | None = None,
        *,
        control: bool = True,
    ) -> None:
        self.interface, self.state, self.design = interface, state, interface.design
        self.max_stall_cycles, self.reset_clears = interface.max_stall_cycles, state is None
        lengths = interface.design.stage_lengths
        self._repeats = {trace.name: trace.stage for trace in interface.traces if trace.repeats_result}
        self._stages = [stage.strip().lower() for stage in stages or ()]
        for stage in self._stages:
            if stage not in lengths:
                raise InputError(f"unknown stage '{stage}'; {suggestion(stage, lengths)}")
        self.checked = {stage: length for stage, length in lengths.items() if not stages or stage in self._stages}
        self.checked |= {"flags": 1, "saturations": 1}
        if stages:
            self.traces = [trace for trace in interface.pooler_and_memory_traces if trace.stage in self._stages]
        else:
            self.traces = interface.traces
            self.checked |= {repeat: lengths[stage] for repeat, stage in self._repeats.items()}
        self.streams = [stream for stream in interface.streams if control or stream.name.endswith("_axis")]
        layout = interface.state, interface.state_bits, interface.address_bits, interface.unmapped, interface.padding
        self.control = ControlPort("s_ctrl", "m_ctrl", *layout) if control else None
        self.control_optional = bool(stages)

    def without_control(self) -> "FrameCore":
        return FrameCore(self.interface, self.state, self._stages, control=False)

    def reference(self) -> tuple["FrameCore", Component]:
        design = self.interface.design
        blank = None if self.state is None else build_pipeline(design).state
        return type(self)(self.interface, blank), build_top(design, blank)

    @property
    def skipped(self) -> list[str]:
        stages = [f"stage {stage}" for stage in self.design.stage_lengths if stage not in self.checked]
        repeats = [" and ".join(self._repeats)] if self._stages and not stages else []
        return stages + repeats + ([] if self.control else ["the control port"])

    def untried(self, workload: Workload) -> list[str]:
        tried = {"training": len(workload.train) or not self.interface.learns, "matching": len(workload.test)}
        return [job for job, done in tried.items() if not done]

    def export(self, folder: Path, name: str = "") -> Path:
        return export_verilog(self.interface.design, folder, self.state, name).verilog

    def golden(self) -> Pipeline:
        return build_pipeline(self.interface.design, self.state)

    def counts(self, workload: Workload) -> tuple[int, int]:
        return len(workload.train), len(workload.test)

    def batches(self, workload: Workload, size: int | None = None) -> Iterator[FrameBatch]:
        values = sum(self.design.stage_lengths.values()) + math.prod(self.interface.design.image.shape)
        size = size or max(1, VALUES_PER_STEP // values)
        yield from (FrameBatch.training(images, labels) for _, images, labels in workload.train.batches(size))
        yield from (FrameBatch.matching(images) for _, images, _ in workload.test.batches(size))

    def preload(self, workload: Workload, seed: int) -> State | None:
        """A core that cannot learn gets what the host learns from the training frames."""
        design = self.interface.design
        if self.state is not None or not len(workload.train) or not (trainer := hardware_of(design).host_trainer):
            return None
        if self.control is None:
            raise InputError("this design cannot learn and has no control port to be loaded through; give --model")
        return trainer(design, workload.train.images(), workload.train.labels, seed)

    def trains(self, batch: FrameBatch) -> bool:
        return bool(batch.train.any()) or self.interface.design.matching_changes_state

    def request_beats(self, batch: FrameBatch) -> Ints:
        return batch.lengths(self.interface)

    def beats(self, batch: FrameBatch) -> dict[str, Columns]:
        return {"s_axis": batch.columns(self.interface)}

    def sent(self, log: Log) -> FrameBatch:
        sent, design = log.events["s_axis"], self.interface.design
        bounds = np.append(0, np.flatnonzero(sent.numbers("tlast")) + 1)
        pixels = sent.columns["tdata"].view(value_dtype(self.interface.pixel_bits, False)) & design.image.max_pixel
        beats = np.minimum(bounds[:-1, None] + np.arange(design.frame_beats), bounds[1:, None] - 1)
        user = sent.numbers("tuser")[bounds[:-1]].astype(np.int64)
        return FrameBatch(pixels[beats].reshape(-1, *design.image.shape), user & 1 == 1, user >> 1, np.diff(bounds))

    def expect(self, golden: Pipeline, batch: FrameBatch) -> Stages:
        flags, runs, start = batch.flags(self.interface), [], 0
        for kind, run in itertools.groupby(np.where(flags & MALFORMED, MALFORMED, flags).tolist()):
            count = len(list(run))
            images, labels = batch.images[start : start + count], batch.labels[start : start + count]
            if kind == MALFORMED:
                results: dict[str, Ints] = {"saturations": np.zeros((count, 1), dtype=np.int64)}
            else:
                given = golden.train(images, labels) if kind else golden.match(images)
                parts = self.interface.design.result_lengths(bool(kind))
                results = {stage: given[stage] for stage in (*self.design.frame_stages(bool(kind)), *parts)}
                results |= {repeat: given[stage] for repeat, stage in self._repeats.items() if stage in parts}
            frames = np.arange(count)
            runs.append((start, {s: StageRows(frames, rows) for s, rows in results.items() if s in self.checked}))
            start += count
        return joined(runs) | {"flags": StageRows(np.arange(len(batch)), flags[:, None])}

    def observe(self, log: Log, batch: FrameBatch | None) -> Stages:
        malformed = batch.malformed(self.interface) if batch else np.zeros(0, dtype=bool)
        stages = observe(self.interface, log, malformed)
        # Parts of a result that are not compared must still be there, at their full length.
        unchecked = [stage for stage in self._repeats.values() if stage not in self.checked]
        for stage in unchecked:
            rows = stages.pop(stage)
            odd = [row for row, values in enumerate(rows.values) if len(values) != self.design.stage_lengths[stage]]
            if odd:
                stages[stage] = StageRows(rows.frames[odd], [rows.values[row] for row in odd])
        return stages

    def implied(self, observed: Stages, sent: FrameBatch) -> Stages:
        copies = [name for name in self._repeats if name in observed]
        flags, clamped = sent.flags(self.interface), observed["saturations"]
        return {
            "flags": StageRows(np.arange(len(flags)), flags[:, None]),
            **{name: observed[name.removeprefix("trace_")] for name in copies},
            "saturations": StageRows(clamped.frames, [np.resize(values, 1) for values in clamped.values]),  # one beat
        }

    def channel_of(self, stage: str) -> str:
        return next((trace.name for trace in self.traces if stage_of(trace) == stage), self.results)

    def result_columns(self, stages: Stages) -> Columns:
        flags = np.ravel(stages["flags"].values)
        results = [self._result(stages, frame) for frame in range(len(flags))]
        lengths = list(map(len, results))
        return {
            "tdata": column(np.concatenate(results), self.interface.result_bits),
            "tlast": column(np.isin(np.arange(sum(lengths)) + 1, np.cumsum(lengths)), 1),
            "tuser": column(flags.repeat(lengths), len(Flag)),
        }

    def describe(self, batch: FrameBatch, index: int) -> str:
        frame = batch.part(index, index + 1)
        flags, beats = frame.flags(self.interface)[0], frame.lengths(self.interface)[0]
        if flags & (Flag.SHORT | Flag.LONG):
            whole = self.interface.design.frame_beats
            return f"a too-{'short' if beats < whole else 'long'} frame (length {beats:,}, not {whole:,})"
        if flags & Flag.TRAIN:
            return f"a training frame with the {'unknown ' * bool(flags & Flag.UNKNOWN_LABEL)}label {frame.labels[0]}"
        return "a frame to match"

    def contrast(self, expected: Stages, observed: Stages, frame: int) -> str | None:
        owed, got = (stages["flags"].of_frame(frame) if "flags" in stages else None for stages in (expected, observed))
        if owed is None or got is None:
            return None
        lengths, beats = self.interface.design.result_lengths, len(self._result(observed, frame))
        wanted = 1 if owed[0] & MALFORMED else sum(lengths(bool(owed[0])).values())
        all_seen = got[0] & MALFORMED or lengths(bool(got[0])).keys() <= self.checked.keys()
        if beats != wanted and all_seen:
            return f"gave {beats:,} result beat{'s' * (beats != 1)}, expected {wanted:,}"
        if got[0] != owed[0]:
            return f"came back with {_flag_names(got[0])}, expected {_flag_names(owed[0])}"
        return None

    def pictures(self, batch: FrameBatch) -> dict[str, Ints]:
        described = {"labels": batch.labels, "flags": batch.flags(self.interface), "beats": self.request_beats(batch)}
        return {"frames": np.arange(len(batch)), "images": batch.images, **described}

    def _result(self, stages: Stages, frame: int) -> Ints:
        parts = (stages[stage].of_frame(frame) for stage in ("saturations", *self._repeats.values()) if stage in stages)
        return np.concatenate([np.zeros(0, dtype=np.int64), *(part for part in parts if part is not None)])


def frame_core(
    design: PipelineDesign, state: Mapping[str, Ints] | None = None, stages: Sequence[str] | None = None
) -> FrameCore:
    """The `sim_core` of a kind that names no other."""
    return FrameCore(build_interface(design), state, stages)


def _flag_names(flags: int) -> str:
    if flags < 0:
        return "flags that change from beat to beat"
    names = [f"'{name}'" for flag, name in FLAG_NAMES.items() if flags & flag]
    return f"the flag{'s' * (len(names) > 1)} {' and '.join(names)}" if names else "no flag"
