"""Memories that a core shares with its control port. Reset leaves them alone, so that it can keep a model."""

from collections.abc import Mapping

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.bits import pack_rows
from htmtwin.hdl.blocks.addresses import AddressMap
from htmtwin.hdl.blocks.pipeline import Stages, ram

STAGES = Stages(read=1, fetch=1, modify=1)


class StateRam(wiring.Component):
    """A unit as one RAM, which starts from `state[name]`. `read.data` is the word at `read.addr` a clock after
    `read.en`, and is undefined if that word is being written.

    A command reads the whole word and writes it back with one lane changed, in 3 clocks. So the RAM needs no write
    enable for each lane, however wide it is.
    """

    def __init__(self, addresses: AddressMap, name: str, state: Mapping[str, Ints] | None) -> None:
        self._unit = unit = addresses.units[name]
        self._initial = [] if state is None else pack_rows(state[name].reshape(-1, unit.lanes), unit.shape.width)
        place = {"en": Out(1), "addr": Out(range(max(unit.depth, 2)))}
        word = data.ArrayLayout(unit.shape, unit.lanes)
        super().__init__(
            {
                "read": In(wiring.Signature({**place, "data": In(word)})),
                "write": In(wiring.Signature({**place, "data": Out(word)})),
                "control": addresses.port(name),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        unit, access, select, answer = self._unit, self.control.access, self.control.select, self.control.answer
        words = ram(m, "ram", unit.lanes * unit.shape.width, unit.depth, self._initial)
        read, write = words.read_port(), words.write_port()
        m.d.comb += [read.en.eq(self.read.en | select), read.addr.eq(Mux(select, access.word, self.read.addr))]
        m.d.comb += self.read.data.eq(read.data)

        word = STAGES.delay(m, "word", self.read.data, "fetch", "modify")
        selected = STAGES.delay(m, "selected", select, "read", "modify", reset=True)
        m.d.comb += [answer.valid.eq(selected), answer.payload.eq(Array(word)[access.lane])]
        with m.If((selected & access.write) | access.clear):
            lanes = (Mux(access.clear | (access.lane == at), access.value, old) for at, old in enumerate(word))
            m.d.comb += [write.en.eq(1), write.addr.eq(access.word)]
            m.d.comb += write.data.eq(Cat(lane[: unit.shape.width] for lane in lanes))
        with m.Else():
            m.d.comb += [write.en.eq(self.write.en), write.addr.eq(self.write.addr), write.data.eq(self.write.data)]
        return m


class StateRegister(wiring.Component):
    """A unit of one word in flip-flops, which starts from `state[name]`. While `load` is high, `value` takes `next`.

    With several lanes, both are arrays.
    """

    def __init__(self, addresses: AddressMap, name: str, state: Mapping[str, Ints] | None) -> None:
        self._unit = unit = addresses.units[name]
        self._initial = [0] * unit.lanes if state is None else state[name].ravel().tolist()
        shape = data.ArrayLayout(unit.shape, unit.lanes) if unit.lanes > 1 else unit.shape
        super().__init__({"value": Out(shape), "load": In(1), "next": In(shape), "control": addresses.port(name)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        access, select, answer = self.control.access, self.control.select, self.control.answer
        lanes = [
            Signal(self._unit.shape, name=f"lane{at}", init=value, reset_less=True)
            for at, value in enumerate(self._initial)
        ]
        with m.If(self.load):
            m.d.sync += Cat(lanes).eq(self.next)
        for at, lane in enumerate(lanes):
            with m.If(access.clear | (select & access.write & (access.lane == at if len(lanes) > 1 else 1))):
                m.d.sync += lane.eq(access.value)
        chosen = Array(lanes)[access.lane] if len(lanes) > 1 else lanes[0]
        m.d.comb += [self.value.eq(Cat(lanes)), answer.valid.eq(select), answer.payload.eq(chosen)]
        return m
