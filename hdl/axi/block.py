"""`htm_axi`: `htm_top` behind an AXI4-Lite register block."""

from typing import Any

from amaranth.hdl import Array, Cat, ClockSignal, Const, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.axi.registers import OFFSET_BITS, REGISTER_BYTES, register_map
from htmtwin.hdl.interface import Interface, Operation, Port, index_bits
from htmtwin.hdl.pipeline import named, register
from htmtwin.hdl.streams import FLAGS, is_malformed

OKAY, SLVERR = 0, 2
COMMAND_REGISTERS = ("address", "data", "command")
# Far more frames than any core holds at once.
IN_FLIGHT_BITS = 12

_BUS_INPUTS = {"awvalid": 1, "awaddr": OFFSET_BITS, "awprot": 3, "wvalid": 1, "wdata": 32, "wstrb": 4, "bready": 1}
_BUS_INPUTS |= {"arvalid": 1, "araddr": OFFSET_BITS, "arprot": 3, "rready": 1}
_BUS_OUTPUTS = {"awready": 1, "wready": 1, "bvalid": 1, "bresp": 2, "arready": 1, "rvalid": 1, "rdata": 32, "rresp": 2}


def axi_ports(interface: Interface) -> list[Port]:
    """The ports of `htm_axi`, besides `clk` and `rst`."""
    bus = [
        Port(f"s_axil_{name}", name in _BUS_INPUTS, width, "AXI4-Lite")
        for name, width in (_BUS_INPUTS | _BUS_OUTPUTS).items()
    ]
    streams = [port for stream in interface.streams if stream.name.endswith("_axis") for port in stream.ports]
    return [*bus, *streams, Port("irq", False, 1, "high while an enabled event is set")]


