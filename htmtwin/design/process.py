"""The keys of a process file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from htmtwin.design.section import Section, lower_keys

PROCESS_VERSION = 1
MAX_CORNERS = 32
TYPES = ("nmos", "pmos", "thick_nmos", "thick_pmos", "analog_nmos", "analog_pmos")
Text = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00-\x1f]+$", coerce_numbers_to_str=True)]


class TransistorKeys(Section):
    """One type of transistor. Its name goes into a netlist, where anything more could start a statement of its own."""

    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    min_length_um: float = Field(ge=0.01, le=5)
    min_width_um: float = Field(0.0, ge=0, le=5)
    mismatch_mv_um: float | None = Field(None, ge=0, le=100)


class ProcessKeys(Section):
    """`corners` name sections of the `library` or, if there is none, files. Paths start at the `package`, if given."""

    description: Text | None = None
    package: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    library: Text | None = None
    corners: dict[Text, Text] = Field({}, max_length=MAX_CORNERS)
    nmos: TransistorKeys
    pmos: TransistorKeys
    thick_nmos: TransistorKeys
    thick_pmos: TransistorKeys
    analog_nmos: TransistorKeys | None = None
    analog_pmos: TransistorKeys | None = None
    unit: Literal["m", "um"] | None = None
    supply_v: float = Field(1.8, ge=1, le=5)
    max_gate_v: float = Field(5.0, ge=1, le=12)
    max_width_um: float = Field(100.0, ge=10, le=1e4)
    diffusion_um: float = Field(0.5, gt=0, le=5)

    @field_validator("corners", mode="before")
    @classmethod
    def _any_letter_case(cls, given: Any) -> Any:
        return lower_keys(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _models_are_named(self) -> Self:
        if not (self.library or self.corners):
            raise ValueError("library is missing")
        if self.corners and "typical" not in self.corners:
            raise ValueError(f"corners needs one called typical, got {', '.join(self.corners)}")
        if self.max_gate_v < self.supply_v:
            raise ValueError(f"max_gate_v must be at least supply_v, got {self.max_gate_v:g}")
        return self
