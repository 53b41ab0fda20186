"""The only module that uses PySpice (GPL-3): it writes a bench as a netlist and runs it in ngspice's library."""

import functools
import logging
import math
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySpice.Spice.Netlist import Circuit, SubCircuit
from PySpice.Spice.NgSpice.Shared import NgSpiceShared, ffi

from htmtwin.analog.devices.equations import equations
from htmtwin.analog.netlist import (
    GROUND,
    Bench,
    Block,
    Capacitor,
    Instance,
    Memristor,
    Part,
    Resistor,
    SimulationFailed,
    Source,
    TextInstance,
    Transistor,
    Waves,
    flatten,
)
from htmtwin.analog.transistors import Models
from htmtwin.arrays import Floats
from htmtwin.errors import InputError
from htmtwin.tools import ngspice_library

STATE_FARADS = 1e-12
# ngspice reserves a point in each vector for every print step up to the end, even if the host will stop it long before.
RESERVED_POINTS = 10_000
JUST_AFTER_S = 1e-12
LONGEST_CHECKED_S = 20  # ngspice's control of the error allows no step much over a second, so a longer wait ends it
STEP_GROWTH = 0.25  # the longest step, as a share of the time since the sources last changed
# Gear, because the trapezoid rings on a state at its bound. The tolerances halve the run time and move no sampled
# voltage by more than a few tens of microvolts.
OPTIONS = "method=gear chgtol=1e-13 abstol=1e-9 vntol=1e-5 bypass=1 noinit"
_TROUBLE = re.compile(
    r"error|too small|aborted|unknown subckt|could not find|can't find model|unable to find|netlist line", re.I
)

# PySpice logs ngspice's every note as an error, and warns of each ngspice newer than itself.
logging.getLogger("PySpice").setLevel(logging.CRITICAL)


def netlist_text(bench: Bench, *, standalone: bool = False) -> str:
    """The bench in SPICE. With `standalone`, `ngspice -b FILE` runs it and prints the probes."""
    writer = _Writer(bench)
    writer.place(writer.circuit, bench.parts)
    for source in bench.sources:
        writer.circuit.V(source.node, source.node, GROUND, _waveform(source))
    if bench.unsolvable:
        # After the first steps, this asks for a node that is high exactly when it is low.
        writer.circuit.B(
            "paradox", "paradox", GROUND, v=f"(time > {2 * bench.max_step_s:.12g} && v(paradox) < 0.5) ? 1 : 0"
        )
    nodes = [*bench.probes, *(source.node for source in bench.sources), *_state_nodes(bench).values()]
    nodes += [node for ends in _fixed_devices(bench).values() for node in ends if node != GROUND]
    print_step_s = max(bench.max_step_s, bench.stop_s / RESERVED_POINTS)
    lines = [
        str(writer.circuit).rstrip(),
        *writer.definitions,
        writer.models.text(),
        f".options {OPTIONS} temp={bench.temperature_c!r} {bench.options}".rstrip(),
        *([f".options seed={bench.noise.seed}"] if bench.noise else []),
        *(f".save v({node})" for node in dict.fromkeys(nodes)),
        *(f".save i(v{source.node})" for source in bench.sources),
        f".tran {print_step_s:.12g} {bench.stop_s:.12g} 0 {bench.max_step_s:.12g}",
    ]
    if standalone:
        lines += [f".print tran v({node})" for node in bench.probes]
    return "\n".join([*lines, ".end", ""])


def simulate(bench: Bench) -> Waves:
    """Run a bench to its end in this process, or raise `SimulationFailed`."""
    start = time.process_time()
    with _loaded(bench) as ngspice:
        ngspice.command("run")
        return _waves(ngspice, bench, bench.stop_s, start)


def _waves(ngspice: "_Ngspice", bench: Bench, until_s: float, start: float) -> Waves:
    def volts(node: str) -> Floats:
        return np.zeros(1) if node == GROUND else ngspice.vector(node)

    times = ngspice.finished(until_s).copy()
    across = ((path, volts(top) - volts(bottom)) for path, (top, bottom) in _fixed_devices(bench).items())
    return Waves(
        times,
        {node: ngspice.copy(node) for node in (*bench.probes, *(source.node for source in bench.sources))},
        {source.node: -ngspice.copy(f"v{source.node}#branch") for source in bench.sources},
        {path: ngspice.copy(node) for path, node in _state_nodes(bench).items()},
        time.process_time() - start,
        {path: (float(each.min()), float(each.max())) for path, each in across},
    )