class AxiTop(wiring.Component):
    """Instantiates the module `top`, drives its control port from registers, and watches its two data streams.

    The streams pass through with no added latency. No bus access waits for the core, so none can hang the bus.
    """

    def __init__(self, interface: Interface, top: str) -> None:
        self._interface, self._top, self._map = interface, top, register_map(interface)
        super().__init__({port.name: (In if port.is_input else Out)(port.width) for port in axi_ports(interface)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core = self._instantiate(m)
        registers = {
            name: Const(each.reset, 32) if each.access == "constant" else Signal(each.layout, name=f"reg_{name}")
            for name, each in self._map.items()
        }
        registers["control"] = Signal(self._map["control"].layout, name="reg_control", init={"enable": 1})
        self._serve_reads(m, registers)
        started = self._serve_writes(m, registers)
        # These come after the writes, so that an event in the clock in which it is cleared is not lost.
        self._run_commands(m, registers, core, started)
        opened = self._pass_pixels(m, registers, core)
        closed = self._pass_results(m, registers, core)

        in_flight = Signal(IN_FLIGHT_BITS)
        m.d.sync += in_flight.eq(in_flight + opened - closed)
        m.d.sync += self.irq.eq((registers["events"].as_value() & registers["irq_enable"].as_value()).any())
        m.d.comb += registers["status"].idle.eq((in_flight == 0) & ~opened)
        return m

    def _instantiate(self, m: Module) -> dict[str, Any]:
        ports = [port for port in self._interface.ports if port.name not in ("clk", "rst")]
        core = {port.name: Signal(port.width, name=f"core_{port.name}") for port in ports}
        connections = {f"{'i' if port.is_input else 'o'}_{port.name}": core[port.name] for port in ports}
        m.submodules.twin = Instance(self._top, i_clk=ClockSignal(), i_rst=ResetSignal(), **connections)
        for field in ("tdata", "tlast", "tuser"):
            m.d.comb += core[f"s_axis_{field}"].eq(getattr(self, f"s_axis_{field}"))
            m.d.comb += getattr(self, f"m_axis_{field}").eq(core[f"m_axis_{field}"])
        return core

    def _serve_reads(self, m: Module, registers: dict[str, Any]) -> None:
        index = self.s_axil_araddr[index_bits(REGISTER_BYTES) :]
        unmapped = [0] * ((1 << len(index)) - len(registers))
        m.d.comb += self.s_axil_arready.eq(~self.s_axil_rvalid)
        with m.If(self.s_axil_rvalid):
            m.d.sync += self.s_axil_rvalid.eq(~self.s_axil_rready)
        with m.Elif(self.s_axil_arvalid):
            m.d.sync += [
                self.s_axil_rvalid.eq(1),
                self.s_axil_rdata.eq(Array([*map(Value.cast, registers.values()), *unmapped])[index]),
                self.s_axil_rresp.eq(Mux(index < len(registers), OKAY, SLVERR)),
            ]

    def _serve_writes(self, m: Module, registers: dict[str, Any]) -> Any:
        """Take a write a clock after both its address and its data are there. Returns whether it starts a command."""
        taking = Signal()
        m.d.sync += taking.eq(self.s_axil_awvalid & self.s_axil_wvalid & ~taking & ~self.s_axil_bvalid)
        m.d.comb += [self.s_axil_awready.eq(taking), self.s_axil_wready.eq(taking)]
        index = register(m, "write_index", self.s_axil_awaddr[index_bits(REGISTER_BYTES) :])
        accepted = {}
        for name, each in self._map.items():
            if "write" not in each.access:
                continue
            free = ~registers["status"].busy if name in COMMAND_REGISTERS else 1
            accepted[name] = named(m, f"write_{name}", taking & (index == each.offset // REGISTER_BYTES) & free)
            stored = registers[name].as_value()
            for lane, low in enumerate(range(0, len(stored), 8)):
                byte, written = stored[low : low + 8], self.s_axil_wdata[low : low + 8]
                with m.If(accepted[name] & self.s_axil_wstrb[lane]):
                    m.d.sync += byte.eq(byte & ~written if "clear" in each.access else written)
        with m.If(taking):
            m.d.sync += [self.s_axil_bvalid.eq(1), self.s_axil_bresp.eq(Mux(Cat(accepted.values()), OKAY, SLVERR))]
        with m.Elif(self.s_axil_bready):
            m.d.sync += self.s_axil_bvalid.eq(0)
        return accepted["command"] & self.s_axil_wstrb[0]

    def _run_commands(self, m: Module, registers: dict[str, Any], core: dict[str, Any], started: Any) -> None:
        address, value, operation = (registers[name].as_value() for name in COMMAND_REGISTERS)
        busy, refused = Signal(), Signal()
        # Cut to the port's width, such an address would name another value.
        too_wide = address[self._interface.address_bits :].any() & (operation != Operation.CLEAR)
        m.d.comb += [
            registers["status"].busy.eq(busy),
            registers["status"].refused.eq(refused),
            core["s_ctrl_tdata"].eq(value),
            core["s_ctrl_tdest"].eq(address),
            core["m_ctrl_tready"].eq(1),
        ]
        m.d.sync += core["s_ctrl_tuser"].eq(Mux(too_wide, Operation.RESERVED, operation))
        starting = register(m, "starting", started, reset=True)
        m.d.sync += core["s_ctrl_tvalid"].eq(starting | (core["s_ctrl_tvalid"] & ~core["s_ctrl_tready"]))
        with m.If(started):
            m.d.sync += busy.eq(1)
        with m.If(core["m_ctrl_tvalid"]):
            m.d.sync += [busy.eq(0), refused.eq(core["m_ctrl_tuser"])]
            with m.If(core["m_ctrl_tuser"]):
                m.d.sync += registers["events"].refused.eq(1)
            with m.Elif(operation == Operation.READ):
                m.d.sync += value.eq(core["m_ctrl_tdata"])

    def _pass_pixels(self, m: Module, registers: dict[str, Any], core: dict[str, Any]) -> Any:
        """A frame has begun once its first beat is offered to the core, since an offer may not be withdrawn."""
        begun = Signal()
        allowed = named(m, "allowed", begun | registers["control"].enable)
        offered = core["s_axis_tvalid"]
        m.d.comb += [offered.eq(self.s_axis_tvalid & allowed), self.s_axis_tready.eq(core["s_axis_tready"] & allowed)]
        with m.If(offered):
            m.d.sync += begun.eq(~(core["s_axis_tready"] & self.s_axis_tlast))
        return register(m, "opened", offered & ~begun, reset=True)

    def _pass_results(self, m: Module, registers: dict[str, Any], core: dict[str, Any]) -> Any:
        """A result is sent or dropped whole. Returns a pulse for each that has left the core."""
        valid, ready, events = core["m_axis_tvalid"], core["m_axis_tready"], registers["events"]
        dropping, begun = Signal(), Signal()
        m.d.comb += [self.m_axis_tvalid.eq(valid & ~dropping), ready.eq(self.m_axis_tready | dropping)]
        ending = named(m, "ending", valid & ready & self.m_axis_tlast)
        m.d.sync += begun.eq((begun | valid) & ~ending)
        with m.If(ending | ~(begun | valid)):
            m.d.sync += dropping.eq(registers["control"].discard)

        closed = register(m, "closed", ending, reset=True)
        flags, value = FLAGS(register(m, "last_flags", self.m_axis_tuser)), register(m, "last_value", self.m_axis_tdata)
        counts = {name: registers[name].frames for name in ("trained", "matched", "malformed")}
        with m.If(closed):
            m.d.sync += events.result.eq(1)
            for name in ("short", "long", "unknown_label"):
                with m.If(flags[name]):
                    m.d.sync += events[name].eq(1)
            with m.If(is_malformed(flags)):
                m.d.sync += counts["malformed"].eq(counts["malformed"] + 1)
            with m.Elif(flags.train):
                m.d.sync += counts["trained"].eq(counts["trained"] + 1)
                with m.If(value.any()):
                    m.d.sync += events.saturated.eq(1)
            with m.Else():
                winner = value[: index_bits(self._interface.design.classes)]
                m.d.sync += [counts["matched"].eq(counts["matched"] + 1), registers["winner"].label.eq(winner)]
        return closed
