"""From Verilog files to a simulation that speaks a core's channels, in a simulator that suits the job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from htmtwin import tools
from htmtwin.errors import InputError, MissingTool
from htmtwin.hdl.interface import Port
from htmtwin.progress import announce
from htmtwin.sim.bench.icarus import build_icarus, elaborate_icarus
from htmtwin.sim.bench.protocol import Channel, inputs_of
from htmtwin.sim.bench.shell import SHELL, fit
from htmtwin.sim.bench.simulator import Simulator, check_ports
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.bench.usage import Usage, usage_of
from htmtwin.sim.bench.verilator import build_fast, elaborate_fast
from htmtwin.sim.cores.base import AnyCore

SimulatorName = Literal["icarus", "fast"]
BUILDERS: dict[str, Callable[..., Simulator]] = {"icarus": build_icarus, "fast": build_fast}
_ELABORATORS = {"icarus": elaborate_icarus, "fast": elaborate_fast}

# Icarus's time grows with the clocks and with the size of the Verilog. Their product comes to about this in the time
# that Verilator takes to build a design, and soon to minutes.
WORTH_COMPILING = 1e11
LEAST_VERILOG_BYTES = 200_000
TRAFFIC_FRAMES, FRAMES_A_ROUND, COMMAND_CLOCKS = 300, 100, 10


@dataclass(frozen=True)
class Target:
    """Verilog that is ready to be built, what of the given files is in it, and its inputs that nothing drives."""

    simulator: SimulatorName
    sources: Sources
    top: str
    scratch: Path
    usage: Usage
    undriven: Sequence[str] = ()

    def build(self, channels: Sequence[Channel], **options: Any) -> Simulator:
        return BUILDERS[self.simulator](self.sources, self.top, channels, self.scratch, **options)

    def inside(self, top: str, verilog: str) -> "Target":
        """With one more module around it."""
        (path := self.scratch / f"{top}.v").write_text(verilog)
        return replace(self, sources=replace(self.sources, files=(*self.sources.files, path)), top=top)


def suitable_simulators(core: AnyCore, frames: int, rounds: int | None, sources: Sources) -> list[SimulatorName]:
    """The fast simulator if Icarus would be slow over these frames and rounds of traffic; then Icarus in any case."""
    frames += TRAFFIC_FRAMES if rounds is None else rounds * FRAMES_A_ROUND
    clocks = frames * core.max_stall_cycles // 2 + COMMAND_CLOCKS * len(core.control.addresses if core.control else ())
    size = max(LEAST_VERILOG_BYTES, sum(path.stat().st_size for path in sources.files))
    return ["fast", "icarus"] if clocks * size > WORTH_COMPILING and tools.find(tools.VERILATOR) else ["icarus"]


def prepare(core: AnyCore, sources: Sources, simulators: Sequence[SimulatorName], scratch: Path, own: bool) -> Target:
    """For the first of the simulators that takes these sources. Our `own` need no fitting to the core."""
    simulator, top = simulators[0], sources.find_top(core.top)
    if own:
        return Target(simulator, sources, top, scratch, Usage(list(sources.files), []))
    try:
        found = _ELABORATORS[simulator](sources, top, scratch)
    except (InputError, MissingTool):
        if not simulators[1:]:
            raise
        announce("Verilator cannot compile these files, so Icarus will take its time over them")
        return prepare(core, sources, simulators[1:], scratch, own)
    ours = {name: Port(name, True, 0, "") for name in inputs_of(core.channels)} | {p.name: p for p in core.ports}
    usage, shell = usage_of(sources, top, found.modules), fit(top, found.ports, list(ours.values()), sources.ports)
    check_ports(shell.widths, core.channels, top)
    target = Target(simulator, sources, top, scratch, usage, shell.undriven)
    return target.inside(SHELL, shell.verilog) if shell.verilog else target
