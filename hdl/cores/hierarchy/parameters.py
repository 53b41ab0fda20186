"""The memories that hold the parameters."""

from collections.abc import Mapping

from amaranth.hdl import Array, Cat, Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.hdl.blocks.pipeline import Stages, named, ram
from htmtwin.hdl.cores.hierarchy.geometry import Geometry, ParameterUnit
from htmtwin.hdl.interface import index_bits

STAGES = Stages(request=1, read=1, fetch=1, choose=1, answer=1)
READ_LATENCY = STAGES.clocks("request", "choose")


def read_port(unit: ParameterUnit) -> wiring.Signature:
    """As its user sees it: `data` is the word at `addr`, `READ_LATENCY` clocks after `en`."""
    word = data.ArrayLayout(unit.shape, unit.lanes)
    return wiring.Signature({"en": Out(1), "addr": Out(index_bits(unit.depth)), "data": In(word)})


class ParameterMemory(wiring.Component):
    """A RAM for each lane of a unit, so that a command writes one value without reading its word first.

    Only commands write, so reads and writes share an address. There is a register on each side of the RAMs, which
    may lie far apart on the chip.
    """

    def __init__(self, geometry: Geometry, unit: ParameterUnit, state: Mapping[str, Ints] | None) -> None:
        self._unit, self._state = unit, state
        super().__init__({"port": In(read_port(unit)), "control": geometry.addresses.port(unit.name)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        unit, port, access, select = self._unit, self.port, self.control.access, self.control.select
        is_read, is_write = named(m, "is_read", select & ~access.write), named(m, "is_write", select & access.write)
        requested = Mux(select | access.clear, access.word[: len(port.addr)], port.addr)
        addr = STAGES.delay(m, "addr", requested, "request", "read")
        reading = STAGES.delay(m, "reading", port.en | is_read, "request", "read")
        lane = access.lane[: (unit.lanes - 1).bit_length()]
        contents = None if self._state is None else unit.contents(self._state)
        words = []
        for at in range(unit.lanes):
            init = () if contents is None else contents[:, at].tolist()
            memory = ram(m, f"lane{at}", unit.shape.width, unit.depth, init)
            read, write = memory.read_port(), memory.write_port()
            writing = access.clear | (is_write & (lane == at))
            m.d.comb += [read.addr.eq(addr), read.en.eq(reading), write.addr.eq(addr), write.data.eq(access.value)]
            m.d.comb += write.en.eq(STAGES.delay(m, f"writing{at}", writing, "request", "read", reset=True))
            words.append(STAGES.delay(m, f"word{at}", read.data, "fetch", "choose"))
        answer = self.control.answer
        m.d.comb += [
            port.data.eq(Cat(words)),
            answer.valid.eq(is_write | STAGES.delay(m, "is_read", is_read, "request", "answer", reset=True)),
            answer.payload.eq(STAGES.delay(m, "value", Array(words)[lane], "choose", "answer")),
        ]
        return m
