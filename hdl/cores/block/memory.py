"""The temporal memory."""

import numpy as np
from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.bits import pack
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import named, ram, register, times
from htmtwin.hdl.blocks.streams import FLAGS, flow, pulse
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.layouts import ACTIONS, code_layout, recall_layout, slots_present, step_layout
from htmtwin.hdl.interface import Interface, index_bits

# Clocks after a step is given: its counters are addressed, updated, and written back.
READ, UPDATE, WRITE = 1, 3, 4


class TemporalMemory(wiring.Component):
    """Saturating ±Δ counters, a word a clock, and a RAM of template bits for each class.

    Training reads and writes one class's counters; matching reads only the templates, of all classes at once.
    `code` comes a clock after its step, and `recalled` follows the step by `LATENCY` clocks.
    It stores classes × words × slots × (bits + 1) bits.
    """

    LATENCY = WRITE + 1

    def __init__(self, geometry: Geometry, interface: Interface, initial: Ints | None = None) -> None:
        self._geometry, self._memory = geometry, geometry.design.memory
        self._counters = data.ArrayLayout(signed(self._memory.bits), geometry.slots)
        self._initial = initial
        super().__init__(
            {
                "actions": In(ACTIONS),
                "step": In(step_layout(geometry)),
                "code": In(code_layout(geometry)),
                "slot": In(geometry.slot_bits),
                "value": In(self._memory.bits),
                "busy": Out(1),
                "read_back": Out(pulse(interface.state_bits)),
                "updated": Out(flow(self._counters)),
                "recalled": Out(flow(recall_layout(geometry))),
                "flags": Out(FLAGS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, classes = self._geometry, self._geometry.design.classes
        actions, steps = [self.actions], [self.step]
        for stage in range(1, self.LATENCY + 1):
            actions.append(register(m, f"actions{stage}", actions[-1], reset=True))
            steps.append(register(m, f"step{stage}", steps[-1]))
        m.d.sync += self.busy.eq(Cat(stage.active for stage in actions[:WRITE]).any())

        counters = ram(m, "counters", self._counters.size, classes * geometry.words, self._initial_counters())
        read, write = counters.read_port(), counters.write_port()
        linear = (times(self.step.label, geometry.words) + self.step.word)[: index_bits(classes * geometry.words)]
        read_address = register(m, "read_address", linear)
        update_address = register(m, "update_address", read_address, UPDATE - READ)
        write_address = register(m, "write_address", update_address)
        writing = named(m, "writing", actions[WRITE].train | actions[WRITE].write | actions[WRITE].clear)
        m.d.comb += read.en.eq(Cat(actions[READ].train, actions[READ].write, actions[READ].read).any())
        m.d.comb += [read.addr.eq(read_address), write.addr.eq(write_address), write.en.eq(writing)]

        code = register(m, "code_word", self.code)
        present = named(m, "present", slots_present(geometry, code.edges))
        before = self._counters(self._bypass(m, register(m, "stored", read.data), update_address, write))
        after, clamped = self._update(m, before, actions[UPDATE - 1], code.bits, present)
        m.d.comb += [
            write.data.eq(Cat(after)),
            self.updated.payload.eq(write.data),
            self.updated.valid.eq(actions[WRITE].train),
            self.updated.done.eq(actions[WRITE].frame & steps[WRITE].last),
            self.read_back.valid.eq(actions[WRITE].read),
            self.read_back.payload.eq(Array(after)[self.slot]),
        ]

        # Templates are read at the stage at which they are written, so a match sees all training before it.
        recalled, to_recall = self.recalled.payload, self.LATENCY - UPDATE + 1
        template = named(m, "template", Cat(self._reaches_sigma(counter) for counter in after))
        for label in range(classes):
            templates = ram(m, f"templates{label}", geometry.slots, geometry.words, self._initial_templates(label))
            store, recall = templates.write_port(), templates.read_port()
            m.d.comb += [store.addr.eq(steps[WRITE].word), store.data.eq(template)]
            m.d.comb += store.en.eq(writing & (steps[WRITE].label == label))
            m.d.comb += [recall.addr.eq(steps[WRITE].word), recall.en.eq(actions[WRITE].match)]
            m.d.comb += recalled.templates[label].eq(recall.data)
        m.d.comb += [
            recalled.code.eq(register(m, "late_code", code.bits, to_recall)),
            recalled.compared.eq(register(m, "compared", Mux(actions[UPDATE - 1].match, present, 0), to_recall)),
            recalled.clamped.eq(register(m, "late_clamped", clamped)),
            self.recalled.valid.eq(actions[-1].frame),
            self.recalled.done.eq(actions[-1].frame & steps[-1].last),
            self.flags.eq(steps[-1].flags),
        ]
        return m

    def _bypass(self, m: Module, stored: Bits, address: Bits, write: Bits) -> Bits:
        """A word's newest value. Only a frame of very few words can come back to one whose write is under way."""
        in_flight = WRITE - READ
        if self._geometry.words > in_flight:
            return stored
        for age in reversed(range(in_flight)):
            written = register(m, f"written{age}", write.en, age, reset=True)
            same = register(m, f"written_address{age}", write.addr, age) == address
            stored = Mux(written & same, register(m, f"written_word{age}", write.data, age), stored)
        return named(m, "newest", stored)

    def _update(self, m: Module, before: Bits, actions: Bits, code: Bits, present: Bits) -> tuple[list[Bits], Bits]:
        """The counters after this step, and which were clamped. All but `before` are given a clock early."""
        bits, slots = self._memory.bits, self._geometry.slots
        delta = min(self._memory.delta, 1 << bits)  # any larger step clamps just the same
        moving = named(m, "moving", Mux(actions.train, present, 0))
        up, down = register(m, "up", moving & code), register(m, "down", moving & ~code)
        chosen = Cat(actions.clear | (actions.write & (self.slot == slot)) for slot in range(slots))
        replaced = register(m, "replaced", chosen)
        after, clamped = [], []
        for slot in range(slots):
            moved = Signal(signed(bits + 2), name=f"moved{slot}")
            m.d.comb += moved.eq(before[slot] + Mux(up[slot], delta, Mux(down[slot], -delta, 0)))
            outside = named(m, f"outside{slot}", moved[bits - 1 :].any() & ~moved[bits - 1 :].all())
            limit = Mux(down[slot], Const(self._memory.lowest, signed(bits)), Const(self._memory.highest, signed(bits)))
            kept = Mux(replaced[slot], self.value, Mux(outside, limit.as_unsigned(), moved[:bits]))
            after.append(register(m, f"counter{slot}", kept.as_signed()))
            clamped.append(outside)
        return after, register(m, "clamped", Cat(clamped))

    def _reaches_sigma(self, counter: Bits) -> Bits:
        return counter >= self._memory.sigma if self._memory.sigma else ~counter[-1]

    def _initial_words(self, label: int) -> Ints:
        if self._initial is None:
            return np.zeros((0, self._geometry.slots), dtype=np.int64)
        return np.append(self._initial[label], 0)[self._geometry.order(self._geometry.block_rows)]

    def _initial_counters(self) -> list[int]:
        words = (word for label in range(self._geometry.design.classes) for word in self._initial_words(label))
        return [pack(word, self._memory.bits) for word in words]

    def _initial_templates(self, label: int) -> list[int]:
        return [pack(word >= self._memory.sigma, 1) for word in self._initial_words(label)]
