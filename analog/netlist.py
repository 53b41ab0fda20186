"""Circuits as plain values: parts, subcircuits and test benches, with no simulator behind them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from htmtwin.analog.process import Process, process_of
from htmtwin.arrays import Floats
from htmtwin.design.analog import Analog

GROUND = "0"
NEVER_S = 1.0  # the end of a simulation that its host stops, since ngspice must be told one


def numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{index}" for index in range(count))


@dataclass(frozen=True)
class Transistor:
    """`copies` transistors in parallel. Unless `body` says, an NMOS's is at ground and a PMOS's at the block's `vdd`.

    `shift_v` adds to the size of the threshold, and `deviation` is the mismatch, in standard deviations.
    A `thick` one has the oxide for a write rail.
    """

    name: str
    kind: Literal["n", "p"]
    drain: str
    gate: str
    source: str
    width_um: float
    length_um: float = 0.0  # never below the process's minimum
    copies: int = 1
    body: str | None = None
    shift_v: float = 0.0
    thick: bool = False
    deviation: float = 0.0
    analog: bool = False  # in an amplifier, for which a process may have transistors of lower threshold

    def drawn(self, process: Process) -> "Transistor":
        """With sizes that the process allows."""
        least, pieces = (
            process.transistor(self.kind, self.thick, self.analog),
            max(1, math.ceil(self.width_um / process.max_width_um)),
        )
        length_um, width_um = max(self.length_um, least.min_length_um), max(self.width_um / pieces, least.min_width_um)
        return replace(self, length_um=length_um, width_um=width_um, copies=self.copies * pieces)


@dataclass(frozen=True)
class Memristor:
    """Raising `top` above `bottom` turns it on. A `storage` device is written in use; the others are only read."""

    name: str
    top: str
    bottom: str
    r_on: float
    r_off: float
    on: bool
    storage: bool = False


@dataclass(frozen=True)
class Resistor:
    """One that must match another is drawn wider, to cover `matched_um2`, which sets its mismatch."""

    name: str
    a: str
    b: str
    ohms: float
    matched_um2: float = 0.0


@dataclass(frozen=True)
class Capacitor:
    name: str
    a: str
    b: str
    farads: float


@dataclass(frozen=True)
class Definition:
    """SPICE text that defines the subcircuit `name`."""

    name: str
    text: str


@dataclass(frozen=True)
class TextInstance:
    """An instance of a subcircuit that is given as text. The inner nodes named in `states` are recorded."""

    name: str
    definition: Definition
    nodes: tuple[str, ...]
    parameters: tuple[tuple[str, float], ...] = ()
    states: tuple[str, ...] = ()


@dataclass(frozen=True)
class Instance:
    name: str
    block: "Block"
    nodes: tuple[str, ...]


Part = Transistor | Memristor | Resistor | Capacitor | TextInstance | Instance


@dataclass(frozen=True)
class Block:
    """A subcircuit. Equal blocks share one definition in the netlist."""

    name: str
    ports: tuple[str, ...]
    parts: tuple[Part, ...]

    def at(self, name: str, *nodes: str, **named: str) -> Instance:
        """An instance: `nodes` go to the first ports, and any other port to the net of its own name unless `named`."""
        if len(nodes) > len(self.ports) or not named.keys() <= set(self.ports[len(nodes) :]):
            raise ValueError(f"{self.name} has the ports {self.ports}, got {nodes} and {named}")
        return Instance(name, self, (*nodes, *(named.get(port, port) for port in self.ports[len(nodes) :])))


def flatten(parts: tuple[Part, ...], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Part]]:
    """Every device under `parts`, with the names of the instances that lead to it."""
    for part in parts:
        if isinstance(part, Instance):
            yield from flatten(part.block.parts, (*path, part.name))
        else:
            yield path, part


def edited(parts: Iterable[Part], edit: Callable[[Part], Part]) -> tuple[Part, ...]:
    """These parts with `edit` applied to each in order, and to an instance after all that is in it."""
    return tuple(
        edit(replace(part, block=replace(part.block, parts=edited(part.block.parts, edit))))
        if isinstance(part, Instance)
        else edit(part)
        for part in parts
    )


@dataclass(frozen=True)
class Source:
    """A supply or stimulus from a node to ground: straight lines through (seconds, volts).

    With no points, the host program sets its voltage while the simulation runs, starting from `start_v`.
    """

    node: str
    points: tuple[tuple[float, float], ...]
    start_v: float = 0.0

    @classmethod
    def steady(cls, node: str, volts: float) -> "Source":
        return cls(node, ((0.0, volts),))


@dataclass(frozen=True)
class ReadNoise:
    """Every `period_s`, ngspice draws a new factor for each memristor's conductance, log-normal with `sigma`."""

    sigma: float
    period_s: float
    seed: int


@dataclass(frozen=True)
class Bench:
    """One transient simulation.

    With `frozen`, devices that are only read lose their state equation, which is exact below their threshold and many
    times faster. `states` records every remaining state, and the extreme voltages across the frozen devices.
    `unsolvable` plants an equation with no solution. `options` are added to ngspice's, and `process_corner` moves
    every transistor to that corner. Without a `given_process`, the transistors are those that `analog` names.
    """

    title: str
    analog: Analog
    parts: tuple[Part, ...]
    sources: tuple[Source, ...]
    probes: tuple[str, ...]
    stop_s: float
    max_step_s: float
    temperature_c: float
    frozen: bool = False
    states: bool = False
    unsolvable: bool = False
    process_corner: str = "typical"
    options: str = ""
    noise: ReadNoise | None = None
    given_process: Process | None = None

    @property
    def process(self) -> Process:
        return self.given_process or process_of(self.analog.transistors)


@dataclass(frozen=True)
class Waves:
    """What ngspice computed: node voltages, the current that each source delivers, and memristor states by path."""

    time: Floats
    volts: Mapping[str, Floats]
    amps: Mapping[str, Floats]
    states: Mapping[str, Floats] = field(default_factory=dict)
    seconds: float = 0.0
    extremes_v: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # across each frozen memristor

    def sample(self, nodes: list[str], times: Floats) -> Floats:
        """Voltages, shaped (times, nodes)."""
        return np.stack([np.interp(times, self.time, self.volts[node]) for node in nodes], axis=-1)


class SimulationFailed(RuntimeError):
    """ngspice did not reach the end of a simulation, so nothing that it computed is to be trusted."""
