"""Holding raw frames so that a pixel's neighbours can all be read in one clock."""

import itertools

from amaranth.hdl import Cat, Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.normaliser import FRACTION_BITS, RawDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Stages, named, ram, register
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.normaliser.layouts import located_layout, position_shape

STAGES = Stages(address=1, read=1, fetch=1, out=1)


class FrameStore(wiring.Component):
    """Two raw frames at the normalised pixel depth: one is written to `place` while the other is read.

    Even and odd rows, and the even and odd words of each, have a RAM of their own. So a `read` gives, three clocks
    later, the word that holds (`x`, `y`), the next one, and those below them. Pixel (column, row) is then
    `window[row % 2][column % two words]`. It is 0 outside the frame, and after a clock with no `read`.
    """

    def __init__(self, design: RawDesign) -> None:
        self._design = design
        row = data.ArrayLayout(design.normaliser.bits, 2 * design.word_pixels)
        super().__init__(
            {
                "beats": In(flow(located_layout(design))),
                "place": In(1),
                "read": In(1),
                "read_place": In(1),
                "x": In(position_shape(design)),
                "y": In(position_shape(design)),
                "window": Out(data.ArrayLayout(row, 2)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, beat, size = self._design, self.beats.payload, self._design.word_pixels
        height, words = design.image.height, design.image.width // size
        row_bits, word_bits = ((count - 1).bit_length() - 1 for count in (height, words))
        pixels = register(m, "pixels", Cat(pixel[-design.normaliser.bits :] for pixel in beat.pixels))
        # A beat fills an even and an odd word, unless it is a single pixel.
        pair = beat.beat if design.lanes > 1 else beat.beat[1:]
        write_address = register(m, "write_address", Cat(pair[:word_bits], beat.row[1:], self.place))

        rows = _neighbours(m, "row", self.y.shift_right(FRACTION_BITS), height)
        columns = _neighbours(m, "word", self.x.shift_right(FRACTION_BITS + size.bit_length() - 1), words)
        window = []
        for odd_row, odd_word in itertools.product(range(2), repeat=2):
            name = f"{('even', 'odd')[odd_row]}_row_{('even', 'odd')[odd_word]}_word"
            bank = ram(m, name, size * design.normaliser.bits, 2 << (row_bits + word_bits))
            read, write = bank.read_port(), bank.write_port()
            holds = (beat.row[0] == odd_row) & (design.lanes > 1 or beat.beat[0] == odd_word)
            m.d.comb += [
                write.addr.eq(write_address),
                write.data.eq(pixels.word_select(odd_word, len(write.data)) if design.lanes > 1 else pixels),
                write.en.eq(register(m, f"{name}_written", self.beats.valid & holds)),
            ]
            (row, row_inside), (word, word_inside) = rows[odd_row], columns[odd_word]
            address = Cat(word[:word_bits], row[:row_bits], self.read_place)
            m.d.comb += [
                read.addr.eq(STAGES.delay(m, f"{name}_address", address, "address", "read")),
                read.en.eq(STAGES.delay(m, f"{name}_valid", self.read & row_inside & word_inside, "address", "read")),
            ]
            valid = STAGES.delay(m, f"{name}_valid", read.en, "read", "fetch")
            window.append(STAGES.delay(m, name, Mux(valid, read.data, 0), "fetch", "out"))
        m.d.comb += self.window.eq(Cat(window))
        return m


def _neighbours(m: Module, name: str, index: Bits, count: int) -> list[tuple[Bits, Bits]]:
    """Of `index` and the next, the even and then the odd: its place in its RAM, and whether it is inside the frame."""
    found = []
    for odd, parity in enumerate(("even", "odd")):
        place = named(m, f"{parity}_{name}", (index + (1 - odd)).shift_right(1))
        found.append(
            (place, named(m, f"{parity}_{name}_inside", (index >= odd - 1) & (place < (count + 1 - odd) // 2)))
        )
    return found
