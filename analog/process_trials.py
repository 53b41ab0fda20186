"""What ngspice finds of a process file's transistors, before any circuit is built of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from htmtwin.analog.gates import BIAS_DIODE, TAIL_AMPS
from htmtwin.analog.netlist import GROUND, Bench, SimulationFailed, Source, Transistor, Waves
from htmtwin.analog.process import Process, SwitchTable
from htmtwin.analog.runner import attempt_all
from htmtwin.analog.spice import simulate
from htmtwin.arrays import Floats
from htmtwin.design.analog import Analog
from htmtwin.design.process import TYPES
from htmtwin.errors import InputError

POINT_S = 1e-3  # long enough for every charge to settle
PROBE_V = 0.01
WIDTHS_UM = (0.42, 0.5, 0.6, 0.75, 1, 1.5, 2, 3, 5, 7, 15, 100)
GATE_SHARES, SOURCE_SHARES = np.linspace(0.5, 1, 11), np.linspace(0, 0.8, 21)
PLAUSIBLE_AMPS = 1e-6, 5e-3  # of a transistor 1 µm wide that is fully on


def tried(process: Process) -> Process:
    """The process with what ngspice measures of it, or the reason why its transistors cannot be used."""
    [found] = attempt_all([partial(_measured_if_sound, process)], 1)
    if isinstance(found, Exception):
        raise InputError(f"ngspice cannot simulate its transistors: {found}")
    return found


def on_amps(process: Process, corner: str, deviation: float = 0.0) -> Floats:
    """The current of each of `TYPES`, 1 µm wide and fully on."""
    parts, sources = [], []
    for key in TYPES:
        thick = key.startswith("thick")
        sources.append(Source.steady(key, process.max_gate_v if thick else process.supply_v))
        nmos = Transistor(
            key, "n", key, key, GROUND, 1, thick=thick, deviation=deviation, analog=key.startswith("analog")
        )
        parts.append(
            nmos if key.endswith("nmos") else replace(nmos, kind="p", drain=GROUND, gate=GROUND, source=key, body=key)
        )
    waves = _simulated(process, corner, parts, sources, POINT_S)
    return np.array([waves.amps[key][-1] for key in TYPES])


def _check_corners(process: Process) -> None:
    """Refuse a process whose corners or mismatch would be claimed in a result and yet change nothing."""
    seen: dict[str, Floats] = {}
    for corner in process.corners:
        amps, moved = on_amps(process, corner), on_amps(process, corner, 3.0)
        for key, nominal, other in zip(TYPES, amps, moved, strict=True):
            if not PLAUSIBLE_AMPS[0] < nominal < PLAUSIBLE_AMPS[1]:
                raise InputError(
                    f"{key} carries {nominal:.2g} A when 1 µm wide and fully on; check its ports' order, and whether "
                    f"it takes its sizes in the unit '{process.unit}'"
                )
            if getattr(process, key).mismatch_v_um is None and np.isclose(nominal, other, rtol=1e-7, atol=0):
                raise InputError(
                    f"{key} has no mismatch of its own at the {corner} corner; name a section that turns it on, or "
                    f"give {key}.mismatch_mv_um"
                )
        for before, others in seen.items():
            if np.allclose(amps, others, rtol=1e-7, atol=0):
                raise InputError(f"the corners {before} and {corner} have the same transistors")
        seen[corner] = amps


def _measured_if_sound(process: Process) -> Process:
    _check_corners(process)
    switches = tuple(_measured_switch(process, thick) for thick in (False, True))
    return replace(process, switches=switches, bias_gate_v=_bias_gate_v(process))


def _bias_gate_v(process: Process) -> float:
    stop_s = 100 * POINT_S
    sources = Source("vdd", ((0, 0), (stop_s, process.supply_v))), Source.steady("bias", 0)
    waves = _simulated(process, "typical", [BIAS_DIODE], sources, stop_s)
    if waves.amps["vdd"][-1] < 2 * TAIL_AMPS:
        raise InputError(f"its PMOS hardly conducts at a supply_v of {process.supply_v:g}; name an analog_pmos")
    return float(np.interp(TAIL_AMPS, waves.amps["vdd"], waves.volts["vdd"]))


def _measured_switch(process: Process, thick: bool) -> SwitchTable:
    top_v = process.max_gate_v if thick else process.supply_v
    gates, feet = GATE_SHARES * top_v, SOURCE_SHARES * top_v
    gate_v, source_v = np.array(list(product(gates, feet))).T
    ends = POINT_S * np.arange(1, len(gate_v) + 1)

    def steps(node: str, volts: Floats) -> Source:
        times = np.stack([ends - POINT_S / 2, ends], axis=1).ravel()
        return Source(node, tuple(zip(times.tolist(), np.repeat(volts, 2).tolist(), strict=True)))

    parts = [Transistor(f"w{at}", "n", f"w{at}", "gate", "source", um, thick=thick) for at, um in enumerate(WIDTHS_UM)]
    drains = [steps(part.drain, source_v + PROBE_V) for part in parts]
    waves = _simulated(process, "typical", parts, [steps("gate", gate_v), steps("source", source_v), *drains], ends[-1])
    amps = np.array([np.interp(ends, waves.time, waves.amps[part.drain]) for part in parts])
    widths = np.array(WIDTHS_UM)
    return SwitchTable(widths, gates, feet, (amps / PROBE_V / widths[:, None]).reshape(len(widths), len(gates), -1))


def _simulated(
    process: Process, corner: str, parts: Sequence[Transistor], sources: Sequence[Source], stop_s: float
) -> Waves:
    analog = Analog()
    bench = Bench("transistors", analog, tuple(parts), tuple(sources), (), stop_s, POINT_S, analog.temperature_c)
    try:
        return simulate(replace(bench, given_process=process, process_corner=corner, options="bypass=0 abstol=1e-12"))
    except SimulationFailed as error:
        raise InputError(
            f"ngspice cannot simulate the {corner} corner's transistors with sizes in '{process.unit}': {error}"
        ) from error
