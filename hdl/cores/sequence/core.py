"""The blocks of a design that learns sequences, wired together."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import connect, flipped

from htmtwin.arrays import Ints
from htmtwin.design.sequence import SequenceDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.control import ControlPort
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.pipeline import has_room, held, named, register
from htmtwin.hdl.blocks.streams import FLAGS, core_signature, is_malformed
from htmtwin.hdl.cores.sequence.alarm import Alarm
from htmtwin.hdl.cores.sequence.encoder import Encoder
from htmtwin.hdl.cores.sequence.layouts import STEP, address_map, build_interface, columns_layout
from htmtwin.hdl.cores.sequence.memory import SequenceMemory
from htmtwin.hdl.cores.sequence.pooler import Pooler
from htmtwin.hdl.cores.sequence.sender import StepSender

# One step in each half of the core, and the results of two more.
STEPS_HELD = 4


class SequenceCore(wiring.Component):
    """framer → encoder → pooler, and then memory → alarm → sender. The front half works a step ahead of the back.

    A step begins only when there is room for its result, so a command never waits for a receiver that stalls.
    """

    interface_of = staticmethod(build_interface)

    def __init__(self, design: SequenceDesign, state: Mapping[str, Ints] | None = None) -> None:
        self._design, self.interface, addresses = design, build_interface(design), address_map(design)
        self.encoder, self.sender = Encoder(design), StepSender(design, STEPS_HELD)
        self.pooler = Pooler(design, addresses, state) if design.pooler else None
        self.memory, self.alarm = SequenceMemory(design, addresses, state), Alarm(design, addresses, state)
        super().__init__(core_signature(self.interface))
        rams = [*self.memory.segments.rams.values(), *(self.pooler.rams.values() if self.pooler else ())]
        memories = [each.control for each in (*rams, *self.memory.registers.values(), *self.alarm.registers.values())]
        self.control = ControlPort(self, addresses, memories, clear_on_reset=state is None)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name in ("encoder", "pooler", "memory", "alarm", "sender"):
            if block := getattr(self, name):
                m.submodules[name] = block
        self.control.attach(m)
        for name in self.sender.outputs:
            connect(m, getattr(self.sender, name), flipped(getattr(self, name)))

        fields = {
            "flags": FLAGS,
            "step": STEP,
            "bucket": len(self.encoder.bucket),
            "columns": columns_layout(self._design),
        }
        pooled, back_is_free = Signal(data.StructLayout(fields), name="pooled"), Signal(name="back_is_free", init=1)
        offered, front_is_idle = self._front(m, pooled, back_is_free)
        self._back(m, pooled, named(m, "handed_over", offered & back_is_free), back_is_free)
        m.d.comb += self.control.idle.eq(front_is_idle & back_is_free)
        return m

    def _front(self, m: Module, pooled: Bits, back_is_free: Bits) -> tuple[Bits, Bits]:
        """It returns whether `pooled` is on offer, and whether the front half has no step that has begun."""
        encoder, pooler, begins = self.encoder, self.pooler, Signal(name="begins")
        m.submodules.framer = framer = Framer(self.interface)
        connect(m, flipped(self.beats), framer.beats)
        step, flags = held("step", STEP), held("flags", FLAGS)
        with m.If(framer.pixels.valid):
            m.d.sync += step.eq(framer.pixels.payload)
        with m.If(framer.pixels.done):
            m.d.sync += flags.eq(framer.frame_info.flags)
        encoded = register(m, "encoded", framer.pixels.done, Encoder.LATENCY, reset=True)
        result_room = has_room(m, "results_held", STEPS_HELD, begins, self.sender.released)
        pools = named(m, "pools", ~is_malformed(flags) if pooler else 0)

        with m.FSM(name="front") as fsm:
            with m.State("empty"):
                m.d.comb += framer.room.eq(~self.control.clearing)
                with m.If(framer.opened):
                    m.next = "encoding"
            with m.State("encoding"), m.If(encoded):
                m.next = "waiting"
            with m.State("waiting"), m.If(result_room & ~self.control.wanted):
                m.d.comb += begins.eq(1)
                with m.If(pools):
                    m.next = "pooling"
                with m.Else():
                    m.next = "offering"
            with m.State("pooling"), m.If(pooler.done if pooler else 0):
                m.next = "offering"
            with m.State("offering"), m.If(back_is_free):
                m.next = "empty"

        m.d.comb += [encoder.step.eq(step), pooled.flags.eq(flags), pooled.step.eq(step)]
        m.d.comb += [pooled.bucket.eq(encoder.bucket), pooled.columns.eq((pooler or encoder).columns)]
        if pooler:
            start, trace = register(m, "start_pooler", begins & pools, reset=True), self.trace_encoding
            m.d.comb += [pooler.start.eq(start), pooler.learn.eq(flags.train), pooler.bits.eq(encoder.bits)]
            m.d.comb += [trace.valid.eq(start), trace.payload.eq(encoder.bits)]
            m.d.sync += trace.done.eq(begins)
        return fsm.ongoing("offering"), ~fsm.ongoing("pooling") & ~fsm.ongoing("offering")

    def _back(self, m: Module, pooled: Bits, handed_over: Bits, is_free: Signal) -> None:
        memory, alarm, summaries = self.memory, self.alarm, self.sender.summaries
        current, taken = held("current", pooled.shape()), register(m, "taken", handed_over, reset=True)
        malformed = named(m, "malformed", is_malformed(current.flags))
        with m.If(is_free):
            m.d.sync += [current.eq(pooled), is_free.eq(~handed_over)]
        with m.Elif(summaries.valid):
            m.d.sync += is_free.eq(1)
        m.d.comb += [
            memory.start.eq(taken & ~malformed),
            memory.learn.eq(current.flags.train),
            memory.end.eq(current.step.end),
            memory.symbol.eq(current.bucket),
            memory.columns.eq(current.columns),
            alarm.start.eq(memory.done),
            alarm.learn.eq(current.flags.train),
            alarm.anomaly.eq(memory.anomaly),
            alarm.value.eq(current.step.value),
            summaries.valid.eq(alarm.done | (taken & malformed)),
            summaries.payload.flags.eq(current.flags),
            summaries.payload.anomaly.eq(memory.anomaly),
            summaries.payload.alarm.eq(alarm.causes),
        ]
        if self._design.encoder.symbols:
            m.d.comb += summaries.payload.predicted.eq(memory.predicted)

        outcome, choice = memory.outcomes.payload, memory.outcomes.payload.choice
        winner = Cat(choice.cell, outcome.column)
        for stage, value in {
            "columns": outcome.column,
            "active": outcome.active,
            "winners": winner,
            "segments": choice.slot,
        }.items():
            trace = getattr(self, f"trace_{stage}")
            m.d.comb += [trace.valid.eq(memory.outcomes.valid), trace.done.eq(summaries.valid), trace.payload.eq(value)]
