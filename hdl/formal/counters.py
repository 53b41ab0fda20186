"""That counters move by ±Δ, clamp and never wrap."""

from amaranth.hdl import Array, Cat, Mux, Signal, signed

from htmtwin.design import BlockDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.cores.block import memory
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.recognizer.counters import clamped_step
from htmtwin.hdl.formal.harness import Harness
from htmtwin.hdl.formal.ports import CoreHarness


def _clamp(value: Bits, bits: int) -> Bits:
    lowest, highest = -(1 << (bits - 1)), (1 << (bits - 1)) - 1
    return Mux(value > highest, highest, Mux(value < lowest, lowest, value))


class BlockCounters(CoreHarness):
    """The temporal memory, in its core, against registers that do each step whole, with no pipeline and no bypass.

    Training, reading back and the templates show those registers, and after a reset all are cleared before any use.
    """

    def __init__(self, design: BlockDesign) -> None:
        super().__init__(design)
        self._geometry, self._keys = Geometry(design), design.memory

    def specify(self) -> None:
        self.connect_core()
        m, geometry, keys, block = self.m, self._geometry, self._keys, self.core.learner.memory
        classes, slots = self.design.classes, range(geometry.slots)
        # Each step is done as late as the memory writes it, so that the two agree on every clock. That is inductive.
        action, step = (port.shape()(self.past(port, memory.WRITE)) for port in (block.actions, block.step))
        addressed, value = (self.past(port, memory.WRITE) for port in (block.slot, block.value))
        code = self.past(block.code.bits, memory.WRITE - 1)
        place = named(m, "place", step.label * geometry.words + step.word)
        writes = named(m, "writes", action.train | action.write | action.clear)

        cleared = Signal(classes * geometry.words)
        m.d.sync += cleared.eq(cleared | action.clear << place)
        self.require("reset_clears_all_before_use", cleared.all(), when=action.frame | action.read | action.write)
        self.require("clearing_writes_zero", value == 0, when=action.clear)
        self.require("only_training_is_traced", block.updated.valid == action.train)

        recalled, matched, trained = block.recalled.payload, self.past(action.match), self.past(action.train)
        for slot in slots:
            counters = Array(Signal(signed(keys.bits), name=f"counter{slot}", reset_less=True) for _ in cleared)
            templates = Array(Signal(name=f"template{slot}", reset_less=True) for _ in cleared)
            before = named(m, f"before{slot}", counters[place])
            moved = named(m, f"moved{slot}", before + Mux(code[slot], keys.delta, -keys.delta))
            kept = Mux(action.clear | (action.write & (addressed == slot)), value.as_signed(), before)
            after = named(m, f"after{slot}", Mux(action.train, _clamp(moved, keys.bits), kept))
            with m.If(writes):
                m.d.sync += [counters[place].eq(after), templates[place].eq(after >= keys.sigma)]

            self.require(
                f"training_gives_the_clamped_sum_{slot}", block.updated.payload[slot] == after, when=action.train
            )
            read = block.read_back.valid & (block.read_back.payload.as_signed() == before)
            self.require(f"reading_gives_the_counter_{slot}", read, when=action.read & (addressed == slot))
            due = Cat(templates[label * geometry.words + step.word] for label in range(classes))
            shown = Cat(template[slot] for template in recalled.templates)
            self.require(f"templates_are_counters_from_sigma_{slot}", shown == self.past(due), when=matched)
            self.require(
                f"clamping_is_reported_{slot}", recalled.clamped[slot] == self.past(after != moved), when=trained
            )
            self.cover(f"clamped_at_the_top_{slot}", action.train & (moved > keys.highest))
            self.cover(f"clamped_at_the_bottom_{slot}", action.train & (moved < keys.lowest))
        self.cover("read_after_training", action.read & self.ever(trained))
        self.cover("matched_after_training", matched & self.ever(trained))


class RecognizerStep(Harness):
    """The one step by which the recognizer's codebook and class counters move, at several widths and deltas."""

    SIZES = ((2, 1), (2, 5), (3, 1), (3, 2), (6, 1), (6, 7), (16, 1), (16, 1 << 15))

    def specify(self) -> None:
        up, down = self.choice("up"), self.choice("down")
        self.assume("one_way_at_a_time", ~(up & down))
        for bits, delta in self.SIZES:
            name = f"bits{bits}_delta{delta}"
            counter = self.choice(f"{name}_before", bits).as_signed()
            after, clamped = clamped_step(self.m, f"{name}_after", counter, up, down, delta)
            exact = named(self.m, f"{name}_exact", counter + Mux(up, delta, Mux(down, -delta, 0)))
            self.require(f"{name}_gives_the_clamped_sum", self.past(after != _clamp(exact, bits)) == 0)
            self.require(f"{name}_reports_clamping", self.past(clamped != (after != exact)) == 0)
            self.cover(f"{name}_clamps_at_the_top", self.past(clamped & up))
            self.cover(f"{name}_clamps_at_the_bottom", self.past(clamped & down))
