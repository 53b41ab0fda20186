"""From a DMA's words to the core's beats, whatever the widths of the two."""

import functools
import math
import operator

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import named


def transfer_layout(size: int, user_bits: int) -> data.StructLayout:
    """An AXI4-Stream transfer of `size` bytes."""
    return data.StructLayout({"data": 8 * size, "keep": size, "last": 1, "user": user_bits})


def word_layout(size: int, user_bits: int) -> data.StructLayout:
    """`size` bytes, of which the low `count` are real. Only a packet's last word may have fewer than all."""
    return data.StructLayout({"data": 8 * size, "count": range(size + 1), "last": 1, "user": user_bits})


def beat_layout(size: int, user_bits: int) -> data.StructLayout:
    """A beat of the core's pixel stream."""
    return data.StructLayout({"data": 8 * size, "last": 1, "user": user_bits})


class Packer(wiring.Component):
    """Removes the bytes that TKEEP marks as null, wherever they are, and closes the gaps. It passes a word a clock.

    While `empty` is high it is sure to take a transfer.
    """

    def __init__(self, size: int, user_bits: int) -> None:
        self._size = size
        super().__init__(
            {
                "transfers": In(stream.Signature(transfer_layout(size, user_bits))),
                "words": Out(stream.Signature(word_layout(size, user_bits))),
                "empty": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        size, offered, word = self._size, self.transfers.payload, self.words.payload
        kept, kept_valid = Signal.like(word, name="kept"), Signal()
        rest, rest_count = Signal(8 * size), Signal(range(size))

        merged = named(m, "merged", (rest | kept.data << Cat(Const(0, 3), rest_count))[: 16 * size])
        total = named(m, "total", rest_count + kept.count)
        # A last transfer that overflows the word stays for a second clock, emptied, to push out the rest.
        overflows = named(m, "overflows", kept.last & (total > size))
        advance = named(m, "advance", ~self.words.valid | self.words.ready)
        m.d.comb += [self.empty.eq(~kept_valid), self.transfers.ready.eq(~kept_valid | (advance & ~overflows))]

        with m.If(advance):
            m.d.sync += [
                self.words.valid.eq(kept_valid & (kept.last | (total >= size))),
                word.data.eq(merged),
                word.count.eq(Mux(total >= size, size, total)),
                word.last.eq(kept.last & ~overflows),
                word.user.eq(kept.user),
            ]
        with m.If(advance & kept_valid):
            m.d.sync += kept.count.eq(0)
            with m.If(total >= size):
                m.d.sync += [rest.eq(merged[8 * size :]), rest_count.eq(total - size)]
            with m.Elif(kept.last):
                m.d.sync += [rest.eq(0), rest_count.eq(0)]
            with m.Else():
                m.d.sync += [rest.eq(merged), rest_count.eq(total)]
        with m.If(self.transfers.ready):
            m.d.sync += [
                kept_valid.eq(self.transfers.valid),
                kept.data.eq(self._without_nulls(m)),
                kept.count.eq(sum(offered.keep)),
                kept.last.eq(offered.last),
                kept.user.eq(offered.user),
            ]
        return m

    def _without_nulls(self, m: Module) -> Bits:
        offered, lanes = self.transfers.payload, range(self._size)
        places = [named(m, f"place{lane}", sum(offered.keep[:lane], Const(0))) for lane in lanes]

        def byte_at(place: int) -> Bits:
            chosen = ((offered.keep[lane] & (places[lane] == place), lane) for lane in lanes[place:])
            return functools.reduce(operator.or_, (Mux(it, offered.data.word_select(at, 8), 0) for it, at in chosen))

        return Cat(map(byte_at, lanes))


class Gearbox(wiring.Component):
    """Cuts a packet of words into beats of `beat_bytes`, at the pace of the narrower side, plus two clocks a packet.

    The core judges a frame by its beats alone, so a packet gets `frame_beats` only if it has exactly that many bytes.
    For that, a beat is held back until it is known whether another follows.
    """

    def __init__(self, word_bytes: int, beat_bytes: int, frame_beats: int, user_bits: int) -> None:
        self._word_bytes, self._beat_bytes, self._frame_beats = word_bytes, beat_bytes, frame_beats
        beat = beat_layout(beat_bytes, user_bits)
        super().__init__(
            {"words": In(stream.Signature(word_layout(word_bytes, user_bits))), "beats": Out(stream.Signature(beat))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word, beat = self.words.payload, self.beats.payload
        word_bytes, beat_bytes, frame_beats = self._word_bytes, self._beat_bytes, self._frame_beats
        levels = range(beat_bytes, beat_bytes + word_bytes, math.gcd(beat_bytes, word_bytes))
        # Words shift in from the top. Of its top `level` bytes, the low `real` are the packet's.
        buffer = Signal(8 * levels[-1])
        level, real = Signal(range(levels[-1] + 1)), Signal(range(levels[-1] + 1))
        ended, had_whole_beat, holding = Signal(), Signal(), Signal()
        made = Signal(range(frame_beats + 2))

        whole = named(m, "whole", real >= beat_bytes)
        ragged = ended & (real.any() | ~had_whole_beat)
        another = named(m, "another", whole | (ragged & ((made == 0) | (made == frame_beats))))
        making = named(m, "making", another & (~holding | self.beats.ready))
        taken = named(m, "taken", self.words.valid & self.words.ready)
        m.d.comb += [
            self.words.ready.eq(~ended & (~whole | (making & (real < 2 * beat_bytes)))),
            self.beats.valid.eq(holding & (whole | ended)),
            beat.last.eq(~another),
        ]

        used = Mux(making & whole, beat_bytes, 0)
        m.d.sync += [
            level.eq(level - used + Mux(taken, word_bytes, 0)),
            real.eq(real - used + Mux(taken, word.count, 0)),
        ]
        with m.If(taken):
            m.d.sync += [
                buffer.eq(Cat(buffer, word.data)[-len(buffer) :]),
                ended.eq(word.last),
                beat.user.eq(word.user),
            ]
        with m.If(making):
            m.d.sync += [holding.eq(1), had_whole_beat.eq(had_whole_beat | whole)]
            m.d.sync += made.eq(made + (made <= frame_beats))
            with m.Switch(level):
                for each in levels:
                    with m.Case(each) if each != levels[-1] else m.Default():
                        m.d.sync += beat.data.eq(buffer[8 * (levels[-1] - each) :])
        with m.Elif(self.beats.valid & self.beats.ready):
            m.d.sync += [signal.eq(0) for signal in (level, real, ended, had_whole_beat, holding, made)]
        return m
