"""A wrapper that lets a design of any width be placed in a package with few pins."""

from collections.abc import Sequence

from amaranth.hdl import Cat, ClockSignal, Instance, Module, Mux, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import held, register
from htmtwin.hdl.interface import Port


class SerialPins(wiring.Component):
    """Shifts a module's inputs in through one pin and its outputs out through another.

    Each of `ports` meets a register with no logic in between, so the routed clock covers the paths through them too.
    It is for measuring: the inputs move on every clock.
    """

    def __init__(self, module: str, ports: Sequence[Port]) -> None:
        self._module, self._ports = module, ports
        super().__init__({"serial_in": In(1), "capture": In(1), "serial_out": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        inputs = {port.name: held(port.name, port.width) for port in self._ports if port.is_input}
        outputs = {port.name: Signal(port.width, name=port.name) for port in self._ports if not port.is_input}
        m.submodules.twin = Instance(
            self._module,
            i_clk=ClockSignal(),
            i_rst=register(m, "reset", ResetSignal()),
            **{f"i_{name}": signal for name, signal in inputs.items()},
            **{f"o_{name}": signal for name, signal in outputs.items()},
        )
        m.d.sync += Cat(inputs.values()).eq(Cat(self.serial_in, *inputs.values()))
        captured = register(m, "captured", Cat(outputs.values()))
        leaving = held("leaving", len(captured))
        m.d.sync += leaving.eq(Mux(register(m, "capturing", self.capture), captured, leaving[1:]))
        m.d.comb += self.serial_out.eq(leaving[0])
        return m
