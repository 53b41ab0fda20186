"""From a frame's moments to its placement."""

import math

from amaranth.hdl import Cat, Const, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.normaliser import FRACTION_BITS, GAIN_BITS, RawDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Stages, larger, register, times
from htmtwin.hdl.blocks.streams import pulse
from htmtwin.hdl.cores.normaliser.layouts import moments_layout, placement_layout
from htmtwin.hdl.cores.normaliser.serial import Serial
from htmtwin.hdl.interface import index_bits

# The stages of one clock that lead from one serial operation to the next. Their inputs hold still, so only the pulse
# that starts the next operation is delayed through them.
TO_SHEAR = Stages(subtract=1, magnitude=1, clamp=1, divide=1)
TO_ROOT = Stages(subtract=1, root=1)
TO_STEP = Stages(compare=1, mix=1, scale=1, divide=1)
TO_SLANT = Stages(limit=1, multiply=1)
TO_ORIGIN = Stages(sign=1, span=1, add=1, subtract=1, out=1)


class Solver(wiring.Component):
    """Works out `golden.normaliser.place` in about 95 clocks for a 64×64 frame.

    `moments` must hold still from its pulse on. `placement` then holds until they change. It is needed once a frame, so
    its products, quotients and roots are bit-serial and take no multiplier.
    """

    def __init__(self, design: RawDesign) -> None:
        self._design = design
        # Every further ink pixel adds to count² × variance, so a full frame has the most.
        most = math.prod(design.image.shape) ** 2 * (max(design.image.shape) ** 2 - 1) // 12
        self._variance_bits = most.bit_length()
        super().__init__(
            {"moments": In(pulse(moments_layout(design))), "placement": Out(pulse(placement_layout(design)))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, sums, out = self._design, self.moments.payload, self.placement.payload
        count = register(m, "count", sums.ink | (sums.ink == 0))
        multiplied, variance_x, variance_y, covariance = self._variances(m)

        lean = register(m, "lean", abs(covariance)[:-1]) if design.normaliser.deskew else Const(0)
        clamped = register(m, "clamped_lean", Mux(lean < variance_y, lean, variance_y))
        start = TO_SHEAR.delay(m, "start", multiplied, "subtract", "divide", reset=True)
        centring = Serial(m, "centring", FRACTION_BITS + index_bits(max(design.image.shape)), start)
        centre_x, centre_y = (centring.quotient(f"centre_{axis}", _fixed(sums[axis]), count) for axis in "xy")
        shear = centring.quotient("shear", _fixed(clamped), register(m, "shear_divisor", variance_y + 1))

        deskewing = Serial(m, "deskewing", FRACTION_BITS, centring.done)
        removed = deskewing.product("removed", deskewing.bits("shear", shear), lean, FRACTION_BITS + len(variance_x))
        upright = register(m, "upright_variance_x", (variance_x - removed[FRACTION_BITS:])[: len(variance_x)])
        start = TO_ROOT.delay(m, "start", deskewing.done, "subtract", "root", reset=True)
        stepped, step_across, step_down = self._steps(m, start, upright, variance_y, count)

        slanting = Serial(m, "slanting", FRACTION_BITS, stepped)
        sheared = slanting.product("sheared", slanting.bits("slant", shear), step_down, FRACTION_BITS + len(step_down))
        slant = register(m, "slant", Mux(covariance < 0, -sheared[FRACTION_BITS:], sheared[FRACTION_BITS:]))

        rows, columns = design.normaliser.height - 1, design.normaliser.width - 1
        span_down = register(m, "span_down", times(step_down, rows))
        span_slant = register(m, "span_slant", times(slant, rows))
        span_across = register(m, "span_across", times(step_across, columns))
        span_x = register(m, "span_x", span_slant + span_across)
        m.d.comb += [
            out.ink.eq(sums.ink),
            out.top.eq(register(m, "top", centre_y - span_down.shift_right(1))),
            out.left.eq(register(m, "left", centre_x - span_x.shift_right(1))),
            out.step_down.eq(step_down),
            out.step_across.eq(step_across),
            out.slant.eq(slant),
            self.placement.valid.eq(TO_ORIGIN.delay(m, "valid", slanting.done, "sign", "out", reset=True)),
        ]
        return m

    def _variances(self, m: Module) -> tuple[Bits, Bits, Bits, Bits]:
        """A pulse at the `subtract` stage; and count² times the variance of x, that of y, and their covariance."""
        sums, bits = self.moments.payload, self._variance_bits
        serial = Serial(m, "squaring", max(len(sums.ink), len(sums.x), len(sums.y)), self.moments.valid)
        bit = {name: serial.bits(name, sums[name]) for name in ("ink", "x", "y")}

        def central(name: str, first: str, second: str, width: int) -> Bits:
            """The products may overflow, since their difference does not."""
            whole = serial.product(f"ink_times_{first}{second}", bit["ink"], sums[first + second], width)
            of_means = serial.product(f"{first}_times_{second}", bit[first], sums[second], width)
            return register(m, name, (whole - of_means)[:width])

        covariance = central("covariance", "x", "y", bits + 1).as_signed()
        return serial.done, central("variance_x", "x", "x", bits), central("variance_y", "y", "y", bits), covariance

    def _steps(
        self, m: Module, start: Bits, variance_x: Bits, variance_y: Bits, count: Bits
    ) -> tuple[Bits, Bits, Bits]:
        """A pulse once they are known, the step across and the step down."""
        design = self._design
        rooting = Serial(m, "rooting", (self._variance_bits + 1) // 2, start)
        deviations = {
            "across": rooting.root("deviation_x", variance_x),
            "down": rooting.root("deviation_y", variance_y),
        }
        longer = register(m, "longer", larger(*deviations.values()))
        start = TO_STEP.delay(m, "start", rooting.done, "compare", "divide", reset=True)
        scaling = Serial(m, "scaling", design.largest_step.bit_length(), start)
        steps = []
        for axis, own in deviations.items():
            size = {"keep": longer << 1, "half": own + longer, "stretch": own << 1}[design.normaliser.aspect]
            scaled = register(m, f"scaled_{axis}", times(register(m, f"size_{axis}", size), design.gain)[GAIN_BITS:])
            step = scaling.quotient(f"free_step_{axis}", scaled, count)
            steps.append(register(m, f"step_{axis}", larger(step, design.least_step)))
        return TO_SLANT.delay(m, "start", scaling.done, "limit", "multiply", reset=True), *steps


def _fixed(value: Bits) -> Bits:
    """A whole number with a fraction of 0."""
    return Cat(Const(0, FRACTION_BITS), value)
