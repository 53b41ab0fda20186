"""Which random traffic suits which core."""

from collections.abc import Callable
from typing import Any

from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.cores.words import ReaderCore, WordCore
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.stimulus.edits import EditTraffic
from htmtwin.sim.stimulus.frames import FrameTraffic
from htmtwin.sim.stimulus.traffic import Traffic
from htmtwin.sim.stimulus.words import ReaderTraffic, WordTraffic

TRAFFIC: dict[type, Callable[[Any, Oracle, Any, int], Traffic]] = {
    FrameCore: FrameTraffic,
    WordCore: lambda core, *given: (EditTraffic if core.design.edits else WordTraffic)(core, *given),
    ReaderCore: ReaderTraffic,
}


def traffic_for(core: AnyCore, oracle: Oracle, workload: Any, seed: int) -> Traffic:
    """A core gets that of its nearest base class. Some of the `workload`, if there is one, is mixed in."""
    return next(TRAFFIC[base] for base in type(core).__mro__ if base in TRAFFIC)(core, oracle, workload, seed)
