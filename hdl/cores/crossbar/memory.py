"""The corrective memory as the logic round a crossbar: row addresses, a sum over the tiles, and pulses."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits, Members
from htmtwin.hdl.blocks.pipeline import held, named, popcount, popcount_depth, register
from htmtwin.hdl.blocks.streams import flow, pulse
from htmtwin.hdl.cores.crossbar.geometry import SHARE_BITS, WRITES, CrossbarGeometry
from htmtwin.hdl.cores.crossbar.phases import Phases
from htmtwin.hdl.cores.recognizer.layouts import bit_layout, scores_layout

RANDOM_SEED = 0x9E3779B9


def tile_pins(geometry: CrossbarGeometry) -> Members:
    """The wires to the tiles, and `share` from the host.

    `address` holds each bank's lines in turn, and `codes` each tile's classes.
    """
    design, tiles = geometry.design, geometry.tiles
    return {
        "address": Out(len(geometry.banks) * sum(tiles.address_lines)),
        "load": Out(tiles.count),
        "clear": Out(1, init=1),
        "wake": Out(1),
        "read": Out(1, init=1),
        "zero": Out(1, init=1),
        "hold": Out(tiles.converter_bits - 1),
        "select": Out(design.classes),
        **{write: Out(1) for write in WRITES},
        "sampling": Out(1),
        "codes": In(tiles.count * design.classes * tiles.converter_bits),
        "share": In(SHARE_BITS + 1),
    }


class CrossbarMemory(wiring.Component):
    """Loads a scan's `bits` into the tiles' row drivers, reads every tile at once, and gives the sums as `scores`.

    It stores no row itself, so it takes no bit while `ready` is low.

    While `correct` is high a scan loads a random `share` / 256 of its bits instead, and they get a pulse that raises
    `label`. It then asks for a `rescan`, whose own random share gets a pulse that lowers `rival`, and `corrected`
    pulses. A coin says which device of the pairs takes each.
    """

    def __init__(self, geometry: CrossbarGeometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "bits": In(flow(bit_layout(geometry))).array(len(geometry.banks)),
                "ready": Out(1),
                "scores": Out(pulse(scores_layout(geometry))),
                "correct": In(1),
                "label": In(geometry.class_bits),
                "rival": In(geometry.class_bits),
                "rescan": Out(1),
                "corrected": Out(1),
                **tile_pins(geometry),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.phases = phases = Phases(self._geometry.tiles)
        with m.If(self.correct):
            randoms = [_random(m, at) for at in range(len(self.bits))]
        for at, (bits, random) in enumerate(zip(self.bits, randoms, strict=True)):
            drawn = ~self.correct | (random[:SHARE_BITS] < self.share)
            self._load_row(m, at, bits.payload.index, named(m, f"loading{at}", bits.valid & drawn))

        # These change only while the tiles are at rest, so the gates behind them cannot glitch.
        column, write = Signal.like(self.select, name="column"), Signal(len(WRITES), name="write")
        coin, scanned = randoms[0][-1], self.bits[0].done
        with m.FSM(name="job"):
            with m.State("scan"), m.If(scanned):
                with m.If(self.correct):
                    m.d.comb += phases.start_write.eq(1)
                    m.d.sync += [column.eq(1 << self.label), write.eq(_one_of(coin, "set_plus", "reset_minus"))]
                    m.next = "raise"
                with m.Else():
                    m.d.comb += phases.start_read.eq(1)
            with m.State("raise"), m.If(phases.done):
                m.d.comb += self.rescan.eq(1)
                m.next = "rescan"
            with m.State("rescan"), m.If(scanned):
                m.d.comb += phases.start_write.eq(1)
                m.d.sync += [column.eq(1 << self.rival), write.eq(_one_of(coin, "reset_plus", "set_minus"))]
                m.next = "lower"
            with m.State("lower"), m.If(phases.done):
                m.d.comb += self.corrected.eq(1)
                m.next = "scan"

        m.d.comb += [
            self.select.eq(Mux(phases.selected, column, 0)),
            Cat(getattr(self, name) for name in WRITES).eq(Mux(phases.driven, write, 0)),
            *(getattr(self, name).eq(getattr(phases, name)) for name in ("clear", "wake", "read", "zero", "hold")),
            self.ready.eq(phases.ready),
            self.sampling.eq(phases.taking.any()),
        ]
        self._add_codes(m, phases.taking)
        return m

    def _load_row(self, m: Module, bank: int, index: Bits, loading: Bits) -> None:
        """A bank gives one bit a clock at most, so its tiles share their address lines."""
        tiles, rows = self._geometry.tiles, self._geometry.tile_rows
        low, high = tiles.address_lines
        tile, row = named(m, f"tile{bank}", index // rows), named(m, f"row{bank}", index % rows)
        lines = Cat((Const(1) << row % low)[:low], (Const(1) << row // low)[:high])
        # Outside a load the lines are low, so their clock is needed only then and just after.
        address = self.address.word_select(bank, low + high)
        with m.If(loading | register(m, f"loaded{bank}", loading, reset=True)):
            m.d.sync += address.eq(Mux(loading, lines, 0))
            m.d.sync += [self.load[each].eq(loading & (tile == each)) for each in self._geometry.tiles_of(bank)]

    def _add_codes(self, m: Module, taking: Signal) -> None:
        """A bit of every code in each clock, from the top: a count of ones is a fifth of the flip-flops of a sum."""
        tiles, classes = self._geometry.tiles, self._geometry.design.classes
        codes = data.ArrayLayout(data.ArrayLayout(tiles.converter_bits, classes), tiles.count)(self.codes)
        depth = 1 + popcount_depth(tiles.count)
        flowing = Signal(depth, name="flowing")
        m.d.sync += flowing.eq(flowing << 1 | self.sampling)
        counting = named(m, "counting", flowing.any())
        first = register(m, "first_bit", taking[0], depth)
        for label, score in enumerate(self.scores.payload):
            taken = held(f"taken{label}", tiles.count)
            with m.If(self.sampling):
                m.d.sync += taken.eq(Cat((each[label] & taking[::-1]).any() for each in codes))
            with m.If(counting):
                ones = popcount(m, f"ones{label}", taken)
            with m.If(flowing[-1]):
                m.d.sync += score.eq(Mux(first, 0, score << 1) + ones)
        m.d.comb += self.scores.valid.eq(register(m, "summed", taking[-1], depth + 1, reset=True))


def _random(m: Module, stream: int) -> Signal:
    """32 new bits each clock, by Marsaglia's xorshift."""
    state = Signal(32, name=f"random{stream}", init=RANDOM_SEED * (2 * stream + 1) % (1 << 32))
    first = named(m, f"random{stream}_step1", (state ^ state << 13)[:32])
    second = named(m, f"random{stream}_step2", first ^ first >> 17)
    m.d.sync += state.eq(second ^ second << 5)
    return state


def _one_of(coin: Bits, heads: str, tails: str) -> Bits:
    return Mux(coin, 1 << WRITES.index(heads), 1 << WRITES.index(tails))