@dataclass
class _Pace:
    """The time steps of a stretch in which the sources hold still. `allowed_s` is what ngspice's error control asks."""

    start_s: float
    end_s: float
    first_s: float
    longest_s: float
    allowed_s: float = math.inf

    def step_s(self, now: float) -> float:
        step = min(self.allowed_s, self.longest_s, max(self.first_s, STEP_GROWTH * (now - self.start_s)))
        left = self.end_s - now + max(self.first_s / 1e3, 4 * math.ulp(self.end_s))  # it pauses once it is past the end
        return left if 0 < left <= 1.01 * step else min(step, abs(left) / 2)


class Stepper:
    """A simulation that advances only when asked, with the host setting the sources that have no waveform.

    If it is `exact`, ngspice takes a time point at each stop and at the end of each ramp, however long its steps are.
    """

    def __init__(self, ngspice: "_Ngspice", bench: Bench, exact: bool = False) -> None:
        self._ngspice, self._bench, self._exact, self._last_stop = ngspice, bench, exact, 0
        self.time, self._start = 0.0, time.process_time()
        ngspice.ramps = {
            f"v{each.node}": (0, 1, each.start_v, each.start_v) for each in bench.sources if not each.points
        }

    def drive(self, volts: Mapping[str, float], ramp_s: float) -> None:
        """Start ramping sources to new voltages."""
        for node, target in volts.items():
            present = self._ngspice.external_volts(f"v{node}", self.time)
            self._ngspice.ramps[f"v{node}"] = (self.time, self.time + ramp_s, present, target)
        if self._exact and volts:
            self._ngspice.take_point(self.time + ramp_s)

    def advance(self, until_s: float) -> dict[str, float]:
        """Run to `until_s` and return the probes' voltages at that time. ngspice itself pauses one time step later."""
        ngspice = self._ngspice
        if self.time:
            ngspice.command("delete all")
            self._last_stop = len(ngspice.vector("time")) - 1
        if self._exact:
            ngspice.take_point(until_s + JUST_AFTER_S)
        ngspice.command(f"stop when time > {until_s:.16e}")
        ngspice.command("resume" if self.time else "run")
        times = ngspice.finished(until_s)[-2:]
        self.time = float(times[-1])
        return {node: float(np.interp(until_s, times, ngspice.vector(node)[-2:])) for node in self._bench.probes}

    def coast(self, seconds: float, steps: int, first_step_s: float) -> dict[str, float]:
        """`advance` by any time in at least `steps` steps, whatever the bench's longest step is.

        A step is never more than a share of the time so far, so a decay of any speed is followed.
        """
        if seconds > LONGEST_CHECKED_S:
            self._ngspice.command("option trtol=1e30")
        with self._ngspice.paced(_Pace(self.time, self.time + seconds, first_step_s, seconds / steps)):
            return self.advance(self.time + seconds)

    def amps(self, node: str) -> float:
        """What a source delivers now."""
        return -float(self._ngspice.vector(f"v{node}#branch")[-1])

    def coulombs(self, node: str) -> float:
        """What a source delivered in the last `advance`. A current that it took in is not given back."""
        times, amps = (self._ngspice.vector(name)[self._last_stop :] for name in ("time", f"v{node}#branch"))
        return float(np.trapezoid(np.maximum(-amps, 0), times))

    def waves(self) -> Waves:
        """All that has been simulated so far."""
        return _waves(self._ngspice, self._bench, self.time, self._start)


@contextmanager
def stepping(bench: Bench, *, exact: bool = False) -> Iterator[Stepper]:
    """Load a bench for lock-step simulation."""
    with _loaded(bench) as ngspice:
        yield Stepper(ngspice, bench, exact)


