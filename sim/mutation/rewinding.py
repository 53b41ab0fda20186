"""A simulation of a design with planted faults, which can go back to a checkpoint and on from there with some on."""

import bisect
import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.sim.bench.harness import channels_header
from htmtwin.sim.bench.protocol import Burst, Channel, Log
from htmtwin.sim.bench.simulator import Session, Simulator
from htmtwin.sim.bench.verilator import HARNESS, compile_model

HEADER = Path(__file__).with_name("rewinding.h")
# Checkpoints are this many clocks apart, or in a long run this share of the clocks so far, which bounds their memory.
LEAST_CLOCKS_APART, SHARE_APART = 1024, 1 / 128
_NONE = -1


class SimulationBroke(Exception):
    """The simulator stopped, which says nothing of the bench."""


def require_running(log: Log) -> Log:
    if log.fault and log.fault.kind == "stopped":
        raise SimulationBroke(log.fault.detail)
    return log


def build_model(verilog: Path, top: str, channels: Sequence[Channel]) -> Simulator:
    """Compile what `plant` wrote, or find it in the cache. Started as it is, it is an ordinary simulation."""
    bindings, hooks = channels_header(channels, top), f"#define SIGNAL(name) {top}__DOT__##name\n{HEADER.read_text()}"
    program = compile_model([verilog], top, HARNESS, lambda widths: bindings(widths) + hooks, repr(channels) + hooks)
    return Simulator(top, channels, [program], dict(os.environ), verilog.parent)


class Recorder:
    """A bench that keeps the `bursts` which it plays with no fault on, and their `logs`, and can play them again."""

    def __init__(self, session: Session, orders: Any, folder: Path) -> None:
        self._session, self._orders, self._folder, self.channels = session, orders, folder, session.channels
        self.bursts: list[Burst] = []
        self.logs: list[Log] = []
        self.checkpoints: list[int] = []
        self._due = 0

    def play(self, burst: Burst, on_progress: object = None) -> Log:
        clock = self.logs[-1].end if self.logs else 0
        # A burst that was cut leaves beats on offer, which no checkpoint holds.
        saves = clock >= self._due and not (self.bursts and self.bursts[-1].cut_at)
        if saves:
            self.checkpoints.append(len(self.bursts))
            self._due = clock + max(LEAST_CLOCKS_APART, int(clock * SHARE_APART))
        self._orders["save_as"], self._orders["restore"] = len(self.bursts) if saves else _NONE, _NONE
        self.bursts.append(burst)
        self.logs.append(self._session.play(burst))
        return self.logs[-1]

    def acts_at(self) -> dict[int, int]:
        """The first clock so far at which each fault would have changed a signal."""
        lines = (self._folder / "acts.txt").read_text().splitlines()
        return {int(number): int(clock) for number, clock in map(str.split, lines)}

    def checkpoint_before(self, index: int, back: int = 0) -> int:
        """The last burst up to this one that starts at a checkpoint, or that which is `back` checkpoints earlier."""
        return self.checkpoints[max(bisect.bisect_right(self.checkpoints, index) - 1 - back, 0)]

    def replay(self, faults: Collection[int], indexes: Sequence[int], *, quick: bool = False) -> Iterator[Log]:
        """Play these bursts, from the checkpoint of the first, where the faults are turned on.

        A `quick` replay gives up on a burst as soon as it has been silent for longer than it first took.
        """
        self._orders["save_as"] = _NONE
        self._orders["chosen"] = np.isin(np.arange(self._orders["chosen"].size), list(faults))
        self._session.forget_fault()
        for index in indexes:
            burst, took = self.bursts[index], self.logs[index].end - self.logs[index].start
            self._orders["restore"] = index if index == indexes[0] else _NONE
            yield require_running(self._session.play(replace(burst, timeout=took + 1) if quick else burst))


@contextlib.contextmanager
def recording(model: Simulator, count: int) -> Iterator[Recorder]:
    """Start a model that has `count` faults."""
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
        layout = np.dtype([("save_as", np.int64), ("restore", np.int64), ("chosen", np.uint8, count + 1)])
        orders = np.memmap(path := Path(name, "orders"), layout, "w+", shape=1)
        command, environment = [*model.command, "+acts=acts.txt"], {**model.environment, "HTMTWIN_ORDERS": str(path)}
        with replace(model, command=command, environment=environment, folder=Path(name)).start() as session:
            yield Recorder(session, np.asarray(orders), Path(name))
