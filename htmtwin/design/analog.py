"""The `analog` section of a design. Quantities are in volts, ohms and seconds unless a key says otherwise."""

from typing import Literal, Self

from pydantic import Field, model_validator

from htmtwin.design.section import Section

MAX_DEAD_BAND = 0.02
# Names and paths go into a netlist, where a line break or a quote would start a statement of its own.
_SPICE_NAME = r"^[A-Za-z_][A-Za-z0-9_.]*$"
_SPICE_PATH = r'^[^"\x00-\x1f]+$'


class Vteam(Section):
    """Kvatinsky et al.'s model. Above `v_off` the resistance rises, and below `v_on` it falls."""

    v_off: float = Field(1.1, gt=0)
    v_on: float = Field(-1.1, lt=0)
    k_off: float = Field(2.0, gt=0, description="m/s")
    k_on: float = Field(-2.0, lt=0, description="m/s")
    alpha_off: float = Field(3.0, ge=1, le=10)
    alpha_on: float = Field(3.0, ge=1, le=10)
    d: float = Field(3e-9, gt=0, description="m")


class Yakopcic(Section):
    """Yakopcic et al.'s model. Above `v_p` the conductance rises, and below −`v_n` it falls."""

    v_p: float = Field(1.1, gt=0, le=5)
    v_n: float = Field(1.1, gt=0, le=5)
    a_p: float = Field(6e7, gt=0, description="1/s")
    a_n: float = Field(6e7, gt=0, description="1/s")
    x_p: float = Field(0.3, gt=0, lt=1)
    x_n: float = Field(0.5, gt=0, lt=1)
    alpha_p: float = Field(1.0, ge=0, le=50)
    alpha_n: float = Field(1.0, ge=0, le=50)
    b: float = Field(0.05, gt=0, le=5, description="1/V")


class Device(Section):
    """The memristor. `model` picks which set of parameters the circuits use."""

    model: Literal["vteam", "yakopcic"] = "vteam"
    r_on: float = Field(100e3, ge=1, le=1e9)
    on_off_ratio: float = Field(1000.0, gt=1, le=1e6)
    vteam: Vteam = Vteam()
    yakopcic: Yakopcic = Yakopcic()

    @property
    def r_off(self) -> float:
        return self.r_on * self.on_off_ratio

    @property
    def thresholds_v(self) -> tuple[float, float]:
        """The sizes of the voltages beyond which the device turns on, and off."""
        return (-self.vteam.v_on, self.vteam.v_off) if self.model == "vteam" else (self.yakopcic.v_p, self.yakopcic.v_n)


class Transistors(Section):
    """A model library in place of the built-in generic card, and how its two transistors are called."""

    library: str | None = Field(None, pattern=_SPICE_PATH)
    section: str | None = Field(None, pattern=_SPICE_NAME)
    nmos: str = Field("nch", pattern=_SPICE_NAME)
    pmos: str = Field("pch", pattern=_SPICE_NAME)
    kind: Literal["model", "subcircuit"] = "model"
    unit: Literal["m", "um"] = "m"
    min_length_um: float = Field(0.18, ge=0.01, le=2)

    @model_validator(mode="after")
    def _keys_need_a_library(self) -> Self:
        if self.library is None:
            for key in ("section", "nmos", "pmos", "kind", "unit"):
                if getattr(self, key) != type(self).model_fields[key].default:
                    raise ValueError(f"{key} describes a model library, but no library is given")
        return self


class Variation(Section):
    """How real devices differ from the nominal ones. Each sigma is the spread of a conductance's logarithm."""

    device_sigma: float = Field(0.0, ge=0, le=2)
    write_sigma: float = Field(0.0, ge=0, le=2)
    read_noise: float = Field(0.0, ge=0, le=0.3)
    stuck_fraction: float = Field(0.0, ge=0, le=1)
    drift: float = Field(0.0, ge=0, le=1, description="mean exponent of the power law")
    age_s: float = Field(86_400.0, ge=1, le=1e10)
    offset_v: float = Field(0.0, ge=0, le=0.5)


class Analog(Section):
    """Devices, supplies and tolerances of the memristive circuits."""

    device: Device = Device()
    transistors: Transistors = Transistors()
    supply_v: float = Field(1.8, ge=1, le=5)
    pixel_v: float = Field(1.0, gt=0, le=5)
    read_v: float = Field(0.2, gt=0, le=1)
    temperature_c: float = Field(27.0, ge=-55, le=150)
    frame_s: float = Field(2e-6, ge=1e-8, le=1e-3)
    dead_band: float = Field(0.015, gt=0, le=MAX_DEAD_BAND, description="share of the comparator's input swing")
    variation: Variation = Variation()

    @model_validator(mode="after")
    def _levels_fit_under_the_supply(self) -> Self:
        if 5 * self.read_v >= self.supply_v:
            raise ValueError(f"the memory's levels reach 5 × read_v, which must be below supply_v, got {self.read_v}")
        return self
