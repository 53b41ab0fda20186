"""The corrective memory."""

from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.hdl.pipeline import ram, register
from htmtwin.hdl.recognizer.counters import clamped_step, pack_rows
from htmtwin.hdl.recognizer.geometry import Bank, Geometry
from htmtwin.hdl.recognizer.layouts import bit_layout, unit_members, word_layout
from htmtwin.hdl.streams import flow, pulse


class CounterBank(wiring.Component):
    """The counters of one bank's windows, all classes to a word: depth × classes × bits of RAM.

    Each active bit's word is `recalled` three clocks later. While `correct` is high, the counters of `label` rise
    and those of `rival` fall, and `updated` shows the two. A pass names a word once, so no read meets a write.
    """

    def __init__(self, geometry: Geometry, bank: Bank, counters: Ints | None = None) -> None:
        self._geometry, self._bank = geometry, bank
        bits = geometry.design.memory.bits
        self._initial = [] if counters is None else pack_rows(counters[bank.code_bits], bits)
        index = bit_layout(geometry)["index"].shape
        update = data.StructLayout({"index": index, "counters": data.ArrayLayout(signed(bits), 2), "clamped": 2})
        super().__init__(
            {
                "bits": In(flow(bit_layout(geometry))),
                "recalled": Out(flow(word_layout(geometry))),
                "correct": In(1),
                "label": In(geometry.class_bits),
                "rival": In(geometry.class_bits),
                "updated": Out(pulse(update)),
                **unit_members(geometry),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        design, access, layout = self._geometry.design, self.access, word_layout(self._geometry)
        words = ram(m, "counters", layout.size, self._bank.depth, self._initial)
        read, write = words.read_port(), words.write_port()
        address = register(
            m, "address", Mux(self.select | access.clear, access.index, self.bits.payload.word)[: len(read.addr)]
        )
        before = layout(register(m, "stored", read.data))
        active = register(m, "active", self.bits.valid, 3, reset=True)
        selected = register(m, "selected", self.select, 3, reset=True)
        clearing = register(m, "clearing", access.clear, 3, reset=True)
        m.d.comb += [
            read.addr.eq(address),
            self.recalled.payload.eq(before),
            self.recalled.valid.eq(active),
            self.recalled.done.eq(register(m, "late_done", self.bits.done, 3, reset=True)),
        ]

        after, clamped_up, clamped_down = [], [], []
        for label in range(design.classes):
            up = register(m, f"up{label}", self.correct & (self.label == label))
            down = register(m, f"down{label}", self.correct & (self.rival == label))
            replaced = register(m, f"replaced{label}", access.write & (access.part == label)) | clearing
            moved, clamped = clamped_step(m, f"moved{label}", before[label], up, down, design.memory.delta)
            after.append(
                register(m, f"counter{label}", Mux(replaced, access.value, moved)[: design.memory.bits].as_signed())
            )
            clamped_up.append(clamped & up)
            clamped_down.append(clamped & down)
        corrected = register(m, "corrected", active & self.correct, reset=True)
        writing = (active & self.correct) | (selected & access.write) | clearing
        clamps = [
            register(m, name, Cat(flags)).any() for name, flags in (("at_top", clamped_up), ("at_bottom", clamped_down))
        ]
        update = self.updated.payload
        m.d.comb += [
            write.addr.eq(register(m, "write_address", address, 3)),
            write.data.eq(Cat(after)),
            write.en.eq(register(m, "writing", writing, reset=True)),
            self.updated.valid.eq(corrected),
            update.index.eq(register(m, "late_index", self.bits.payload.index, 4)),
            update.counters.eq(Cat(Array(after)[self.label], Array(after)[self.rival])),
            update.clamped.eq(Cat(clamps)),
        ]
        m.d.sync += [self.answer.valid.eq(selected), self.answer.payload.eq(Array(before)[access.part])]
        return m