class _Writer:
    """Turns parts into PySpice elements, defining each distinct block once."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.models = bench, Models(bench.process, bench.process_corner)
        self.circuit = Circuit(bench.title)
        self.equations = equations(bench.analog.device)
        self.names: dict[Block, str] = {}
        self.variants: Counter[str] = Counter()
        self.definitions: dict[str, None] = {}

    def define(self, block: Block) -> str:
        if block not in self.names:
            self.variants[block.name] += 1
            count = self.variants[block.name]
            self.names[block] = block.name if count == 1 else f"{block.name}_{count}"
            subcircuit = SubCircuit(self.names[block], *block.ports)
            self.place(subcircuit, block.parts)
            self.circuit.subcircuit(subcircuit)
        return self.names[block]

    def place(self, into: Any, parts: tuple[Part, ...]) -> None:
        for part in parts:
            match part:
                case Instance():
                    into.X(part.name, self.define(part.block), *part.nodes)
                case Transistor():
                    self._transistor(into, part)
                case Memristor():
                    self._memristor(into, part)
                case TextInstance():
                    self.definitions[part.definition.text.rstrip()] = None
                    parameters = "".join(f" {key}={value:.9g}" for key, value in part.parameters)
                    into.X(part.name, part.definition.name + parameters, *part.nodes)
                case Resistor():
                    into.R(part.name, part.a, part.b, f"{part.ohms:.9g}")
                case Capacitor():
                    into.C(part.name, part.a, part.b, f"{part.farads:.9g}")

    def _transistor(self, into: Any, part: Transistor) -> None:
        element, gate = self.models.element(part), part.gate
        if element.gate_v:
            gate = f"{part.name}_gate"
            into.V(gate, part.gate, gate, f"{element.gate_v:.6g}")
        terminals = (part.drain, gate, part.source, part.body or (GROUND if part.kind == "n" else "vdd"))
        if element.subcircuit:
            into.X(f"m_{part.name}", f"{element.model} {element.parameters}", *terminals)
        else:
            into.M(part.name, *terminals, model=element.model, raw_spice=element.parameters)

    def _memristor(self, into: Any, part: Memristor) -> None:
        moving, r_on, r_off = part.storage or not self.bench.frozen, f"{part.r_on:.9g}", f"{part.r_off:.9g}"
        if not moving and self.equations.linear and not self.bench.noise:
            into.R(part.name, part.top, part.bottom, r_on if part.on else r_off)
            return
        name = "memristor" if moving else "fixed_memristor"
        if not self.variants[name]:
            self.variants[name] += 1
            self.circuit.subcircuit(self._device(name, moving))
        values = {"r_on": r_on, "r_off": r_off, "x0": self.equations.state(part.on)}
        into.X(part.name, name, part.top, part.bottom, **(values if moving else {"r": r_on if part.on else r_off}))

    def _device(self, name: str, moving: bool) -> Any:
        device = SubCircuit(name, "top", "bottom", **dict.fromkeys(("r_on", "r_off", "x0") if moving else ("r",), 1))
        terms = {"v": "v(top,bottom)", "x": "v(x)", "r_on": "{r_on}", "r_off": "{r_off}"}
        conductance = self.equations.conductance.format(**terms) if moving else "{1/r}"
        current = f"{conductance}*{self.equations.curve.format(**terms)}"
        if noise := self.bench.noise:
            device.V("noise", "noise", GROUND, f"dc 0 trrandom(2 {noise.period_s:.12g} 0 {noise.sigma:.9g} 0)")
            current = f"exp(v(noise))*{current}"
        device.B("current", "top", "bottom", i=current)
        if moving:
            # The operating point pins the state. An .ic line would too, but its cost is quadratic in the devices.
            rate = f"(time > 0) ? ({STATE_FARADS}*({self.equations.rate.format(**terms)})) : ({{x0}}-v(x))"
            device.B("rate", GROUND, "x", i=rate)
            device.C("state", "x", GROUND, STATE_FARADS)
        return device


def _waveform(source: Source) -> str:
    if not source.points:
        return "external"  # with a DC value beside it, ngspice 39 crashes
    if len(source.points) == 1:
        return f"{source.points[0][1]:.9g}"
    pairs = [f"{seconds:.12g} {volts:.9g}" for seconds, volts in source.points]
    return "PWL(" + "\n+ ".join(" ".join(pairs[start : start + 6]) for start in range(0, len(pairs), 6)) + ")"


def _state_nodes(bench: Bench) -> dict[str, str]:
    nodes: dict[str, str] = {}
    for path, part in flatten(bench.parts):
        name, inside = ".".join((*path, part.name)), "".join(f"x{each}." for each in (*path, part.name))
        if isinstance(part, TextInstance):
            nodes |= {f"{name}.{state}": inside + state for state in part.states}
        elif bench.states and isinstance(part, Memristor) and (part.storage or not bench.frozen):
            nodes[name] = f"{inside}x"
    return nodes


def _fixed_devices(bench: Bench) -> dict[str, tuple[str, str]]:
    """ngspice's names for the top and bottom of each memristor that has no state, if the bench records them."""
    found = {}

    def search(parts: tuple[Part, ...], path: tuple[str, ...], ports: dict[str, str]) -> None:
        def net(node: str) -> str:
            return ports.get(node, "".join(f"x{name}." for name in path) + node)

        for part in parts:
            if isinstance(part, Instance):
                outer = dict(zip(part.block.ports, map(net, part.nodes), strict=True))
                search(part.block.parts, (*path, part.name), {GROUND: GROUND, **outer})
            elif isinstance(part, Memristor) and not part.storage:
                found[".".join((*path, part.name))] = net(part.top), net(part.bottom)

    search(bench.parts if bench.states and bench.frozen else (), (), {})
    return found


