"""From Verilog files to a simulation that speaks a core's channels, in a simulator that suits the job."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from htmtwin import tools
from htmtwin.errors import InputError
from htmtwin.hdl.interface import Port
from htmtwin.progress import announce
from htmtwin.sim.bench.icarus import build_icarus, elaborate_icarus
from htmtwin.sim.bench.protocol import Channel, inputs_of
from htmtwin.sim.bench.shell import SHELL, fit
from htmtwin.sim.bench.simulator import Simulator, check_ports, require_ports
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.bench.usage import Elaboration, Usage, usage_of
from htmtwin.sim.bench.verilator import build_fast, elaborate_fast
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.stimulus.kinds import traffic_for
from htmtwin.sim.wrappers.base import ADAPTER, Wrapper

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
    wrapper: Wrapper | None = None

    def build(self, channels: Sequence[Channel], **options: Any) -> Simulator:
        """A simulation that plays bursts on these channels of the core."""
        channels = self.wrapper.channels if self.wrapper else channels
        built = BUILDERS[self.simulator](self.sources, self.top, channels, self.scratch, **options)
        return replace(built, adapt=self.wrapper.adapt) if self.wrapper else built

    def inside(self, top: str, verilog: str) -> "Target":
        """With one more module around it."""
        (path := self.scratch / f"{top}.v").write_text(verilog)
        return replace(self, sources=replace(self.sources, files=(*self.sources.files, path)), top=top)


def suitable_simulators(
    core: AnyCore, frames: int, rounds: int | None, sources: Sources, slowdown: int = 1, *, own: bool = True
) -> list[SimulatorName]:
    """The fast simulator if Icarus would be slow over these frames and rounds of traffic; then Icarus in any case.

    Icarus spares a large design its derived cases, which only our `own` export of our own kinds may go without.
    """
    own = own and not core.design.resolved().get("package")
    spared = not own and rounds is None and traffic_for(core, Oracle(core), None, 0).is_large
    frames += TRAFFIC_FRAMES if rounds is None else rounds * FRAMES_A_ROUND
    clocks = frames * core.max_stall_cycles // 2 + COMMAND_CLOCKS * len(core.control.addresses if core.control else ())
    work = slowdown * clocks * max(LEAST_VERILOG_BYTES, sum(path.stat().st_size for path in sources.files))
    return ["fast", "icarus"] if (spared or work > WORTH_COMPILING) and tools.find(tools.VERILATOR) else ["icarus"]


def prepare(
    core: AnyCore,
    wrapper: Wrapper | None,
    sources: Sources,
    simulators: Sequence[SimulatorName],
    scratch: Path,
    *,
    own: bool,
) -> Target:
    """For the first of the simulators that takes these sources. Our `own` need no fitting."""
    subject = wrapper or core
    top = sources.find_top(subject.top)
    target = Target(simulators[0], sources, top, scratch, Usage(list(sources.files), []))
    widths = {port.name: port.width for port in subject.ports}
    if not own:
        simulator, found = _elaborate(sources, top, simulators, scratch)
        tied = [] if wrapper else [Port(name, True, 0, "") for name in inputs_of(core.channels) if name not in widths]
        usage, shell = (
            usage_of(sources, top, found.modules),
            fit(top, found.ports, [*subject.ports, *tied], sources.ports),
        )
        if wrapper:
            widths = {
                name: width for name, width in widths.items() if name in shell.widths or name not in wrapper.optional
            }
            require_ports(shell.widths, widths, top)
        else:
            check_ports(shell.widths, core.channels, top)
        target = Target(simulator, sources, top, scratch, usage, shell.undriven)
        target = target.inside(SHELL, shell.verilog) if shell.verilog else target
    return replace(target.inside(ADAPTER, wrapper.adapter(target.top, widths)), wrapper=wrapper) if wrapper else target


def _elaborate(
    sources: Sources, top: str, simulators: Sequence[SimulatorName], scratch: Path
) -> tuple[SimulatorName, Elaboration]:
    for simulator in simulators[:-1]:
        with contextlib.suppress(InputError):
            return simulator, _ELABORATORS[simulator](sources, top, scratch)
        announce("Verilator cannot compile these files, so Icarus is tried")
    return simulators[-1], _ELABORATORS[simulators[-1]](sources, top, scratch)
