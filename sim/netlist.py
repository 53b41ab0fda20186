"""Checking a synthesized netlist."""

from collections.abc import Mapping
from pathlib import Path

from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.hdl.synth.flow import Synthesis
from htmtwin.hdl.top import build_interface
from htmtwin.sim.build import SimulatorName
from htmtwin.sim.check import Options
from htmtwin.sim.result import CheckResult
from htmtwin.sim.run import simulate


def check_netlist(
    design: PipelineDesign,
    synthesis: Synthesis,
    workload: Workload,
    out: Path,
    state: Mapping[str, Ints] | None = None,
    simulator: SimulatorName = "fast",
    seed: int = 0,
    corner_rounds: int | None = None,
) -> CheckResult:
    """Put the synthesized netlist through the whole bench: every stage, the read-back and the corner cases."""
    options = netlist_options(build_interface(design).max_stall_cycles, seed, corner_rounds)
    return simulate(design, workload, out, simulator=simulator, verilog=synthesis.netlist, state=state, options=options)


def netlist_options(max_stall_cycles: int, seed: int, corner_rounds: int | None) -> Options:
    """It is our own hardware, so a hang need not be waited out for as long as in someone else's."""
    return Options(seed=seed, corner_rounds=corner_rounds, timeout=2 * max_stall_cycles, show_progress=True, slow=True)