class _Ngspice(NgSpiceShared):
    """PySpice takes any note on standard error for a failure, so this keeps the messages and judges them itself."""

    def __init__(self) -> None:
        self.trouble: list[str] = []
        self.ramps: dict[str, tuple[float, float, float, float]] = {}
        self._pace: _Pace | None = None
        super().__init__()
        self._offered_c = ffi.callback("GetSyncData", self._offered)
        self.command("set num_threads=1")
        self.command("set no_mem_check")  # or ngspice 46 gives up, by its own estimate, on runs that fit

    def send_char(self, message: str | bytes, ngspice_id: int) -> int:
        self._error_in_stdout = self._error_in_stderr = False
        stream, _, text = str(message).partition(" ")
        if stream == "stderr" and (self.trouble or _TROUBLE.search(text)):
            self.trouble.append(text.strip())
        return 0

    def get_vsrc_data(self, voltage: Any, now: float, source: str, ngspice_id: int) -> int:
        voltage[0] = self.external_volts(source, now)
        return 0

    def take_point(self, seconds: float) -> None:
        self._ngspice_shared.ngSpice_SetBkpt(seconds)

    def external_volts(self, source: str, now: float) -> float:
        start, end, before, after = self.ramps.get(source, (0, 1, 0, 0))
        return before + (after - before) * min(1, max(0, (now - start) / (end - start)))

    @contextmanager
    def paced(self, pace: _Pace) -> Iterator[None]:
        """Once ngspice has a callback for its time steps it cannot be rid of it, so that stays."""
        sources = self._get_vsrc_data_c, self._get_isrc_data_c
        self._ngspice_shared.ngSpice_Init_Sync(*sources, self._offered_c, self._ngspice_id, self._self_c)
        self._pace = pace
        try:
            yield
        finally:
            self._pace = None

    def _offered(self, now: float, step: Any, last: float, redo: int, ngspice_id: int, after: int, user: Any) -> int:
        """ngspice offers each time step before it, and after it the next one that its error allows."""
        if self._pace and after:
            self._pace.allowed_s = step[0]
        elif self._pace:
            step[0] = self._pace.step_s(now)
        return 0

    def command(self, text: str) -> None:
        try:
            self.exec_command(text)
        except NameError as error:  # the base of all PySpice's errors
            self.trouble.append(str(error))

    def vector(self, name: str) -> Floats:
        """A view of ngspice's own memory, good until the next command. PySpice's `plot` would copy every vector."""
        found = self._ngspice_shared.ngGet_Vec_Info(name.encode())
        if found == ffi.NULL or found.v_length == 0:
            raise SimulationFailed(f"it gave no values for {name}")
        return np.frombuffer(ffi.buffer(found.v_realdata, 8 * found.v_length))

    def finished(self, until_s: float) -> Floats:
        """The time points so far, provided that the simulation got to `until_s` in good order."""
        if self.trouble:
            raise SimulationFailed(" ".join(self.trouble[:4]))
        times = self.vector("time")
        if times[-1] < until_s * (1 - 1e-9):
            raise SimulationFailed(f"it stopped at {times[-1]:.3g} s of {until_s:.3g} s")
        return times

    def copy(self, name: str) -> Floats:
        if not np.isfinite(values := self.vector(name)).all():
            raise SimulationFailed(f"it gave values for {name} that are not finite")
        return values.copy()


@functools.cache
def _ngspice() -> _Ngspice:
    """The library is one simulator per process."""
    _Ngspice.LIBRARY_PATH = ngspice_library().replace("{", "{{").replace("}", "}}")
    return _Ngspice()


@contextmanager
def _loaded(bench: Bench) -> Iterator[_Ngspice]:
    text, ngspice = netlist_text(bench), _ngspice()
    ngspice.trouble, ngspice.ramps = [], {}
    # Foundry libraries are written for this mode. Without it, each transistor gets a copy of every size bin's model.
    ngspice.command("set ngbehavior=hsa" if bench.process.library or bench.process.corners else "unset ngbehavior")
    # As SkyWater advises. The check of a model's parameters would leave a file of warnings in the working folder.
    ngspice.command(f"{'set' if bench.process.corners else 'unset'} ng_nomodcheck")
    try:
        try:
            ngspice.load_circuit(text)
        except NameError as error:
            ngspice.trouble.append(str(error))
        if ngspice.trouble:
            said = " ".join(ngspice.trouble[:6])
            if bench.process.library:
                raise InputError(f"ngspice cannot load the netlist with these transistors: {said}")
            raise SimulationFailed(f"ngspice cannot load the netlist: {said}")
        yield ngspice
    finally:
        # In HSPICE mode a circuit's scale would outlive it.
        for command in ("delete all", "remcirc", "destroy all", "unset scale"):
            ngspice.command(command)
