"""The alarm. It runs once in a step of many clocks, so each sum has a clock and a register of its own."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Const, Module, Mux, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.design.sequence import MEAN_FRACTION_BITS, VALUE_BITS, SequenceDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.addresses import AddressMap
from htmtwin.hdl.blocks.memories import StateRegister
from htmtwin.hdl.blocks.pipeline import Stages, named, register, times
from htmtwin.hdl.cores.sequence.layouts import ALARM_BITS

REGISTERS = ("steps", "quiet", "short_mean", "long_mean", "deviation", "least", "greatest")
STAGES = Stages(difference=1, short_mean=1, excess=1, size=1, compare=1, done=0)


class Alarm(wiring.Component):
    """The alarm's `causes` are valid when `done` pulses, 5 clocks after `start`. The inputs hold still until then."""

    def __init__(self, design: SequenceDesign, addresses: AddressMap, state: Mapping[str, Ints] | None) -> None:
        self._design = design
        self.registers = {name: StateRegister(addresses, name, state) for name in REGISTERS if name in addresses.units}
        inputs = {"anomaly": In(range(design.active_columns + 1)), "value": In(signed(VALUE_BITS))}
        super().__init__({"start": In(1), "learn": In(1), **inputs, "done": Out(1), "causes": Out(ALARM_BITS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        keys, steps, quiet = self._design.alarm, self.registers["steps"], self.registers["quiet"]
        for name, each in self.registers.items():
            m.submodules[name] = each
        moving = STAGES.delay(m, "begun", self.start, "difference", "short_mean", reset=True)
        m.d.comb += self.done.eq(STAGES.delay(m, "begun", moving, "short_mean", "done", reset=True))
        learns = named(m, "learns", self.done & self.learn)
        armed = register(m, "armed", steps.value >= keys.warm_up) if keys.warm_up else 1
        unusual = named(m, "unusual", self._stands_out(m, moving, learns) & armed & (quiet.value == 0))
        outside = Const(0) if self._design.range_percent is None else self._is_out_of_range(m, learns) & armed
        m.d.comb += [
            self.causes.eq(Cat(unusual, outside)),
            quiet.load.eq(self.done),
            quiet.next.eq(Mux(unusual, keys.quiet_steps, Mux(quiet.value == 0, 0, quiet.value - 1))),
            steps.load.eq(learns & (steps.value < max(1, keys.warm_up))),
            steps.next.eq(steps.value + 1),
        ]
        return m

    def _follow(self, m: Module, name: str, target: Bits, steps: int, load: Bits) -> None:
        """On `load`, move a mean by a share of its distance from what `target` was a clock before."""
        mean = self.registers[name]
        change = register(m, f"{name}_change", (target - mean.value).shift_right(steps.bit_length() - 1))
        m.d.comb += [mean.load.eq(load), mean.next.eq(mean.value + change)]

    def _stands_out(self, m: Module, moving: Bits, learns: Bits) -> Bits:
        keys, margin, short_mean = self._design.alarm, self._design.alarm_margin, self.registers["short_mean"].value
        self._follow(m, "short_mean", self.anomaly.shift_left(MEAN_FRACTION_BITS), keys.short_steps, moving)
        if not keys.long_steps:
            return register(m, "stands_out", short_mean > margin)
        excess = register(m, "excess", short_mean - self.registers["long_mean"].value)
        self._follow(m, "long_mean", short_mean, keys.long_steps, learns)
        self._follow(m, "deviation", register(m, "size", abs(excess)), keys.long_steps, learns)
        spread = register(m, "spread", times(self.registers["deviation"].value, int(4 * keys.deviations)))
        return register(m, "stands_out", excess.shift_left(2) > register(m, "bar", spread + 4 * margin))

    def _is_out_of_range(self, m: Module, learns: Bits) -> Bits:
        least, greatest = self.registers["least"], self.registers["greatest"]
        span = register(m, "span", greatest.value - least.value)
        allowed, outside = register(m, "allowed", times(span, self._design.range_percent or 0)), []
        sides = ("below", least, least.value - self.value), ("above", greatest, self.value - greatest.value)
        for side, extreme, distance in sides:
            distance = register(m, side, distance)
            outside.append(register(m, f"far_{side}", register(m, f"percent_{side}", times(distance, 100)) > allowed))
            is_new = register(m, f"new_{side}", (distance > 0) | (self.registers["steps"].value == 0))
            m.d.comb += [extreme.load.eq(learns & is_new), extreme.next.eq(self.value)]
        return Cat(outside).any() & register(m, "has_range", span > 0)
