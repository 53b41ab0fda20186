"""Simulating Verilog and comparing it with the golden model."""

import functools
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.files import atomic_path, remove_output
from htmtwin.hdl.interface import Operation
from htmtwin.kinds import kind_of
from htmtwin.progress import announce
from htmtwin.sim.bench.protocol import edge_time_ns
from htmtwin.sim.bench.simulator import STOOD_STILL, Simulator
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.bench.unknown_bits import Fill, Variants
from htmtwin.sim.build import SimulatorName, prepare, suitable_simulators
from htmtwin.sim.check import TRACES, Check, Options
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.failure import explain
from htmtwin.sim.replay import CASE_FOLDER, REPLAY, Case, isolate, load_case, remove_case, save_case
from htmtwin.sim.result import CORNERS, READ_BACK, WORKLOAD, CheckResult
from htmtwin.sim.stimulus.steps import FIRST_RESET_CYCLES, Commands, Step
from htmtwin.sim.wrappers.base import Wrapper

MOST_FRAMES_TRACED_UNASKED = 2000
OUTPUTS = (*TRACES, "waves.fst", "waves.vcd")


def simulate(
    design: PipelineDesign,
    workload: Workload,
    out: Path,
    *,
    simulator: SimulatorName | None = "icarus",
    verilog: Path | Sources | None = None,
    state: Mapping[str, Ints] | None = None,
    stages: Sequence[str] | None = None,
    wrap: Callable[[Any], Wrapper] | None = None,
    all_traces: bool = False,
    waves: bool = False,
    replay: Path | None = None,
    options: Options = Options(),  # noqa: B008 (it is frozen)
) -> CheckResult:
    """Export a design to `out`, simulate that very file (or `verilog`), and compare every stage with golden.

    `state` is what the hardware was built to start from. With `stages` only those are compared, and ports that are
    then not needed may be absent. `wrap` makes the wrapper that is to be checked with the core inside it.
    `check_verilog` describes the rest.
    """
    core = kind_of(design).sim_core(design, state, stages or (design.result_stages if wrap else None))
    wrapper = wrap(core) if wrap else None
    settings: dict[str, Any] = {"wrapper": wrapper, "all_traces": all_traces, "waves": waves, "replay": replay}
    result = check_verilog(core, workload, out, simulator=simulator, verilog=verilog, options=options, **settings)
    if result.winners is not None:
        result.accuracy = workload.accuracy(result.winners, design.classes)
    return result


def check_verilog(
    core: AnyCore,
    workload: Any,
    out: Path,
    *,
    simulator: SimulatorName | None = "icarus",
    verilog: Path | Sources | None = None,
    wrapper: Wrapper | None = None,
    all_traces: bool = False,
    waves: bool = False,
    replay: Path | None = None,
    options: Options = Options(),  # noqa: B008 (it is frozen)
) -> CheckResult:
    """Check `verilog`, or else the core's export, and leave traces and any failing case in `out`.

    Icarus writes golden.jsonl and hardware.jsonl whole; the fast simulator only around a mismatch, unless `all_traces`.
    With None for `simulator` one is chosen, and a short workload's traces are whole in either.
    `replay` names the folder of a saved case, which is then run in place of the whole check, with a waveform.
    """
    start = time.perf_counter()
    sources = Sources.of(verilog) if isinstance(verilog, Path) else verilog
    case = load_case(core, replay) if replay else None
    for name in OUTPUTS:
        remove_output(out / name)
    if not replay:
        remove_case(out)
    sources = wrapper.sources(sources, out) if wrapper else sources or Sources.of(core.export(out))
    frames, waves, slowdown = sum(core.counts(workload)), waves or bool(replay), wrapper.slowdown if wrapper else 1
    job = core, frames, options.corner_rounds, sources, slowdown
    simulators = [simulator] if simulator else suitable_simulators(*job, own=not verilog)
    all_traces |= not simulator and frames <= MOST_FRAMES_TRACED_UNASKED
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:
        target = prepare(core, wrapper, sources, simulators, Path(scratch), own=not verilog)
        simulator, build = target.simulator, functools.partial(target.build, waves=waves)
        options = options.but(
            traces="all" if all_traces or simulator == "icarus" else "mismatch",
            jobs=options.jobs if simulator == "fast" and not waves and not wrapper else 1,
            slow=simulator == "icarus" or slowdown > 10,
        )
        built = build(core.channels)
        if not wrapper and _control_is_tied_off(core, built, options):
            core = core.without_control()
            built = build(core.channels)
        variants = Variants(built, functools.partial(build, core.channels)) if simulator == "fast" else None
        if case:
            built = variants.filled(case.fill) if variants and case.fill else built
            result = Check(core, built, options).run_steps(case.steps, REPLAY)
            result.skipped += [WORKLOAD, READ_BACK, CORNERS]
            result.waves = _keep_dump(built, out)
        else:
            result = _whole_check(core, workload, built, options, out)
            if variants and verilog and result.passed and options.corner_rounds != 0:
                _check_unknown_bits(core, workload, variants, options, result, out)
    result.checked, result.not_simulated = list(map(str, target.usage.files)), target.usage.left_out
    result.simulator, result.undriven = simulator, list(target.undriven)
    if wrapper:
        wrapper.note_limits(result)
    result.total_seconds = time.perf_counter() - start
    return result


