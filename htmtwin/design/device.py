"""A memristor and its array. Quantities are in volts, ohms and seconds unless a key says otherwise."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from pydantic import BeforeValidator, ConfigDict, Field, InstanceOf, model_validator

from htmtwin.arrays import Floats
from htmtwin.design.section import Section

DEVICE_VERSION = 1
DAY_S = 86_400
OLDEST_S = 1e10  # that a subcircuit is simulated to
# What the circuit's sizing rules serve.
LEAST_US, MOST_US, LEAST_RATIO = 0.4, 10_000.0, 1.5
WRITE_V, PULSE_S = (0.5, 3.0), (20e-9, 1.0)

_Age = Annotated[float, Field(gt=0)]
_Polynomial = Annotated[tuple[float, ...], Field(min_length=1, max_length=12)]


class Pulses(Section):
    """How single pulses differ from the nominal `step`, between devices and from one pulse to the next."""

    asymmetry: float = Field(1.0, ge=0.01, le=100, description="a set's step over a reset's")
    step_spread: float = Field(0.0, ge=0, le=2, description="of the step's logarithm")
    upper_spread: float = Field(0.0, ge=0, le=1)
    lower_spread: float = Field(0.0, ge=0, le=1)
    noise: float = Field(0.0, ge=0, le=10, description="in the device's own steps")
    write_noise: float = Field(0.0, ge=0, le=10, description="in nominal steps")


class Array(Section):
    """The tile's wires, for each cell that they pass, and its converters."""

    wire_ohms: float = Field(0.5, ge=0, le=20)
    wire_farads: float = Field(0.2e-15, ge=0, le=2e-15)
    converter_bits: int = Field(5, ge=3, le=6)
    converter_range: float = Field(5.0, ge=2, le=12, description="full scale, in spans of one device")
    gain_error: float = Field(0.01, ge=0, le=0.2)


class Learning(Section):
    """Learning in place. The share of the active rows that a correction pulses falls from epoch to epoch."""

    epochs: int = Field(10, ge=1, le=1000)
    first_share: float = Field(1.0, gt=0, le=1)
    last_share: float = Field(1 / 64, gt=0, le=1)
    weight_per_count: float = Field(0.125, gt=0, le=4, description="turns the design's margin into weights")


