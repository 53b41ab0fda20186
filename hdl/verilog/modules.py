"""A component as Verilog modules."""

import re
from dataclasses import dataclass

from amaranth.back import rtlil
from amaranth.hdl import Fragment, Value, _nir
from amaranth.hdl._ast import SignalDict
from amaranth.hdl._ir import PortDirection, build_netlist
from amaranth.lib import wiring

from htmtwin.hdl.aliases import Bits, Internal
from htmtwin.hdl.verilog import rewrites
from htmtwin.hdl.verilog.inference import names_from_source
from htmtwin.hdl.verilog.names import name_netlist
from htmtwin.hdl.verilog.rams import Ram, RamPlatform
from htmtwin.hdl.verilog.shortcuts import shortcuts
from htmtwin.hdl.verilog.yosys import verilog_writer


@dataclass(frozen=True)
class Contents:
    """What a design is made of, before any optimisation."""

    rams: tuple[Ram, ...]
    register_bits: int
    multipliers: int

    @property
    def memory_bits(self) -> int:
        return sum(ram.bits for ram in self.rams)


@dataclass(frozen=True)
class Verilog:
    """Self-contained Verilog-2005, and what is in it."""

    text: str
    contents: Contents


def to_verilog(component: wiring.Component, top: str, *, power_up: bool = True, preloaded: bool = True) -> Verilog:
    """The same text on every machine. All module names start with `top`.

    Without `power_up`, registers and RAMs have no initial values. A design is `preloaded` if it relies on them.
    """
    platform = RamPlatform()
    with verilog_writer() as write_verilog, shortcuts():
        with names_from_source():
            design = Fragment.get(component, platform).prepare(ports=ports_of(component), hierarchy=(top,))
            netlist = build_netlist(design)
            machines = name_netlist(design, netlist)
        rams = platform.name_modules(netlist)
        text = write_verilog(_rtlil(netlist))
    modules = []
    for name, module in _split(text):
        module = rewrites.drop_init_attributes(module)
        module = rewrites.declare_ports_in_header(rewrites.number_temporaries(module))
        module = rewrites.gather_registers(rewrites.name_states(module, machines[name]))
        modules.append(rewrites.trigger_at_time_zero(module) if power_up else rewrites.drop_power_up_values(module))
    modules += (ram.verilog(power_up=power_up, preloaded=preloaded) for ram in rams)
    register_bits = sum(len(cell.data) for cell in netlist.cells if isinstance(cell, _nir.FlipFlop))
    multipliers = sum(isinstance(cell, _nir.Operator) and cell.operator == "*" for cell in netlist.cells)
    return Verilog("\n".join(modules), Contents(tuple(rams), register_bits, multipliers))


def ports_of(component: wiring.Component) -> dict[str, tuple[Bits, PortDirection]]:
    """A component's members as the ports of a top module."""
    directions = {wiring.In: PortDirection.Input, wiring.Out: PortDirection.Output}
    members = component.signature.flatten(component)
    return {"__".join(map(str, path)): (Value.cast(value), directions[member.flow]) for path, member, value in members}


def _rtlil(netlist: Internal) -> str:
    builder, emptiness = rtlil.Design(emit_src=False), rtlil.EmptyModuleChecker(netlist)
    for index, module in enumerate(netlist.modules):
        if index == 0 or not emptiness.is_empty(index):
            rtlil.ModuleEmitter(builder.module(".".join(module.name)), netlist, module, SignalDict(), emptiness).emit()
    return str(builder)


def _split(text: str) -> list[tuple[str, str]]:
    """Each module's name and text."""
    modules = re.findall(r"(?ms)^module .*?^endmodule\n", text)
    return [(re.split(r"[ (]", module, maxsplit=2)[1], module) for module in map(rewrites.join_module_names, modules)]
