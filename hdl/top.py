"""`htm_top`: the core of any design behind conventional port names."""

from collections.abc import Iterable, Mapping

from amaranth.hdl import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign
from htmtwin.hdl.aliases import Bits, Channel, Members, Statement
from htmtwin.hdl.blocks.pipeline import side_by_side
from htmtwin.hdl.interface import Interface, Port, Stream
from htmtwin.kinds import core_of


def build_interface(design: PipelineDesign) -> Interface:
    """The ports of a design's hardware."""
    interface: Interface = core_of(design).interface_of(design)
    return interface


def build_core(design: PipelineDesign, state: Mapping[str, Ints] | None = None) -> wiring.Component:
    """A design's hardware, with the members of `core_signature`. It starts from `state`, which reset keeps."""
    return core_of(design)(design, state)


def flat_members(ports: Iterable[Port]) -> Members:
    """Ports as a component's members. Amaranth adds the clock and the reset itself."""
    return {port.name: (In if port.is_input else Out)(port.width) for port in ports if port.name not in ("clk", "rst")}


def join_stream(top: wiring.Component, stream: Stream, inner: Channel, **values: Bits) -> list[Statement]:
    """Join a stream's flat ports to `inner`, whose payload is its fields, or `values` in place of some."""
    valid, ready = getattr(top, f"{stream.name}_tvalid"), getattr(top, f"{stream.name}_tready")
    fields = Cat(values.get(field, getattr(top, f"{stream.name}_{field}")) for field in stream.fields)
    if stream.is_input:
        return [inner.valid.eq(valid), inner.payload.eq(fields), ready.eq(inner.ready)]
    return [valid.eq(inner.valid), fields.eq(inner.payload), inner.ready.eq(ready)]


def pass_through(outer: Channel, inner: Channel, members: Members) -> list[Statement]:
    """Statements that join plain ports of a component to those of the same names on one inside it."""
    pairs = ((getattr(outer, name), getattr(inner, name), member.flow) for name, member in members.items())
    return [inside.eq(outside) if flow == In else outside.eq(inside) for outside, inside, flow in pairs]


class Top(wiring.Component):
    """Gives a core the flat ports of its `Interface`, and any `pins` that it has to a circuit. It adds no logic."""

    def __init__(self, interface: Interface, core: wiring.Component, pins: Members | None = None) -> None:
        self.interface, self.core, self._pins = interface, core, pins or {}
        super().__init__(flat_members(interface.ports) | self._pins)

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self.interface.design
        m.submodules.core = core = self.core
        pixels, *others = self.interface.streams
        lanes = (self.s_axis_tdata.word_select(lane, self.interface.pixel_bits) for lane in range(design.lanes))
        m.d.comb += join_stream(self, pixels, core.beats, tdata=side_by_side(lanes, design.image.bits))
        for stream, inner in zip(others, (core.commands, core.results, core.replies), strict=True):
            m.d.comb += join_stream(self, stream, inner)
        m.d.comb += pass_through(self, core, self._pins)
        for trace in self.interface.traces:
            inner = getattr(core, trace.name)
            valid, done, data = (getattr(self, port.name) for port in trace.ports)
            m.d.comb += [valid.eq(inner.valid), done.eq(inner.done)]
            m.d.comb += data.eq(side_by_side(inner.payload, trace.slot_bits))
        return m


def build_top(design: PipelineDesign, state: Mapping[str, Ints] | None = None) -> Top:
    """`htm_top` for a design."""
    return Top(build_interface(design), build_core(design, state))
