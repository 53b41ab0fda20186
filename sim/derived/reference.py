"""The reference core in the fast simulator, with its probes. Any burst can start from an earlier state."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Ints
from htmtwin.hdl.probes.verilog import TOP
from htmtwin.sim.bench.harness import channels_header
from htmtwin.sim.bench.protocol import Burst, Channel, Log
from htmtwin.sim.bench.simulator import Session, Simulator
from htmtwin.sim.bench.verilator import HARNESS, compile_model

PROBES_HEADER = Path(__file__).with_name("probes.h")
FAR = 1 << 62
# What probes.h records of each probe, and what that starts as.
UNSEEN = {"lowest": FAR, "highest": -FAR, "nearest": FAR, "carries": 0, "first_set": FAR, "last_set": -1, "at_reset": 0}
SEEN = np.dtype([(name, np.int64) for name in UNSEEN])
# The states that are kept. No search goes back by more steps than this.
STATES = 16
ORDERS = 6  # the numbers at the start of the shared file


@dataclass(frozen=True)
class Injection:
    """A probe's fault. `hdl.probes.verilog` says what `keep` and `bias` do."""

    probe: int
    keep: int = 0
    bias: int = 0


NO_FAULT = Injection(-1)


class Reference:
    """Position n is the state after n steps of the stimulus that is being put together."""

    def __init__(self, session: Session, shared: Ints, probes: int) -> None:
        self._session, (self._orders, self._watched, seen) = session, np.split(shared, [ORDERS, ORDERS + probes])
        self._seen, self._unseen = seen, np.tile([*UNSEEN.values()], probes)

    def _play(
        self, burst: Burst, start: int | None, end: int | None, fault: Injection = NO_FAULT, watched: int = 0
    ) -> Log:
        places = (-1 if position is None else position % STATES for position in (start, end))
        self._orders[:] = *places, fault.probe, fault.keep, fault.bias, watched
        return self._session.play(burst)

    def start(self, bursts: Sequence[Burst]) -> None:
        """Play these from power-up, to reach position 0."""
        for burst in bursts:
            self._play(burst, None, 0)

    def measure(
        self, bursts: Sequence[Burst], position: int, probes: Ints, unwatched: int = 0
    ) -> tuple[list[Log], NDArray[Any]]:
        """The logs of bursts, and what these probes showed after the first `unwatched`.

        It overwrites the following positions.
        """
        self._watched[: len(probes)], self._seen[:] = probes, self._unseen
        logs = [
            self._play(
                burst, None if done else position, position + done + 1, watched=len(probes) * (done >= unwatched)
            )
            for done, burst in enumerate(bursts)
        ]
        return logs, self._seen.copy().view(SEEN)

    def with_fault(self, bursts: Sequence[Burst], position: int, fault: Injection) -> Iterator[Log]:
        """The logs of bursts with a fault on."""
        for done, burst in enumerate(bursts):
            log = self._play(burst, None if done else position, None, fault)
            self._session.forget_fault()
            yield log


@contextlib.contextmanager
def running_reference(verilog: str, probes: int, channels: Sequence[Channel]) -> Iterator[Reference]:
    """Compile the probed module, or find it in the cache, and start it."""
    bindings, hooks = channels_header(channels, TOP), PROBES_HEADER.read_text()
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
        source, memory = Path(name, f"{TOP}.sv"), Path(name, "probes")
        source.write_text(verilog)
        key = repr(channels) + hooks
        program = compile_model([source], TOP, HARNESS, lambda widths: bindings(widths) + hooks, key, optimise=1)
        shared = np.asarray(np.memmap(memory, np.int64, "w+", shape=ORDERS + probes * (1 + len(UNSEEN))))
        environment = {**os.environ, "HTMTWIN_PROBES": str(memory)}
        with Simulator(TOP, channels, [program], environment, Path(name)).start() as session:
            yield Reference(session, shared, probes)
