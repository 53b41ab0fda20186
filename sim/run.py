"""Simulating a design's Verilog on a workload and comparing it with the golden model."""

import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.files import atomic_path
from htmtwin.hdl.export import TOP, export_verilog
from htmtwin.hdl.top import build_interface
from htmtwin.sim.check import Check, Options, SimResult
from htmtwin.sim.icarus import build_icarus
from htmtwin.sim.simulator import Simulator, channels_of, find_top
from htmtwin.sim.verilator import build_fast

BUILDERS: dict[str, Callable[..., Simulator]] = {"icarus": build_icarus, "fast": build_fast}
OUTPUTS = ("golden.jsonl", "hardware.jsonl", "waves.fst", "waves.vcd")

# Icarus needs about a minute to read back this many values, so of a larger state it reads a seeded sample.
ICARUS_WHOLE_STATE, ICARUS_SAMPLE = 20_000, 2_000


def simulate(
    design: PipelineDesign,
    workload: Workload,
    out: Path,
    *,
    simulator: Literal["icarus", "fast"] = "icarus",
    verilog: Path | None = None,
    state: Mapping[str, Ints] | None = None,
    all_traces: bool = False,
    waves: bool = False,
    whole_state: bool = False,
    options: Options = Options(),  # noqa: B008 (it is frozen)
) -> SimResult:
    """Export a design to `out`, simulate that very file (or `verilog`), and compare every stage with golden.

    Icarus writes golden.jsonl and hardware.jsonl whole; the fast simulator only around a mismatch, unless `all_traces`.
    `state` is what the hardware was built to start from. `whole_state` reads all of it back, however long that takes.
    """
    start = time.perf_counter()
    interface = build_interface(design)
    if verilog is not None and not verilog.is_file():
        raise InputError(f"there is no Verilog file {verilog}")
    for name in OUTPUTS:
        (out / name).unlink(missing_ok=True)
    source = verilog or export_verilog(design, out, state).verilog
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="htmtwin-")))
        built = BUILDERS[simulator]([source], find_top(source, TOP), channels_of(interface), scratch, waves=waves)
        large = sum(array.addresses.size for array in interface.state) > ICARUS_WHOLE_STATE
        options = options.but(
            traces="all" if all_traces or simulator == "icarus" else "mismatch",
            readback=ICARUS_SAMPLE if simulator == "icarus" and large and not whole_state else None,
            jobs=options.jobs if simulator == "fast" and not waves else 1,
        )
        # The corner cases' frames are in no trace, so a dump includes them only if that is where the check fails.
        result = Check(interface, built, options.but(corner_rounds=0) if waves else options, state).run(workload, out)
        dump = _keep_dump(built, out)
        if waves and result.passed and options.corner_rounds:
            result = Check(interface, built, options, state).run(workload)
            dump = dump if result.passed else _keep_dump(built, out)
        result.waves = dump
    result.total_seconds = time.perf_counter() - start
    return result


def _keep_dump(built: Simulator, out: Path) -> Path | None:
    if built.waves is None or not built.waves.exists():
        return None
    with atomic_path(out / built.waves.name) as partial:
        shutil.move(built.waves, partial)
    return out / built.waves.name
