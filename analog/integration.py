"""The memristor models integrated by SciPy, written apart from the ngspice expressions so as to check them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

from htmtwin.analog.netlist import GROUND, Bench, Floats, Memristor, Source
from htmtwin.design.analog import Analog, Device

OVERDRIVE = 1.5
POINTS_PER_HALF_WAVE = 200
SWINGS_PER_HALF_WAVE = 8


@dataclass(frozen=True)
class Reference:
    """A device's published equations. Voltages are the circuit's, in which a positive one turns the device on."""

    device: Device

    @property
    def off_state(self) -> float:
        return 1.0 if self.device.model == "vteam" else 0.0

    def current(self, volts: Floats, state: Floats) -> Floats:
        r_on, r_off = self.device.r_on, self.device.r_off
        if self.device.model == "vteam":
            return volts / (r_on * (1 - state) + r_off * state)
        b = self.device.yakopcic.b
        return np.asarray((state / r_on + (1 - state) / r_off) * np.sinh(b * volts) / b, dtype=np.float64)

    def rate(self, volts: float, x: float) -> float:
        """dx/dt, before VTEAM's bounds."""
        if self.device.model == "vteam":
            p, v = self.device.vteam, -volts
            if v > p.v_off:
                return float(p.k_off * (v / p.v_off - 1) ** p.alpha_off / p.d)
            return float(p.k_on * (v / p.v_on - 1) ** p.alpha_on / p.d) if v < p.v_on else 0.0
        q = self.device.yakopcic
        if volts > q.v_p:
            window = math.exp(-q.alpha_p * (x - q.x_p)) * ((q.x_p - x) / (1 - q.x_p) + 1) if x >= q.x_p else 1
            return q.a_p * (math.exp(volts) - math.exp(q.v_p)) * window
        if volts < -q.v_n:
            window = math.exp(q.alpha_n * (x + q.x_n - 1)) * x / (1 - q.x_n) if x <= 1 - q.x_n else 1
            return -q.a_n * (math.exp(-volts) - math.exp(q.v_n)) * window
        return 0.0

    def integrate(self, drive: Source) -> Floats:
        """The state at each point of a drive, starting from off."""
        states = [self.off_state]
        for (start, first), (end, last) in zip(drive.points, drive.points[1:], strict=False):

            def slope(share: float, x: Floats, v0: float = first, v1: float = last, span: float = end - start) -> float:
                return span * self.rate(v0 + (v1 - v0) * share, float(x[0]))

            # The state moves one way within a segment, so clamping at its end is the same as stopping at the bound.
            reached = solve_ivp(slope, (0, 1), [states[-1]], rtol=1e-8, atol=1e-10).y[0, -1]
            states.append(min(1.0, max(0.0, float(reached))))
        return np.array(states)


def hysteresis_bench(analog: Analog) -> Bench:
    """One device under two cycles of half sines, each half long enough to switch it."""
    device, reference = analog.device, Reference(analog.device)
    points = [(0.0, 0.0)]
    turn_on, turn_off = device.thresholds_v
    for threshold in (turn_on, -turn_off) * 2:
        peak, start = OVERDRIVE * threshold, points[-1][0]
        length = SWINGS_PER_HALF_WAVE / max(abs(reference.rate(peak, x)) for x in (0.0, 1.0))
        shares = np.arange(1, POINTS_PER_HALF_WAVE + 1) / POINTS_PER_HALF_WAVE
        points += zip((start + length * shares).tolist(), (peak * np.sin(np.pi * shares)).tolist(), strict=True)
    part = Memristor("device", "drive", GROUND, device.r_on, device.r_off, on=False)
    stop_s, drive = points[-1][0], Source("drive", tuple(points))
    title = f"htmtwin {device.model} hysteresis"
    return Bench(title, analog, (part,), (drive,), ("drive",), stop_s, stop_s / 4000, analog.temperature_c, states=True)
