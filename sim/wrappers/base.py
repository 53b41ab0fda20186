"""What the check needs of any wrapper."""

import random
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.errors import InputError
from htmtwin.hdl.interface import Port
from htmtwin.sim.bench.protocol import Burst, Channel, Columns, Fault
from htmtwin.sim.bench.simulator import Session
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.check import Player
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.result import CheckResult

ADAPTER = "htmtwin_adapter"


class Violation(Exception):
    """A wrapper broke a rule of its own at this clock cycle."""

    def __init__(self, reason: str, cycle: int) -> None:
        self.fault = Fault("stopped", cycle, detail=reason)


class Wrapper(ABC):
    """The module `top` around `core`. It has `ports`, of which it may lack the `optional` ones.

    In a simulation it sits in a module `ADAPTER`, whose `channels` a bench drives. `adapt` then turns the core's bursts
    into bursts on those, and their logs back into the core's, so the same traffic and scoreboard serve. A rule of the
    wrapper's own that is broken becomes the log's fault. A frame takes about `slowdown` times as long as in the core.
    """

    top: str
    ports: Sequence[Port]
    optional: Collection[str] = ()
    channels: Sequence[Channel]
    slowdown: int

    def __init__(self, core: FrameCore) -> None:
        if core.traces:
            raise InputError(f"{self.top} has no trace ports, so its stage {core.traces[0].stage} cannot be compared")
        self.core, self.interface = core, core.interface

    @abstractmethod
    def sources(self, given: Sources | None, folder: Path) -> Sources:
        """The files to simulate: those that are `given`, and exports in `folder` for what they lack."""

    @abstractmethod
    def adapter(self, inner: str, ports: Collection[str]) -> str:
        """The Verilog of `ADAPTER` around the module `inner`, which has these of our ports."""

    @abstractmethod
    def adapt(self, session: Session) -> Player:
        """A running simulation of `ADAPTER`, as if it were one of the core."""

    def note_limits(self, result: CheckResult) -> None:  # noqa: B027 (most have none)
        """Take out of a result the goals that nothing could meet through these ports."""


def choices_for(burst: Burst) -> random.Random:
    """Random choices that depend only on what a burst sends, so that a replay or a sweep of resets repeats them."""
    seed = 0
    for columns in burst.beats.values():
        for values in columns.values():
            seed = zlib.crc32(np.ascontiguousarray(values).data, seed)
    return random.Random(seed)


def frames_of(columns: Columns) -> list[Columns]:
    """A stream's beats, packet by packet."""
    ends = (np.flatnonzero(columns["tlast"]) + 1).tolist() if columns else []
    spans = map(slice, [0, *ends], ends)
    return [{name: values[span] for name, values in columns.items()} for span in spans]


def numbers(values: Bytes) -> list[int]:
    """The values of a field."""
    return [int.from_bytes(row, "little") for row in map(bytes, values)]


def clocks(cycles: Sequence[int]) -> Ints:
    return np.array(cycles, dtype=np.int64)