def _whole_check(core: AnyCore, workload: Any, built: Simulator, options: Options, out: Path) -> CheckResult:
    # The corner cases' frames are in no trace, so a dump includes them only if that is where the check fails.
    check = Check(core, built, options.but(corner_rounds=0) if built.waves else options)
    result = check.run(workload, out)
    dump = _keep_dump(built, out)
    if built.waves and result.passed and options.corner_rounds != 0:
        check = Check(core, built, options)
        result = check.run(workload)
        dump = dump if result.passed else _keep_dump(built, out)
    result.waves = dump
    if check.failed:
        _save_failure(check, built, options, result, out / CASE_FOLDER)
    return result


def _check_unknown_bits(
    core: AnyCore, workload: Any, variants: Variants, options: Options, result: CheckResult, out: Path
) -> None:
    """Fail a result from Verilator if an X or a Z was right only by chance."""

    def run(fill: Fill) -> tuple[Check, CheckResult]:
        rounds = options.corner_rounds if fill.rebuilds else 1
        check = Check(core, variants.filled(fill), options.but(corner_rounds=rounds, show_progress=False))
        return check, check.run_traffic(workload)

    for fill in variants.fills():
        check, found = run(fill)
        if not found.failure:
            continue
        dump = _keep_dump(variants.filled(fill), out)
        # A real three-state bus cannot bear any value in place of Z.
        if fill.rebuilds and run(Fill.ASSIGNED_ZEROS)[1].failure:
            continue
        result.comparison.absorb(found.comparison)
        result.failed_in, result.failure, result.waves = found.failed_in, found.failure, dump
        result.failure.outcome += f", which shows an X or Z, here simulated as {fill.bit}"
        _save_failure(check, variants.filled(fill), options, result, out / CASE_FOLDER, fill)
        return


def _save_failure(
    check: Check, built: Simulator, options: Options, result: CheckResult, folder: Path, fill: Fill | None = None
) -> None:
    assert check.failed is not None and result.failure is not None
    found = None
    if STOOD_STILL not in str(result.comparison.first):  # each try would take as long again
        if options.show_progress:
            announce("Looking for a short case that fails alone")
        found = isolate(check, built, options)
    steps, verdict = found or ([], check.failed)
    save_case(check.core, verdict, Case(steps, fill), folder)
    result.failure.case, result.failure.frame = folder, explain(check.core, verdict).frame
    result.failure.fails_alone = bool(steps)
    if (first := verdict.comparison.first) and first.cycle is not None:
        result.failure.time_ns = edge_time_ns(first.cycle)


def _control_is_tied_off(core: AnyCore, built: Simulator, options: Options) -> bool:
    """Whether an optional control port is there, but neither takes a command nor answers."""
    if not core.control or not core.control_optional:
        return False
    with built.start() as session:
        if len(session.channels) < len(core.channels):
            return False
        probe = Step(commands=Commands.of(Operation.READ, core.control.addresses[:1]), reset_cycles=FIRST_RESET_CYCLES)
        log = session.play(core.burst(probe, options.timeout))
    ports = (core.control.source, core.control.sink)
    silent = log.fault is not None and (log.fault.kind == "hang" or log.fault.channel in ports)
    return silent and not len(log.events[core.control.sink].cycles)


def _keep_dump(built: Simulator, out: Path) -> Path | None:
    if built.waves is None or not built.waves.exists():
        return None
    with atomic_path(out / built.waves.name) as partial:
        shutil.move(built.waves, partial)
    return out / built.waves.name
