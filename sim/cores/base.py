"""What the check loop needs from any core."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from amaranth.lib.wiring import Component

from htmtwin.arrays import Ints
from htmtwin.hdl.interface import Port, Stream, TracePort, top_ports
from htmtwin.sim.bench.protocol import Burst, Channel, Columns, Log
from htmtwin.sim.cores.control import ControlPort, State
from htmtwin.sim.observed import Stages
from htmtwin.sim.stimulus.steps import Batch, Step
from htmtwin.trace import Staged

# Clocks that a design may keep the bench waiting, beyond the longest that htmtwin's own hardware can.
DEFAULT_TIMEOUT = 100_000

WorkloadT = TypeVar("WorkloadT")
BatchT = TypeVar("BatchT", bound=Batch)


class Golden(Protocol):
    """A golden model. Writing to the arrays of `state` is the same as loading the hardware."""

    state: dict[str, Ints]

    def clear(self) -> None: ...


class Core(ABC, Generic[WorkloadT, BatchT]):
    """A top module that answers each packet on `requests`, a frame or a word, with one on `results`, in order.

    `checked` gives the length of each kind of record that is compared: the design's stages, or some of them, and what
    the ports show besides. `max_stall_cycles` is the longest that htmtwin's own hardware keeps a bench waiting.
    """

    top: str
    unit: str
    design: Staged
    requests: str
    results: str
    streams: Sequence[Stream]
    traces: Sequence[TracePort] = ()
    control: ControlPort | None
    control_optional = False
    checked: dict[str, int]
    max_stall_cycles: int
    reset_clears: bool

    @abstractmethod
    def export(self, folder: Path, name: str = "") -> Path:
        """Write htmtwin's own Verilog of this core. `name` prefixes every module."""

    @abstractmethod
    def golden(self) -> Golden:
        """A new golden model, holding what the hardware starts from."""

    @abstractmethod
    def counts(self, workload: WorkloadT) -> tuple[int, int]:
        """The numbers of training and of test frames."""

    @abstractmethod
    def batches(self, workload: WorkloadT, size: int | None = None) -> Iterator[BatchT]:
        """A workload in pieces that fit in memory, training first."""

    @abstractmethod
    def beats(self, batch: BatchT) -> dict[str, Columns]:
        """What to send, by source."""

    @abstractmethod
    def sent(self, log: Log) -> BatchT:
        """The frames or words that a recording shows going in whole: the reverse of `beats`."""

    @abstractmethod
    def expect(self, golden: Any, batch: BatchT) -> Stages:
        """Take a golden model through a batch, and give the records that the hardware owes."""

    @abstractmethod
    def observe(self, log: Log, batch: BatchT | None) -> Stages:
        """The records on the ports, read without the golden model."""

    @abstractmethod
    def result_columns(self, stages: Stages) -> Columns:
        """The beats on `results` that carry these records."""

    @abstractmethod
    def describe(self, batch: BatchT, index: int) -> str:
        """One frame or word in plain words."""

    def trains(self, batch: BatchT) -> bool:
        """Whether a batch has training frames, which may change the state."""
        return False

    def request_beats(self, batch: BatchT) -> Ints:
        """The length of each packet on `requests`."""
        return np.ones(len(batch), dtype=np.int64)

    def preload(self, workload: WorkloadT, seed: int) -> State | None:
        """What to write through the control port before the workload."""
        return None

    def channel_of(self, stage: str) -> str:
        """Where the records of this kind are seen."""
        return self.results

    def contrast(self, expected: Stages, observed: Stages, frame: int) -> str | None:
        """How a frame's result is wrong, if that can be said better than by its first wrong value."""
        return None

    def implied(self, observed: Stages, sent: BatchT) -> Stages:
        """The records that no trace holds, but that follow from what was sent and from the other ports."""
        return {}

    @property
    def result_fields(self) -> Sequence[tuple[str, int, int]]:
        """The name, lowest bit and width of each field of a result's TDATA, if it has several."""
        return ()

    def pictures(self, batch: BatchT) -> dict[str, Ints]:
        """A batch's frames, as arrays for the report."""
        return {}

    def reference(self) -> "tuple[Core[WorkloadT, BatchT], Component] | None":
        """This core with all its ports and a blank state, and htmtwin's own hardware of it, to measure coverage on."""
        return None

    def without_control(self) -> "Core[WorkloadT, BatchT]":
        """The same core with its optional control port left out."""
        raise NotImplementedError

    def untried(self, workload: WorkloadT) -> list[str]:
        """What the core can do, but this workload alone does not ask of it."""
        return []

    @property
    def skipped(self) -> list[str]:
        """What the check of this core leaves out."""
        return []

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        return top_ports(*self.streams, *self.traces)

    @cached_property
    def channels(self) -> list[Channel]:
        optional = (self.control.source, self.control.sink) if self.control and self.control_optional else ()
        streams = [
            Channel(
                stream.name,
                "source" if stream.is_input else "sink",
                {name: bits for name, (bits, _) in stream.fields.items()},
                stream.name in optional,
            )
            for stream in self.streams
        ]
        taps = [Channel(t.name, "tap", {"valid": 1, "done": 1, "data": t.ports[-1].width}) for t in self.traces]
        return streams + taps

    def burst(self, step: Step, timeout: int | None = None) -> Burst:
        """A step as a bench takes it."""
        frames: Any = step.frames
        beats = self.beats(frames) if frames else {}
        packets = dict.fromkeys([self.results, *(trace.name for trace in self.traces)], step.frame_count)
        if step.commands:
            assert self.control is not None
            beats[self.control.source] = self.control.columns(step.commands)
            packets[self.control.sink] = len(step.commands)
        timeout = timeout or DEFAULT_TIMEOUT + self.max_stall_cycles
        return Burst(beats, packets, step.pauses, step.reset_cycles, timeout, step.settle, step.cut_at, step.sinks_wait)


AnyCore = Core[Any, Any]
