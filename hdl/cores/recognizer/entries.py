"""The counters behind the codebook's templates."""

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.bits import pack_rows
from htmtwin.hdl.blocks.pipeline import Stages, held, named, ram, register
from htmtwin.hdl.cores.recognizer.counters import clamped_step
from htmtwin.hdl.cores.recognizer.geometry import Geometry, Level

STAGES = Stages(read=1, fetch=1, modify=1, write=1, store=1)


class EntryCounters(wiring.Component):
    """One level's counters. To `adapt` the `winner` or to run a command, it walks that entry, a counter a clock.

    The walk rewrites every counter and gathers their signs: `store` pulses a clock before `template` is whole for
    `entry`. With a `codebook` to start from, reset does not stop a walk, which would leave counters and template at
    odds; `busy` then says that one is still under way.
    """

    def __init__(self, geometry: Geometry, level: Level, codebook: Ints | None) -> None:
        self._geometry, self._level, self._keeps_state = geometry, level, codebook is not None
        pixels = geometry.design.pooler.patch_pixels
        self.initial = np.zeros((level.depth, 1 << geometry.pixel_bits), dtype=np.int64)
        if codebook is not None:
            self.initial[level.indexes, :pixels] = codebook[level.first_entry : level.first_entry + level.size]
        super().__init__(
            {
                "adapt": In(1),
                "winner": In(range(level.depth)),
                "patch": In(pixels),
                "adapted": Out(1),
                "busy": Out(1),
                "store": Out(1),
                "entry": Out(range(level.depth)),
                "template": Out(pixels),
                "control": geometry.addresses.port(level.name),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, control = Module(), self.control
        access, bits, resets = control.access, self._geometry.design.pooler.bits, not self._keeps_state
        walking = Signal(name="walking", reset_less=self._keeps_state)
        entry = held("current_entry", self.entry.shape())
        pixel = held("pixel", self._geometry.pixel_bits)
        last = named(m, "last", pixel == len(self.patch) - 1)
        m.d.sync += [pixel.eq(Mux(walking, pixel + 1, 0)), walking.eq(walking & ~last)]

        # The command is copied, since reset withdraws it.
        for_command, is_write = held("for_command"), held("is_write")
        target, value = Signal.like(pixel, name="target"), held("value", bits)
        with m.If(control.select | self.adapt):
            m.d.sync += [walking.eq(1), entry.eq(Mux(control.select, access.word, self.winner))]
            m.d.sync += [for_command.eq(control.select), is_write.eq(access.write)]
            m.d.sync += [target.eq(access.lane), value.eq(access.value)]

        counters = ram(m, "counters", bits, self.initial.size, pack_rows(self.initial.reshape(-1, 1), bits))
        read, write = counters.read_port(), counters.write_port()
        m.d.comb += [read.addr.eq(Cat(pixel, entry)), read.en.eq(walking)]

        modifying = STAGES.delay(m, "valid", walking, "read", "modify", reset=resets)
        counter = STAGES.delay(m, "counter", read.data, "fetch", "modify").as_signed()
        ink = STAGES.delay(m, "ink", self.patch.bit_select(pixel, 1), "read", "modify")
        is_target = STAGES.delay(m, "is_target", pixel == target, "read", "modify")
        moved, _ = clamped_step(m, "moved", counter, ink & ~for_command, ~ink & ~for_command, 1)
        changed = Mux(access.clear, 0, Mux(is_write & is_target, value, moved))[:bits]
        address = Mux(access.clear, access.word, Cat(STAGES.delay(m, "pixel", pixel, "read", "modify"), entry))
        with m.If(modifying & is_target):
            m.d.sync += control.answer.payload.eq(counter)

        template = held("new_template", self.template.shape())
        m.d.comb += [
            write.addr.eq(STAGES.delay(m, "address", address, "modify", "write")),
            write.data.eq(STAGES.delay(m, "counter", changed, "modify", "write")),
            write.en.eq(STAGES.delay(m, "valid", modifying | access.clear, "modify", "write", reset=resets)),
        ]
        with m.If(write.en):
            m.d.sync += template.eq(Cat(template[1:], ~write.data[-1]))
        with m.If(access.clear):
            m.d.sync += [template.eq(-1), entry.eq(access.word)]

        m.d.comb += self.store.eq(STAGES.delay(m, "last", walking & last, "read", "write", reset=resets))
        stored = STAGES.delay(m, "last", self.store, "write", "store", reset=resets)
        m.d.comb += [self.entry.eq(entry), self.template.eq(template)]
        m.d.comb += [control.answer.valid.eq(stored & for_command), self.adapted.eq(stored & ~for_command)]
        if self._keeps_state:
            m.d.comb += self.busy.eq(register(m, "under_way", walking | modifying | write.en | stored))
        return m
