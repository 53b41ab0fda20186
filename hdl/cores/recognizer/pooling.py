"""ORing coincidences over windows."""

from collections.abc import Callable

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Stages, held, named, ram
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.recognizer.geometry import Bank, Geometry
from htmtwin.hdl.cores.recognizer.layouts import bit_layout, site_layout
from htmtwin.hdl.interface import index_bits

WORD_BITS = 4  # the bits already seen are kept 16 to a word

STAGES = Stages(locate=1, add=1, read=1, mark=1, test=1, out=1)


class Pooling(wiring.Component):
    """Gives each bit of the sparse code in one bank's windows once, five clocks after the pixel that turns it on.

    Pixels come in raster order, so it need only remember one row of windows: columns × coincidences bits of RAM,
    which are forgotten in one clock by a flag per word.
    """

    def __init__(self, geometry: Geometry, bank: Bank) -> None:
        self._geometry, self._bank = geometry, bank
        leaves = geometry.design.pooler.coincidences
        super().__init__({"sites": In(flow(site_layout(geometry, leaves))), "bits": Out(flow(bit_layout(geometry)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, bank, design, site = self._geometry, self._bank, self._geometry.design, self.sites.payload
        leaves, all_columns = design.pooler.coincidences, design.window_shape[1]
        row_bits = len(bank.columns) * leaves
        rows = geometry.window_of(bank.rows, design.image.height)
        columns = geometry.window_of(bank.columns, design.image.width)

        def by_row(entry: Callable[[int], int]) -> Bits:
            return _look_up(rows, site.place.y, entry)

        def by_column(entry: Callable[[int], int]) -> Bits:
            return _look_up(columns, site.place.x, entry)

        def located(name: str, value: Bits, *, reset: bool = False) -> Bits:
            return STAGES.delay(m, name, value, "locate", "add", reset=reset)

        valid = located("valid", self.sites.valid & by_row(lambda _: 1) & by_column(lambda _: 1), reset=True)
        done, leaf = located("done", self.sites.done, reset=True), located("leaf", site.node)
        row_start = located("row_start", by_row(lambda row: row * row_bits))
        column_start = located("column_start", by_column(lambda column: column * leaves))
        row_index = located("row_index", by_row(lambda row: bank.rows[row] * all_columns * leaves))
        column_index = located("column_index", by_column(lambda column: bank.columns[column] * leaves))

        key = held("key", max(index_bits(row_bits), WORD_BITS + 1))
        current_row = Signal.like(row_start, name="current_row", reset_less=False)
        m.d.sync += key.eq(column_start + leaf)
        with m.If(valid):
            m.d.sync += current_row.eq(row_start)
        forget = STAGES.delay(m, "forget", done | (valid & (row_start != current_row)), "add", "read")
        reading = STAGES.delay(m, "valid", valid, "add", "read", reset=True)
        m.d.comb += [
            self.bits.valid.eq(self._first_time(m, key, reading, forget, row_bits)),
            self.bits.done.eq(STAGES.delay(m, "done", done, "add", "out", reset=True)),
            self.bits.payload.word.eq(STAGES.delay(m, "word", current_row + key, "read", "out")),
            self.bits.payload.index.eq(STAGES.delay(m, "index", row_index + column_index + leaf, "add", "out")),
        ]
        return m

    def _first_time(self, m: Module, key: Signal, reading: Signal, forget: Signal, keys: int) -> Bits:
        """At the `out` stage, whether this key is new since the last `forget`, which acts before it."""
        words, width = max(2, -(-keys >> WORD_BITS)), min(keys, 1 << WORD_BITS)
        address = key[WORD_BITS:]
        in_use = Signal(words, name="in_use")
        m.d.sync += in_use.eq(Mux(forget, 0, in_use) | Cat(reading & (address == word) for word in range(words)))
        was_in_use = STAGES.delay(m, "in_use", in_use.bit_select(address, 1) & ~forget, "read", "mark")

        seen = ram(m, "seen", width, words)
        read, write = seen.read_port(), seen.write_port()
        m.d.comb += [read.addr.eq(address), read.en.eq(reading)]
        marking = STAGES.delay(m, "valid", reading, "read", "mark", reset=True)
        write_address = STAGES.delay(m, "address", address, "read", "mark")
        mask = STAGES.delay(m, "mask", (Const(1) << key[:WORD_BITS])[:width], "read", "mark")
        # A word that is read as it is written comes from the write port instead.
        bypass = STAGES.delay(m, "bypass", marking & (write_address == address), "read", "mark")
        stored = Mux(bypass, STAGES.delay(m, "written", write.data, "read", "mark"), read.data)
        word = named(m, "seen_before", Mux(was_in_use, stored, 0))
        m.d.comb += [write.addr.eq(write_address), write.data.eq(word | mask), write.en.eq(marking)]

        testing = STAGES.delay(m, "valid", marking, "mark", "test", reset=True)
        repeated = STAGES.delay(m, "repeated", word & mask, "mark", "test").any()
        return STAGES.delay(m, "valid", testing & ~repeated, "test", "out", reset=True)


def _look_up(windows: list[int | None], coordinate: Bits, entry: Callable[[int], int]) -> Bits:
    """`entry` of the window that a coordinate lies in, or 0 outside them all."""
    return Array(0 if window is None else entry(window) for window in windows)[coordinate]
