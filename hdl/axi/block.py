"""`htm_axi`: `htm_top` behind an AXI4-Lite register block."""

from amaranth.hdl import Array, Cat, ClockSignal, Const, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.axi.ports import axi_ports
from htmtwin.hdl.axi.registers import REGISTER_BYTES, register_map
from htmtwin.hdl.axi.streams import PixelPath, ResultPath
from htmtwin.hdl.blocks.pipeline import named, register
from htmtwin.hdl.blocks.streams import is_malformed
from htmtwin.hdl.interface import Interface, Operation, index_bits
from htmtwin.hdl.top import flat_members

OKAY, SLVERR = 0, 2
COMMAND_REGISTERS = ("address", "data", "command")
# Far more frames than any core holds at once.
IN_FLIGHT_BITS = 12


class AxiTop(wiring.Component):
    """Instantiates the module `top`, drives its control port from registers, and feeds it frames.

    With `stream_bits` its streams suit a DMA; otherwise they are the core's, and pass with no added latency.
    No bus access waits for the core, so none can hang the bus.
    """

    def __init__(self, interface: Interface, top: str, stream_bits: int | None = None) -> None:
        self._interface, self._top, self._map, self._stream_bits = interface, top, register_map(interface), stream_bits
        super().__init__(flat_members(axi_ports(interface, stream_bits)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        core = self._instantiate(m)
        registers = {
            name: Const(each.reset, 32) if each.access == "constant" else Signal(each.layout, name=f"reg_{name}")
            for name, each in self._map.items()
        }
        registers["control"] = Signal(self._map["control"].layout, name="reg_control", init={"enable": 1})
        m.submodules.pixels = pixels = PixelPath(self._interface, self._stream_bits)
        m.submodules.results = results = ResultPath(self._interface, self._stream_bits)
        self._choose_path(m, registers, pixels, results)
        self._wire_pixels(m, registers, core, pixels)
        self._wire_results(m, registers, core, results)
        self._serve_reads(m, registers, results.words)
        accepted = self._serve_writes(m, registers)
        m.d.comb += pixels.written.eq(accepted["stream"])
        # These come after the writes, so that an event in the clock in which it is cleared is not lost.
        self._run_commands(m, registers, core, accepted["command"] & self.s_axil_wstrb[0])
        self._count_results(m, registers, results)
        m.d.sync += self.irq.eq((registers["events"].as_value() & registers["irq_enable"].as_value()).any())
        return m

    def _instantiate(self, m: Module) -> dict[str, Bits]:
        ports = [port for port in self._interface.ports if port.name not in ("clk", "rst")]
        core = {port.name: Signal(port.width, name=f"core_{port.name}") for port in ports}
        connections = {f"{'i' if port.is_input else 'o'}_{port.name}": core[port.name] for port in ports}
        m.submodules.twin = Instance(self._top, i_clk=ClockSignal(), i_rst=ResetSignal(), **connections)
        return core

    def _serve_reads(self, m: Module, registers: dict[str, Bits], words: Bits) -> None:
        index = self.s_axil_araddr[index_bits(REGISTER_BYTES) :]
        from_stream = named(m, "from_stream", index == self._map["stream"].offset // REGISTER_BYTES)
        m.d.comb += self.s_axil_arready.eq(~self.s_axil_rvalid)
        with m.If(self.s_axil_rvalid):
            m.d.sync += self.s_axil_rvalid.eq(~self.s_axil_rready)
        with m.Elif(self.s_axil_arvalid):
            m.d.comb += words.ready.eq(from_stream)
            m.d.sync += [
                self.s_axil_rvalid.eq(1),
                self.s_axil_rdata.eq(Array(map(Value.cast, registers.values()))[index]),
                self.s_axil_rresp.eq(Mux(from_stream & ~words.valid, SLVERR, OKAY)),
            ]

    def _serve_writes(self, m: Module, registers: dict[str, Bits]) -> dict[str, Bits]:
        """Take a write a clock after both its address and its data are there. Returns which register accepts it."""
        taking = Signal()
        m.d.sync += taking.eq(self.s_axil_awvalid & self.s_axil_wvalid & ~taking & ~self.s_axil_bvalid)
        m.d.comb += [self.s_axil_awready.eq(taking), self.s_axil_wready.eq(taking)]
        index = register(m, "write_index", self.s_axil_awaddr[index_bits(REGISTER_BYTES) :])
        fits = registers["status"].room & self.s_axil_wstrb.all()
        to_stream = index == self._map["stream"].offset // REGISTER_BYTES
        accepted = {"stream": named(m, "write_stream", taking & to_stream & fits)}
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
        return accepted

    def _run_commands(self, m: Module, registers: dict[str, Bits], core: dict[str, Bits], started: Bits) -> None:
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

    def _choose_path(self, m: Module, registers: dict[str, Bits], pixels: PixelPath, results: ResultPath) -> None:
        """Frames come from the stream or from STREAM, and that changes only while none is in flight."""
        control, status = registers["control"], registers["status"]
        in_flight = Signal(IN_FLIGHT_BITS)
        m.d.sync += in_flight.eq(in_flight + pixels.opened - results.closed)
        m.d.comb += status.idle.eq((in_flight == 0) & ~pixels.opened)
        with m.FSM() as fsm:
            with m.State("streams"), m.If(control.manual & status.idle):
                m.next = "manual"
            with m.State("manual"), m.If(~control.manual):
                m.next = "leaving"
            with m.State("leaving"), m.If(status.idle):
                m.next = "streams"
        for path in (pixels, results):
            m.d.comb += [path.manual.eq(~fsm.ongoing("streams")), path.leaving.eq(fsm.ongoing("leaving"))]

    def _wire_pixels(self, m: Module, registers: dict[str, Bits], core: dict[str, Bits], pixels: PixelPath) -> None:
        m.d.comb += [
            pixels.control.eq(registers["control"]),
            pixels.word.eq(self.s_axil_wdata),
            registers["status"].room.eq(pixels.room),
            pixels.outer.valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(pixels.outer.ready),
            core["s_axis_tvalid"].eq(pixels.beats.valid),
            pixels.beats.ready.eq(core["s_axis_tready"]),
            Cat(core[f"s_axis_t{field}"] for field in ("data", "last", "user")).eq(pixels.beats.payload),
        ]
        m.d.comb += [pixels.outer.payload[field].eq(port) for field, port in self._stream_ports("s_axis").items()]

    def _wire_results(self, m: Module, registers: dict[str, Bits], core: dict[str, Bits], results: ResultPath) -> None:
        status, words = registers["status"], results.words
        m.d.comb += [
            results.discard.eq(registers["control"].discard),
            results.results.valid.eq(core["m_axis_tvalid"]),
            core["m_axis_tready"].eq(results.results.ready),
            results.results.payload.eq(Cat(core[f"m_axis_t{field}"] for field in ("data", "last", "user"))),
            self.m_axis_tvalid.eq(results.outer.valid),
            results.outer.ready.eq(self.m_axis_tready),
        ]
        m.d.comb += [port.eq(results.outer.payload[field]) for field, port in self._stream_ports("m_axis").items()]
        with m.If(words.valid):
            m.d.comb += [status.result.eq(1), status.last.eq(words.payload.last), status.flags.eq(words.payload.user)]
            m.d.comb += registers["stream"].word.eq(words.payload.data)

    def _stream_ports(self, stream: str) -> dict[str, Signal]:
        names = {field: f"{stream}_t{field}" for field in ("data", "keep", "last", "user")}
        return {field: getattr(self, name) for field, name in names.items() if name in self.signature.members}

    def _count_results(self, m: Module, registers: dict[str, Bits], results: ResultPath) -> None:
        events, flags, value = registers["events"], results.final.flags, results.final.value
        counts = {name: registers[name].frames for name in ("trained", "matched", "malformed")}
        has_alarm = "alarm" in events.shape().members
        with m.If(results.closed):
            m.d.sync += events.result.eq(1)
            if has_alarm:
                with m.If(value.any()):
                    m.d.sync += events.alarm.eq(1)
            for name in ("short", "long", "unknown_label"):
                with m.If(flags[name]):
                    m.d.sync += events[name].eq(1)
            with m.If(is_malformed(flags)):
                m.d.sync += counts["malformed"].eq(counts["malformed"] + 1)
            with m.Elif(flags.train):
                m.d.sync += counts["trained"].eq(counts["trained"] + 1)
                if not has_alarm:
                    with m.If(value.any()):
                        m.d.sync += events.saturated.eq(1)
            with m.Else():
                winner = value if has_alarm else value[: index_bits(self._interface.design.classes)]
                m.d.sync += [counts["matched"].eq(counts["matched"] + 1), registers["winner"].label.eq(winner)]