class Columns(Section):
    """Which columns of the measurements are which, by heading or by number, where the headings leave it unclear."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    target: str | None = None
    read: Annotated[tuple[str, ...], BeforeValidator(lambda given: given if isinstance(given, list) else [given])] = ()
    age: str | None = None
    unit: str | None = None
    age_unit: str | None = None


class Retention(NamedTuple):
    """What is `left`, shaped (ages, levels), of each level that a subcircuit was `written` to. Both are in µS."""

    ages: Floats
    written: Floats
    left: Floats

    def drift_us(self, held_us: Floats, age_s: float) -> Floats:
        """Between levels and ages it is interpolated, and beyond the levels it goes on as between the outer two."""
        drift = np.array([np.interp(np.log(age_s), np.log(self.ages), each) for each in self.left.T]) - self.written
        beyond = held_us - np.clip(held_us, self.written[0], self.written[-1])
        slope = (drift[-1] - drift[0]) / (self.written[-1] - self.written[0])
        return np.asarray(np.interp(held_us, self.written, drift) + slope * beyond)

    def kept(self, age_s: float) -> float:
        """The share that is left of the differences between its levels."""
        return float(np.polyfit(self.written, self.written + self.drift_us(self.written, age_s), 1)[0].clip(0))


class Device(Section):
    """A device's keys, with its `name` and what its other files held.

    A weight is a conductance on the scale from −1 at `g_min_us` to 1 at `g_max_us`. `programming` gives, for each age,
    the polynomial of a programmed conductance's standard deviation, and `drift` that of its mean change. `readings` has
    rows of age, target and conductance.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    version: Literal[1] = 1
    g_min_us: float = Field(ge=0)
    g_max_us: float = Field(ge=LEAST_US, le=MOST_US)
    read_noise: float = Field(0.01, ge=0, le=0.5, description="share of g_max_us")
    stuck_fraction: float = Field(0.01, ge=0, le=1)
    programming: dict[_Age, _Polynomial] | None = Field(None, min_length=1, max_length=1000)
    drift: dict[_Age, _Polynomial] | None = Field(None, min_length=1, max_length=1000)
    programming_scale: float = Field(1.0, ge=0, le=20)
    age_s: _Age | None = None
    step: float = Field(0.1, ge=0.001, le=2, description="of the weight, at 0")
    pulses: Pulses | None = None
    read_v: float = Field(0.2, ge=0.1, le=0.3)
    set_v: float = Field(1.5, ge=WRITE_V[0], le=WRITE_V[1])
    reset_v: float = Field(1.5, ge=WRITE_V[0], le=WRITE_V[1])
    threshold_v: float | None = Field(None, gt=0)
    pulse_s: float = Field(160e-9, ge=PULSE_S[0], le=PULSE_S[1])
    array: Array = Array()
    learning: Learning = Learning()

    name: str = Field("device", exclude=True)
    readings: NDArray[np.float64] | None = Field(None, exclude=True, repr=False)
    spice: str | None = Field(None, exclude=True, repr=False)
    rising: NDArray[np.float64] | None = Field(None, exclude=True, repr=False)  # its µS after each of many sets
    retention: InstanceOf[Retention] | None = Field(None, exclude=True, repr=False)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.g_max_us < LEAST_RATIO * self.g_min_us:
            raise ValueError(f"g_max_us must be at least 1.5 × g_min_us, got {self.g_max_us:g} and {self.g_min_us:g}")
        if not 2 * self.read_v <= self.still_v <= 0.75 * min(self.set_v, self.reset_v):
            raise ValueError(
                "threshold_v must be at least 2 × read_v, so that reads change nothing, and at most 0.75 × set_v and "
                f"reset_v, got {self.still_v:g}"
            )
        given = [key for key in ("programming", "readings", "pulses") if getattr(self, key) is not None]
        if len(given) != 1:
            raise ValueError(
                f"a device needs one of programming, measurements, subcircuit and pulses, got {len(given)}"
            )
        if self.pulses and ((self.age_s and not self.retention) or self.programming_scale != 1):
            raise ValueError("age_s and programming_scale do not apply to a device with pulses")
        if self.drift and max(self.drift) > max(self.programming or [0]):
            raise ValueError(f"drift at {max(self.drift):g} s needs programming at that age or an older one")
        for oldest in (*self._measured_ages[-1:], *(self.retention.ages[-1:] if self.retention else ())):
            if self.age_s and self.age_s > oldest and (oldest or not self.retention):
                raise ValueError(f"age_s is past the oldest measurement, {oldest:g} s, got {self.age_s:g}")
        shares = np.linspace(self.g_min_us / self.g_max_us, 1, 50)
        for age, terms in (self.programming or {}).items():
            if not 0 <= (sigma := polynomial.polyval(shares, terms)).min() <= sigma.max() <= self.g_max_us:
                raise ValueError(
                    f"programming at {age:g} s must give a standard deviation from 0 to g_max_us, got "
                    f"{sigma.min():.3g} to {sigma.max():.3g} µS; list the constant term first"
                )
        for age, terms in (self.drift or {}).items():
            if (most := np.abs(polynomial.polyval(shares, terms)).max()) > self.g_max_us:
                raise ValueError(f"drift at {age:g} s must be within ±g_max_us, got {most:.3g} µS")
        return self

    @property
    def learns_in_place(self) -> bool:
        return self.pulses is not None

    def step_factor(self, *, setting: bool) -> float:
        """A set's or a reset's step, as a multiple of `step`."""
        return float((self.pulses.asymmetry if self.pulses else 1.0) ** (0.5 if setting else -0.5))

    @property
    def still_v(self) -> float:
        """The voltage up to which the device does not move."""
        return self.threshold_v or min(self.set_v, self.reset_v) / 2

    @property
    def _measured_ages(self) -> list[float]:
        if self.readings is not None:
            return list(np.unique(self.readings[:, 0]).tolist())
        ages = sorted({*(self.programming or ()), *(self.drift or ())})
        return [age for age in ages if age <= max(self.drift or ages)]

    @property
    def ages(self) -> list[float]:
        """The ages at which it was measured. A subcircuit alone has them all, of which these are some."""
        if self.retention is None or any(self._measured_ages):
            return self._measured_ages
        oldest = float(self.retention.ages[-1])
        return [age for age in (1e-3, 1.0, 1e3) if age < oldest] + [oldest]

    @property
    def age(self) -> float:
        """A programmed device's age when it is read: by default the oldest that was measured."""
        return self.age_s or self.ages[-1]

    @property
    def retention_age(self) -> float:
        """That of its subcircuit, which by default is at least a day even if a fit knows only younger ages."""
        return self.age_s or max(DAY_S, self.age)


_PULSED_RANGE = {"g_min_us": 10, "g_max_us": 40}  # our assumption: the fits are in weights

# Fits to measured arrays, as IBM's aihwkit tabulates them. They give no voltages, so those are the defaults above.
BUILT_IN: dict[str, dict[str, Any]] = {
    # Wan et al., Nature 608, 2022 (NeuRRAM)
    "rram": {
        "g_min_us": 1,
        "g_max_us": 40,
        "programming": {
            1: (0.348, 16.030, -43.853, 45.393, -16.815),
            DAY_S: (0.701, 22.086, -50.773, 47.095, -16.458),
            2 * DAY_S: (0.782, 20.274, -43.507, 37.062, -11.934),
        },
    },
    # Gong, Rasch et al., IEDM 2022: their optimised material, and their baseline HfO₂
    "rram-pulsed": {
        **_PULSED_RANGE,
        "step": 0.0949,
        "pulses": {
            "step_spread": 0.7829,
            "upper_spread": 0.3499,
            "lower_spread": 0.5695,
            "noise": 0.4158,
            "write_noise": 1.4113,
        },
    },
    "hfo2-pulsed": {
        **_PULSED_RANGE,
        "step": 0.4622,
        "pulses": {
            "step_spread": 0.7125,
            "upper_spread": 0.4295,
            "lower_spread": 0.5990,
            "noise": 0.2174,
            "write_noise": 0.5841,
        },
    },
    # SkyWater's filament model, with the foundry's pulses for one bit a cell: each switches it fully
    "skywater": {
        "subcircuit": str(Path(__file__).parents[1] / "analog" / "crossbar" / "skywater.lib"),
        "set_v": 2.4,
        "reset_v": 2.6,
        "pulse_s": 1e-6,
    },
}
MEASURED_DEAD = {"rram-pulsed": 0.135, "hfo2-pulsed": 0.098}
