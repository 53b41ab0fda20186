"""`htm_top`: the core of any design behind conventional port names."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign
from htmtwin.hdl.blocks.pipeline import side_by_side
from htmtwin.hdl.interface import Interface
from htmtwin.kinds import hardware_of


def build_interface(design: PipelineDesign) -> Interface:
    """The ports of a design's hardware."""
    kind = hardware_of(design)
    return kind.interface(design) if kind.interface else kind.core.interface_of(design)


def build_core(design: PipelineDesign, state: Mapping[str, Ints] | None = None) -> wiring.Component:
    """A design's hardware, with the members of `core_signature`. It starts from `state`, which reset keeps."""
    return hardware_of(design).core(design, state)


class Top(wiring.Component):
    """Gives a core the flat ports of its `Interface`. It adds no logic."""

    def __init__(self, interface: Interface, core: wiring.Component) -> None:
        self.interface, self.core = interface, core
        ports = [port for port in interface.ports if port.name not in ("clk", "rst")]
        super().__init__({port.name: (In if port.is_input else Out)(port.width) for port in ports})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = core = self.core
        for stream, inner in zip(
            self.interface.streams, (core.beats, core.commands, core.results, core.replies), strict=True
        ):
            valid, ready = getattr(self, f"{stream.name}_tvalid"), getattr(self, f"{stream.name}_tready")
            forward, back = ((inner.valid, valid), (ready, inner.ready))
            m.d.comb += [sink.eq(source) if stream.is_input else source.eq(sink) for sink, source in (forward, back)]

        beat, result = core.beats.payload, core.results.payload
        lanes = (self.s_axis_tdata.word_select(lane, self.interface.pixel_bits) for lane in range(len(beat.pixels)))
        m.d.comb += [
            beat.eq(Cat(side_by_side(lanes, self.interface.design.image.bits), self.s_axis_tlast, self.s_axis_tuser)),
            core.commands.payload.eq(Cat(self.s_ctrl_tdata, self.s_ctrl_tdest, self.s_ctrl_tuser)),
            Cat(self.m_axis_tdata, self.m_axis_tlast, self.m_axis_tuser).eq(result),
            Cat(self.m_ctrl_tdata, self.m_ctrl_tuser).eq(core.replies.payload),
        ]
        for trace in self.interface.traces:
            inner = getattr(core, trace.name)
            valid, done, data = (getattr(self, port.name) for port in trace.ports)
            m.d.comb += [valid.eq(inner.valid), done.eq(inner.done)]
            m.d.comb += data.eq(side_by_side(inner.payload, trace.slot_bits))
        return m


def build_top(design: PipelineDesign, state: Mapping[str, Ints] | None = None) -> Top:
    """`htm_top` for a design."""
    return Top(build_interface(design), build_core(design, state))
