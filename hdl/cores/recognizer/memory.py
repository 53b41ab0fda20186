"""The corrective memory."""

import itertools
from collections.abc import Sequence

from amaranth.hdl import Array, Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.bits import pack_rows
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Stages, named, ram, register
from htmtwin.hdl.blocks.streams import flow, pulse
from htmtwin.hdl.cores.recognizer.counters import clamped_step
from htmtwin.hdl.cores.recognizer.geometry import Bank, Geometry
from htmtwin.hdl.cores.recognizer.layouts import bit_layout, word_layout
from htmtwin.hdl.interface import index_bits

# A block RAM's output comes too late in the clock for a multiplexer, which synthesis puts after a deeper RAM. So a
# bank is cut into slices of 2^11 words, each with an output register, and one of those is selected a clock later.
SLICE_BITS = 11


class CounterBank(wiring.Component):
    """The counters of one bank's windows, all classes to a word: depth × classes × bits of RAM.

    Each active bit's word is `recalled` at the `modify` stage. While `correct` is high, the counters of `label` rise
    and those of `rival` fall, and `updated` shows the two. A scan names a word once, so no read meets a write.
    """

    def __init__(self, geometry: Geometry, bank: Bank, counters: Ints | None = None) -> None:
        self._geometry, self._bank = geometry, bank
        bits = geometry.design.memory.bits
        self._initial = [] if counters is None else pack_rows(counters[bank.code_bits], bits)
        any_sliced = max(each.depth for each in geometry.banks) > 1 << SLICE_BITS
        self._stages = Stages(request=1, read=1, fetch=1, select=int(any_sliced), modify=1, write=1)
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
                "control": geometry.addresses.port(bank.name),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, access, stages = self._geometry.design, self.control.access, self._stages
        word = Signal(word_layout(self._geometry), name="word")
        active, selected, clearing, done = (
            stages.delay(m, name, value, "request", "modify", reset=True)
            for name, value in (
                ("active", self.bits.valid),
                ("selected", self.control.select),
                ("clearing", access.clear),
                ("done", self.bits.done),
            )
        )
        m.d.comb += [self.recalled.valid.eq(active), self.recalled.done.eq(done), self.recalled.payload.eq(word)]
        m.d.sync += [self.control.answer.valid.eq(selected), self.control.answer.payload.eq(Array(word)[access.lane])]

        counters, clamped_up, clamped_down = [], [], []
        for label in range(design.classes):
            up = register(m, f"up{label}", self.correct & (self.label == label))
            down = register(m, f"down{label}", self.correct & (self.rival == label))
            replaced = register(m, f"replaced{label}", access.write & (access.lane == label)) | clearing
            moved, clamped = clamped_step(m, f"moved{label}", word[label], up, down, design.memory.delta)
            changed = Mux(replaced, access.value, moved)[: design.memory.bits].as_signed()
            counters.append(stages.delay(m, f"counter{label}", changed, "modify", "write"))
            clamped_up.append(clamped & up)
            clamped_down.append(clamped & down)
        writing = named(m, "writing", (active & self.correct) | (selected & access.write) | clearing)
        m.d.comb += word.eq(stored_word(m, self, stages, self._bank.depth, self._initial, writing, Cat(counters)))

        update = self.updated.payload
        at_top = stages.delay(m, "at_top", Cat(clamped_up), "modify", "write")
        at_bottom = stages.delay(m, "at_bottom", Cat(clamped_down), "modify", "write")
        m.d.comb += [
            self.updated.valid.eq(stages.delay(m, "corrected", active & self.correct, "modify", "write", reset=True)),
            update.index.eq(stages.delay(m, "index", self.bits.payload.index, "request", "write")),
            update.counters.eq(Cat(Array(counters)[self.label], Array(counters)[self.rival])),
            update.clamped.eq(Cat(at_top.any(), at_bottom.any())),
        ]
        return m


def stored_word(
    m: Module, bank: wiring.Component, stages: Stages, depth: int, initial: Sequence[int], writing: Bits, new_word: Bits
) -> Bits:
    """The word that a bank's `bits` or `control` requested, at the `modify` stage.

    If `writing` is high then, `new_word` replaces it at the `write` stage.
    """
    access = bank.control.access
    requested = Mux(bank.control.select | access.clear, access.word, bank.bits.payload.word)
    requested = named(m, "address", requested[: index_bits(depth)])
    address = {"request": requested}
    for before, stage in itertools.pairwise(stages.names):
        address[stage] = stages.delay(m, "address", address[before], before, stage)

    words = []
    for at, start in enumerate(range(0, depth, 1 << SLICE_BITS)):
        size = min(1 << SLICE_BITS, depth - start)
        counters = ram(m, f"counters{at}", len(new_word), size, initial[start : start + size])
        read, write = counters.read_port(), counters.write_port()
        reading = (bank.bits.valid | bank.control.select) & (address["request"][SLICE_BITS:] == at)
        written = writing & (address["modify"][SLICE_BITS:] == at)
        m.d.comb += [
            read.addr.eq(address["read"]),
            read.en.eq(stages.delay(m, f"reading{at}", reading, "request", "read")),
            write.addr.eq(address["write"]),
            write.data.eq(new_word),
            write.en.eq(stages.delay(m, f"writing{at}", written, "modify", "write", reset=True)),
        ]
        words.append(stages.delay(m, f"slice{at}", read.data, "fetch", "select"))
    chosen = Array(words)[address["select"][SLICE_BITS:]] if len(words) > 1 else words[0]
    return stages.delay(m, "word", chosen, "select", "modify")
