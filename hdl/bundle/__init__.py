"""All that goes to whoever integrates a design: the Verilog, the driver, constraints, waivers and a FuseSoC core."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htmtwin.design import PipelineDesign
from htmtwin.files import all_or_none, remove_output, write_text
from htmtwin.hdl.axi.export import AXI_TOP, AxiExport, export_axi, model_header
from htmtwin.hdl.axi.ports import axi_ports
from htmtwin.hdl.export import CLOCKING, FUSESOC_CORE, LINT_WAIVERS, TOP, Export, export_verilog, module_name
from htmtwin.hdl.interface import Port
from htmtwin.hdl.synth.estimate import estimates
from htmtwin.hdl.templating import render
from htmtwin.hdl.top import build_interface

if TYPE_CHECKING:
    from htmtwin.model_file import Model

DEFAULT_CLOCK_MHZ = 100.0
MODEL_HEADER, WAIVERS = "htm_model.h", "htm_waivers.vlt"
# A rule that Verilator does not know is an error in a waiver file, so those after 5.006 are waived by their words.
NEWER_RULES = {"PROCASSINIT": "Procedural assignment to declaration with initial value*"}


@dataclass(frozen=True)
class Bundle:
    """The files written for one design. `model_header` is None without a model."""

    core: Export
    axi: AxiExport
    model_header: Path | None
    sdc: Path
    axi_sdc: Path
    waivers: Path
    fusesoc: Path

    def as_dict(self) -> dict[str, Any]:
        """The files, and what the core should need on each family of FPGA."""
        files = {**vars(self.core), **asdict(self.axi), **vars(self)}
        return {
            **{key: value for key, value in files.items() if key not in ("contents", "core", "axi")},
            "memory_bits": self.core.contents.memory_bits,
            "estimates": {each.family.name: each.as_dict() for each in estimates(self.core.contents)},
        }


@all_or_none()
def export_bundle(
    design: PipelineDesign,
    folder: Path,
    model: "Model | None" = None,
    name: str = "",
    *,
    stream_bits: int | None = None,
    power_up: bool = True,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
) -> Bundle:
    """Write what `htmtwin verilog` writes: all of it, or none.

    A `model` becomes C arrays. With `power_up` values the hardware also starts from it; without, software must load it.
    """
    interface = build_interface(design)
    bus_ports = axi_ports(interface, stream_bits)
    state = model.arrays if model and power_up else None
    core = export_verilog(design, folder, state, name, power_up=power_up, in_bundle=True)
    axi = export_axi(design, folder, name, stream_bits=stream_bits, power_up=power_up)
    if model is None:
        remove_output(folder / MODEL_HEADER)
    described = {"name": module_name("htm", name), "core": core, "axi": axi, "has_model": model is not None}
    return Bundle(
        core,
        axi,
        write_text(folder / MODEL_HEADER, model_header(model, design, name)) if model else None,
        write_text(folder / f"{TOP}.sdc", _constraints(core.top, interface.ports, clock_mhz)),
        write_text(folder / f"{AXI_TOP}.sdc", _constraints(axi.axi_top, [*CLOCKING, *bus_ports], clock_mhz)),
        write_text(
            folder / WAIVERS,
            render(__name__, "waivers.vlt.j2", waivers=LINT_WAIVERS, messages=NEWER_RULES, files=(TOP, AXI_TOP)),
        ),
        write_text(folder / FUSESOC_CORE, render(__name__, "fusesoc.core.j2", **described)),
    )


def _constraints(top: str, ports: Sequence[Port], clock_mhz: float) -> str:
    timed = [port for port in ports if port.name != "clk"]
    return render(__name__, "constraints.sdc.j2", top=top, ports=timed, clock_mhz=clock_mhz)
