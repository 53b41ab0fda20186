"""The corrective memory as the logic round a crossbar: row latches, a sum over the tiles, and pulses."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits, Members
from htmtwin.hdl.blocks.pipeline import named, register, tree, tree_depth
from htmtwin.hdl.blocks.streams import flow, pulse
from htmtwin.hdl.cores.crossbar.geometry import SHARE_BITS, WRITES, CrossbarGeometry
from htmtwin.hdl.cores.crossbar.phases import Phases
from htmtwin.hdl.cores.recognizer.layouts import bit_layout, scores_layout

RANDOM_SEED = 0x9E3779B9


def tile_pins(geometry: CrossbarGeometry) -> Members:
    """The wires to the tiles, and `share` from the host. `codes` holds each tile's classes in turn."""
    design, tiles = geometry.design, geometry.tiles
    return {
        "rows": Out(design.code_bits),
        "read": Out(1, init=1),
        "zero": Out(1, init=1),
        "hold": Out(tiles.converter_bits - 1),
        "select": Out(design.classes),
        **{write: Out(1) for write in WRITES},
        "tiles_busy": Out(1),
        "codes": In(tiles.count * design.classes * tiles.converter_bits),
        "share": In(SHARE_BITS + 1),
    }


class CrossbarMemory(wiring.Component):
    """Latches a scan's `bits`, reads those rows of every tile at once, and gives the sums of the codes as `scores`.

    While `correct` is high a scan latches two random subsets instead, each with `share` / 256 of the bits. One gets a
    pulse that raises `label`, the other a pulse that lowers `rival`, and then `corrected` pulses. A coin says which
    device of the pairs takes each. `start` empties the latches, which are all that it stores: 2 × code bits flip-flops.
    """

    def __init__(self, geometry: CrossbarGeometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "start": In(1),
                "bits": In(flow(bit_layout(geometry))).array(len(geometry.banks)),
                "scores": Out(pulse(scores_layout(geometry))),
                "converted": Out(1),
                "correct": In(1),
                "label": In(geometry.class_bits),
                "rival": In(geometry.class_bits),
                "corrected": Out(1),
                **tile_pins(geometry),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.phases = phases = Phases(self._geometry.tiles)
        latched, for_rival = (Signal.like(self.rows, name=name) for name in ("latched", "for_rival"))
        randoms = [_random(m, at) for at in range(len(self.bits))]
        for bits, random in zip(self.bits, randoms, strict=True):
            for draw, (rows, always) in enumerate(((latched, ~self.correct), (for_rival, 0))):
                with m.If(bits.valid & (always | (random.word_select(draw, SHARE_BITS) < self.share))):
                    m.d.sync += rows.bit_select(bits.payload.index, 1).eq(1)
        with m.If(self.start):
            m.d.sync += [latched.eq(0), for_rival.eq(0)]

        # These change only while the tiles are at rest, so the gates behind them cannot glitch.
        column, write = Signal.like(self.select, name="column"), Signal(len(WRITES), name="write")
        coin = randoms[0][-1]
        with m.FSM(name="job"):
            with m.State("scan"), m.If(self.bits[0].done):
                with m.If(self.correct):
                    m.d.comb += phases.start_write.eq(1)
                    m.d.sync += [column.eq(1 << self.label), write.eq(_one_of(coin, "set_plus", "reset_minus"))]
                    m.next = "raise"
                with m.Else():
                    m.d.comb += phases.start_read.eq(1)
            with m.State("raise"), m.If(phases.done):
                m.d.comb += phases.start_write.eq(1)
                m.d.sync += [column.eq(1 << self.rival), write.eq(_one_of(coin, "reset_plus", "set_minus"))]
                m.d.sync += latched.eq(for_rival)
                m.next = "lower"
            with m.State("lower"), m.If(phases.done):
                m.d.comb += self.corrected.eq(1)
                m.next = "scan"

        m.d.comb += [
            self.rows.eq(Mux(phases.rows_on, latched, 0)),
            self.select.eq(Mux(phases.selected, column, 0)),
            Cat(getattr(self, name) for name in WRITES).eq(Mux(phases.driven, write, 0)),
            self.read.eq(phases.read),
            self.zero.eq(phases.zero),
            self.hold.eq(phases.hold),
            self.tiles_busy.eq(phases.busy),
            self.converted.eq(phases.converted),
        ]
        self._add_codes(m)
        return m

    def _add_codes(self, m: Module) -> None:
        tiles, classes = self._geometry.tiles, self._geometry.design.classes
        taken = Signal(data.ArrayLayout(data.ArrayLayout(tiles.converter_bits, classes), tiles.count), name="taken")
        with m.If(self.converted):
            m.d.sync += taken.eq(self.codes)
        for label, score in enumerate(self.scores.payload):
            m.d.comb += score.eq(tree(m, f"codes{label}", [codes[label] for codes in taken]))
        m.d.comb += self.scores.valid.eq(register(m, "summed", self.converted, 1 + tree_depth(tiles.count), reset=True))


def _random(m: Module, stream: int) -> Signal:
    """32 new bits each clock, by Marsaglia's xorshift."""
    state = Signal(32, name=f"random{stream}", init=RANDOM_SEED * (2 * stream + 1) % (1 << 32))
    first = named(m, f"random{stream}_step1", (state ^ state << 13)[:32])
    second = named(m, f"random{stream}_step2", first ^ first >> 17)
    m.d.sync += state.eq(second ^ second << 5)
    return state


def _one_of(coin: Bits, heads: str, tails: str) -> Bits:
    return Mux(coin, 1 << WRITES.index(heads), 1 << WRITES.index(tails))
