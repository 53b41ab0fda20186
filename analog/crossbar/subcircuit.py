"""A user's SPICE model of a device: making it safe to place in a netlist, and measuring what pulses do to it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from htmtwin.analog.netlist import GROUND, Bench, Definition, Source, TextInstance
from htmtwin.analog.runner import simulate_all
from htmtwin.arrays import Floats
from htmtwin.design.analog import Analog
from htmtwin.design.device import Device
from htmtwin.errors import InputError

NAME = "user_device"
DEFINITIONS = (".param", ".func", ".model")
ELEMENTS = "bcdefghijklmqrsvwx"  # not code models or compiled ones, which can open files
TRAIN_PULSES = 100
READS = 20
TOLERANCE = 0.05  # of the largest conductance


class Staircases(NamedTuple):
    """Conductance in µS before and after each pulse of a train of sets, and then of resets."""

    rising: Floats
    falling: Floats


def definition(text: str) -> Definition:
    return Definition(NAME, text)


def wrapped(source: str, where: object) -> str:
    """A file's definitions inside a subcircuit of our own, so that its names stay its own and it can run no command.

    The device is the one subcircuit that no other uses. Its first two ports are its terminals; others are left open.
    """
    kept, ports, used, depth = [], {}, set(), 0
    for number, statement in _statements(source):
        words = re.split(r"\s+params:|\s+\w+\s*=", statement)[0].split()
        first = words[0]
        if first in (".include", ".inc", ".lib"):
            raise InputError(f"{where}, line {number}: {first} is not followed; paste that text into the file")
        if not (depth or first in (".subckt", *DEFINITIONS)):
            continue  # a title, or a test bench around the model
        if not statement.isascii():
            raise InputError(f"{where}, line {number}: outside comments, SPICE takes only ASCII characters")
        if not (first[0] in ELEMENTS or first in (".subckt", ".ends", ".ic", *DEFINITIONS)):
            raise InputError(f"{where}, line {number}: a device cannot hold '{statement[:40]}'")
        if first == ".subckt" and not depth and len(words) > 1:
            ports[words[1]] = len(words) - 2
        depth += {".subckt": 1, ".ends": -1}.get(first, 0)
        used |= {words[-1]} if first[0] == "x" else set()
        kept.append(statement)
        # ngspice heeds a capacitor's own initial voltage only in a run that skips the operating point.
        if first[0] == "c" and len(words) > 2 and (start := re.search(r"\bic\s*=\s*(\{[^}]*\}|\S+)", statement)):
            if words[2] != GROUND:
                raise InputError(f"{where}, line {number}: give this starting voltage as '.ic v(NODE)=…'")
            kept.append(f".ic v({words[1]})={start[1]}")
    devices = [name for name in ports if name not in used]
    if depth or len(devices) != 1 or ports[devices[0]] < 2:
        found = "a .subckt has no .ends" if depth else f"found {', '.join(devices) or 'none'}"
        raise InputError(f"{where} must define one device as '.subckt NAME TOP BOTTOM' … '.ends'; {found}")
    spare = [f"open{port}" for port in range(2, ports[devices[0]])]
    return "\n".join([f".subckt {NAME} top bottom", *kept, " ".join(["xdevice top bottom", *spare, *devices]), ".ends"])


def _statements(source: str) -> Iterator[tuple[int, str]]:
    """Whole statements in lower case. Comments go, since ngspice runs one that starts with `*#`."""
    start, parts = 0, list[str]()
    for number, raw in enumerate(source.splitlines(), 1):
        line = " ".join(re.split(r";|(?:^|\s)(?:\$|//)", re.sub("[µμ]", "u", raw.lower()))[0].split())
        if not line or line[0] == "*":
            continue
        if line[0] != "+" and parts:
            yield start, " ".join(parts).strip() or "+"
            parts = []
        start = start if parts else number
        parts.append(line.removeprefix("+"))
    if parts:
        yield start, " ".join(parts).strip() or "+"


def staircases(device: Device) -> Staircases:
    """Reset, set and reset the device with trains of its nominal pulses, reading it both ways after each pulse."""
    assert device.spice is not None
    sets, resets, rests = [device.set_v] * TRAIN_PULSES, [-device.reset_v] * TRAIN_PULSES, [0.0] * READS
    pulses = np.array([*resets, *sets, *rests, *resets])
    levels = np.stack([pulses, *(np.full_like(pulses, sign * device.read_v) for sign in (-1, 1))], axis=1).ravel()
    starts = np.arange(len(levels)) * device.pulse_s
    times = np.stack([starts + device.pulse_s / 100, starts + device.pulse_s], axis=1).ravel()
    source = Source("top", ((0.0, 0.0), *zip(times.tolist(), levels.repeat(2).tolist(), strict=True)))
    part = TextInstance("device", definition(device.spice), ("top", GROUND))
    analog = Analog()
    bench = Bench("device", analog, (part,), (source,), (), times[-1], device.pulse_s / 20, analog.temperature_c)
    [waves] = simulate_all([bench], f"the subcircuit of {device.name}", 1)
    amps = np.interp(starts + 0.9 * device.pulse_s, waves.time, waves.amps["top"]).reshape(-1, 3)
    backward, forward = (np.array([-1e6, 1e6]) * amps[:, 1:] / device.read_v).T
    found = Staircases(forward[TRAIN_PULSES - 1 : 2 * TRAIN_PULSES], forward[-TRAIN_PULSES - 1 :])
    low, high, after_reads, reset = found.rising[0], found.rising[-1], found.falling[0], found.falling[-1]
    problem = None
    if not high > 1.5 * max(low, reset):
        problem = (
            f"sets take it from {low:.3g} to {high:.3g} µS and resets to {reset:.3g} µS. Raising the first port must "
            "raise the conductance: check the ports' order, set_v, reset_v and pulse_s"
        )
    elif abs(after_reads - high) > TOLERANCE * high:
        problem = f"it does not hold its state while it is read: {high:.3g} became {after_reads:.3g} µS"
    elif np.abs(forward - backward).max() > TOLERANCE * high:
        problem = "it conducts differently each way at read_v, which the fast model cannot follow"
    if problem:
        raise InputError(f"{device.name}: {problem}")
    return found


def fitted_step(found: Staircases, g_min_us: float, g_max_us: float) -> tuple[float, float]:
    """The soft-bounds step that fits both staircases best, and its largest miss as a share of the span."""
    left = np.stack([g_max_us - found.rising, found.falling - g_min_us]) / (g_max_us - g_min_us)
    steps = np.geomspace(0.001, 1, 400)
    misses = np.abs(left[:, :1] * (1 - steps[:, None, None]) ** np.arange(TRAIN_PULSES + 1) - left).max(axis=(1, 2))
    return float(steps[misses.argmin()]), float(misses.min())
