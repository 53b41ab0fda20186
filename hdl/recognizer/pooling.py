"""ORing coincidences over windows."""

from collections.abc import Callable
from typing import Any

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.interface import index_bits
from htmtwin.hdl.pipeline import named, ram, register
from htmtwin.hdl.recognizer.geometry import Bank, Geometry
from htmtwin.hdl.recognizer.layouts import bit_layout, site_layout
from htmtwin.hdl.streams import flow

WORD_BITS = 4  # the bits already seen are kept 16 to a word


class Pooling(wiring.Component):
    """Gives each bit of the sparse code in one bank's windows once, `LATENCY` clocks after the pixel that turns it on.

    Pixels come in raster order, so it need only remember one row of windows: columns × coincidences bits of RAM,
    which are forgotten in one clock by a flag per word.
    """

    LATENCY = 5

    def __init__(self, geometry: Geometry, bank: Bank) -> None:
        self._geometry, self._bank = geometry, bank
        leaves = geometry.design.pooler.coincidences
        super().__init__({"named": In(flow(site_layout(geometry, leaves))), "bits": Out(flow(bit_layout(geometry)))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        geometry, bank, design, site = self._geometry, self._bank, self._geometry.design, self.named.payload
        leaves, all_columns = design.pooler.coincidences, design.window_shape[1]
        row_bits = len(bank.columns) * leaves
        rows = geometry.window_of(bank.rows, design.image.height)
        columns = geometry.window_of(bank.columns, design.image.width)

        def by_row(entry: Callable[[int], int]) -> Any:
            return _look_up(rows, site.place.y, entry)

        def by_column(entry: Callable[[int], int]) -> Any:
            return _look_up(columns, site.place.x, entry)

        inside = register(m, "inside", self.named.valid & by_row(lambda _: 1) & by_column(lambda _: 1), reset=True)
        ended = register(m, "ended", self.named.done, reset=True)
        row_start = register(m, "row_start", by_row(lambda row: row * row_bits))
        leaf = register(m, "leaf", site.node)
        key = Signal(max(index_bits(row_bits), WORD_BITS + 1), reset_less=True)
        m.d.sync += key.eq(register(m, "column_start", by_column(lambda column: column * leaves)) + leaf)
        current_row = Signal.like(row_start, name="current_row")
        with m.If(inside):
            m.d.sync += current_row.eq(row_start)
        forget = register(m, "forget", ended | (inside & (row_start != current_row)))
        fresh = self._first_time(m, key, register(m, "keyed", inside, reset=True), forget, row_bits)

        first_bit = register(m, "row_bit", by_row(lambda row: bank.rows[row] * all_columns * leaves))
        first_bit += register(m, "column_bit", by_column(lambda column: bank.columns[column] * leaves))
        m.d.comb += [
            self.bits.valid.eq(fresh),
            self.bits.done.eq(register(m, "late_done", ended, self.LATENCY - 1, reset=True)),
            self.bits.payload.word.eq(register(m, "word", current_row + key, self.LATENCY - 2)),
            self.bits.payload.index.eq(register(m, "index", first_bit + leaf, self.LATENCY - 1)),
        ]
        return m

    def _first_time(self, m: Module, key: Signal, valid: Signal, forget: Signal, keys: int) -> Any:
        """Three clocks later, whether this key is new since the last `forget`, which acts before it."""
        words = max(2, -(-keys >> WORD_BITS))
        address = key[WORD_BITS:]
        in_use = Signal(words)
        m.d.sync += in_use.eq(Mux(forget, 0, in_use) | Cat(valid & (address == word) for word in range(words)))
        was_in_use = register(m, "was_in_use", in_use.bit_select(address, 1) & ~forget)

        seen = ram(m, "seen", 1 << WORD_BITS, words)
        read, write = seen.read_port(), seen.write_port()
        marking = register(m, "marking", valid, reset=True)
        late_address = register(m, "late_address", address)
        mark = register(m, "mark", Const(1) << key[:WORD_BITS])
        just_written = register(m, "just_written", marking & (late_address == address))
        stored = Mux(just_written, register(m, "last_written", write.data), read.data)
        before = named(m, "before", Mux(was_in_use, stored, 0))
        m.d.comb += [
            read.addr.eq(address),
            write.addr.eq(late_address),
            write.data.eq(before | mark),
            write.en.eq(marking),
        ]
        repeated = register(m, "repeated", before & mark).any()
        return register(m, "fresh", register(m, "marked", marking, reset=True) & ~repeated, reset=True)


def _look_up(windows: list[int | None], coordinate: Any, entry: Callable[[int], int]) -> Any:
    """`entry` of the window that a coordinate lies in, or 0 outside them all."""
    return Array(0 if window is None else entry(window) for window in windows)[coordinate]
