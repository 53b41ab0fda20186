"""The memristor models integrated by SciPy, written apart from the ngspice expressions so as to check them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

from htmtwin.analog.netlist import GROUND, Bench, Memristor, Source
from htmtwin.arrays import Floats
from htmtwin.design.analog import Analog, Device

MODELS = ("vteam", "yakopcic")
# Each bench's model, and whether it turns the device on.
DEVICE_BENCHES = {f"{model}-{'on' if on else 'off'}": (model, on) for model in MODELS for on in (True, False)}
OVERDRIVE = 1.5
POINTS_PER_HALF_WAVE = 200
SWINGS_PER_HALF_WAVE = 8
HALF_WAVE_S = 1e-6
SPEEDS = {"vteam": ("k_on", "k_off"), "yakopcic": ("a_p", "a_n")}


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
        """The state at each point of a drive of one sign, starting from the end that it leads away from."""
        states = [self.off_state if drive.points[1][1] > 0 else 1 - self.off_state]
        for (start, first), (end, last) in zip(drive.points, drive.points[1:], strict=False):

            def slope(share: float, x: Floats, v0: float = first, v1: float = last, span: float = end - start) -> float:
                return span * self.rate(v0 + (v1 - v0) * share, float(x[0]))

            # The state moves one way within a segment, so clamping at its end is the same as stopping at the bound.
            reached = solve_ivp(slope, (0, 1), [states[-1]], rtol=1e-8, atol=1e-10).y[0, -1]
            states.append(min(1.0, max(0.0, float(reached))))
        return np.array(states)


def switching_bench(analog: Analog, model: str, turn_on: bool) -> Bench:
    """One device under a half sine that is long enough to switch it.

    ngspice cannot follow speeds that differ a billionfold, or steps of many seconds. So each direction has a bench of
    its own, in which time is rescaled: both of the model's rates are multiplied by one factor.
    """
    device = analog.device.model_copy(update={"model": model})
    peak = OVERDRIVE * (device.thresholds_v[0] if turn_on else -device.thresholds_v[1])
    factor = SWINGS_PER_HALF_WAVE / max(abs(Reference(device).rate(peak, x)) for x in (0.0, 1.0)) / HALF_WAVE_S
    keys = getattr(device, model)
    keys = keys.model_copy(update={speed: getattr(keys, speed) * factor for speed in SPEEDS[model]})
    shares = np.linspace(0, 1, POINTS_PER_HALF_WAVE + 1)
    points = zip((HALF_WAVE_S * shares).tolist(), (peak * np.sin(np.pi * shares)).tolist(), strict=True)
    return Bench(
        f"htmtwin {model}, turning {'on' if turn_on else 'off'}, {factor:.3g} times as fast",
        analog.model_copy(update={"device": device.model_copy(update={model: keys})}),
        (Memristor("device", "drive", GROUND, device.r_on, device.r_off, on=not turn_on),),
        (Source("drive", tuple(points)),),
        ("drive",),
        HALF_WAVE_S,
        HALF_WAVE_S / 2000,
        analog.temperature_c,
        states=True,
    )
