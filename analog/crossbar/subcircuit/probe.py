"""One device on a probe station in ngspice: pulses and waits of any length, and reads as long as the chip's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from htmtwin.analog.crossbar.subcircuit import definition
from htmtwin.analog.netlist import GROUND, Bench, Source, TextInstance
from htmtwin.analog.spice import Stepper, stepping
from htmtwin.design.analog import Analog

READ_S = 160e-9
LONGEST_EDGE_S = 1e-6
NEVER_S = 1e12
RESOLUTION = 1e-12  # of the time so far: a shorter stretch would be lost in rounding
OPTIONS = "reltol=1e-4 trtol=1 abstol=1e-12"  # a step that overshoots the end of a window function may never come back

Hold = tuple[float, float, int]  # volts, seconds and the fewest time steps


class Probe:
    """`history` is all that it has applied."""

    def __init__(self, stepper: Stepper, read_v: float) -> None:
        self._stepper, self._read_v = stepper, read_v
        self.history: list[Hold] = []

    def hold(self, volts: float, seconds: float, steps: int = 12) -> None:
        self.history.append((volts, seconds, steps))
        shortest_s = RESOLUTION * self._stepper.time
        seconds = max(seconds, shortest_s)
        edge_s = max(min(seconds / steps / 8, LONGEST_EDGE_S), shortest_s / 100)
        self._stepper.drive({"top": volts}, edge_s)
        self._stepper.coast(seconds, steps, edge_s)

    def read(self, sign: int = 1) -> float:
        """The conductance in µS."""
        self.hold(sign * self._read_v, READ_S, 4)
        return self._stepper.amps("top") / (sign * self._read_v) * 1e6

    def pulse(self, volts: float, seconds: float) -> float:
        self.hold(volts, seconds)
        return self.read()


@contextmanager
def probing(spice: str, read_v: float, history: Iterable[Hold] = ()) -> Iterator[Probe]:
    """A fresh device, once it has been through `history`."""
    analog, part = Analog(), TextInstance("device", definition(spice), ("top", GROUND))
    times = NEVER_S, READ_S / 16
    bench = Bench("device", analog, (part,), (Source("top", ()),), (), *times, analog.temperature_c, options=OPTIONS)
    with stepping(bench) as stepper:
        probe = Probe(stepper, read_v)
        for hold in history:
            probe.hold(*hold)
        yield probe
