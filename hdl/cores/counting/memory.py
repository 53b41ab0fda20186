"""The counting memory's counters."""

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.bits import pack_rows
from htmtwin.design.counting import DRAW_BITS
from htmtwin.hdl.blocks.pipeline import Stages, named
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.counting.geometry import CountingGeometry
from htmtwin.hdl.cores.recognizer.geometry import Bank
from htmtwin.hdl.cores.recognizer.layouts import bit_layout, word_layout
from htmtwin.hdl.cores.recognizer.memory import SLICE_BITS, stored_word

# The steps of the `modify` stage.
STEPS = Stages(pick=1, look_up=1, compare=1, merge=1, write=1)


class CountingBank(wiring.Component):
    """The counters of one bank's windows, all classes to a word: depth × classes × bits of RAM.

    Each active bit's word is `recalled`. While `training` is high, the counter of the `lesson` that came with the bit
    is `counted` instead. Its word must not be read again in the next `write_delay` clocks.
    """

    def __init__(self, geometry: CountingGeometry, bank: Bank, counters: Ints | None = None) -> None:
        self._geometry, self._bank = geometry, bank
        self._initial = [] if counters is None else pack_rows(counters[bank.code_bits], geometry.counter.width)
        any_sliced = max(each.depth for each in geometry.banks) > 1 << SLICE_BITS
        modify = STEPS.clocks("pick", "write")
        self._stages = Stages(request=1, read=1, fetch=1, select=int(any_sliced), modify=modify, write=1)
        self.write_delay = self._stages.clocks("read", "write")
        index = bit_layout(geometry)["index"].shape
        super().__init__(
            {
                "bits": In(flow(bit_layout(geometry))),
                "lesson": In(geometry.lesson),
                "training": In(1),
                "recalled": Out(flow(word_layout(geometry))),
                "counted": Out(flow(data.StructLayout({"index": index, "counter": geometry.counter, "clamped": 1}))),
                "control": geometry.addresses.port(bank.name),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, stages, bits, control = self._geometry.design, self._stages, self.bits, self.control
        access, counted = control.access, self.counted
        word = Signal(word_layout(self._geometry), name="word")
        reading, read_done, counting, count_done, selected, clearing = (
            stages.delay(m, name, value, "request", "modify", reset=True)
            for name, value in (
                ("recalling", bits.valid & ~self.training),
                ("recall_done", bits.done & ~self.training),
                ("counting", bits.valid & self.training),
                ("count_done", bits.done & self.training),
                ("selected", control.select),
                ("clearing", access.clear),
            )
        )
        m.d.comb += [self.recalled.valid.eq(reading), self.recalled.done.eq(read_done), self.recalled.payload.eq(word)]

        lane = Mux(control.select, access.lane, self.lesson.label)[: self._geometry.class_bits]
        lane = stages.delay(m, "lane", lane, "request", "modify")
        full = stages.delay(m, "full", self.lesson.full, "request", "modify")
        mirrored = Cat(bits.payload.index, Const(0, DRAW_BITS))[:DRAW_BITS][::-1]
        draw = stages.delay(m, "draw", (self.lesson.phase + mirrored)[:DRAW_BITS], "request", "modify")

        # A command's value takes the counter's place, and then passes through as a counter that may not rise.
        replacing = named(m, "replacing", (selected & access.write) | clearing)
        picked = Mux(replacing, access.value[: design.memory.bits], Array(word)[lane])
        counter = STEPS.delay(m, "counter", picked, "pick", "look_up")
        risen, limit = (
            STEPS.delay(m, name, Array(column)[counter], "look_up", "compare")
            for name, column in zip(("risen", "limit"), zip(*design.memory.rises, strict=True), strict=True)
        )
        may_rise = STEPS.delay(m, "may_rise", counting & ~full, "pick", "compare")
        rises = named(m, "rises", may_rise & (STEPS.delay(m, "draw", draw, "pick", "compare") <= limit))
        before = STEPS.delay(m, "counter", counter, "look_up", "compare")
        after = STEPS.delay(m, "counter", Mux(rises, risen, before), "compare", "merge")
        clamped = STEPS.delay(m, "clamped", ~may_rise | (before == design.memory.highest), "compare", "write")

        lanes = Cat(clearing | (lane == label) for label in range(design.classes))
        lanes, old_word = STEPS.delay(m, "lanes", lanes, "pick", "merge"), STEPS.delay(m, "word", word, "pick", "merge")
        merged = Cat(Mux(is_changed, after, old) for is_changed, old in zip(lanes, old_word, strict=True))
        new_word = STEPS.delay(m, "word", merged, "merge", "write")
        writing = named(m, "writing", counting | replacing)
        m.d.comb += word.eq(stored_word(m, self, stages, self._bank.depth, self._initial, writing, new_word))

        m.d.comb += [
            counted.valid.eq(STEPS.delay(m, "counting", counting, "pick", "write", reset=True)),
            counted.done.eq(STEPS.delay(m, "count_done", count_done, "pick", "write", reset=True)),
            counted.payload.index.eq(stages.delay(m, "index", bits.payload.index, "request", "write")),
            counted.payload.counter.eq(STEPS.delay(m, "counter", after, "merge", "write")),
            counted.payload.clamped.eq(clamped),
            control.answer.valid.eq(STEPS.delay(m, "selected", selected, "pick", "write", reset=True)),
            control.answer.payload.eq(counted.payload.counter),
        ]
        return m
