"""The two data paths of `htm_axi`, each between the core and either a stream or the STREAM register.

`manual` chooses the register. `leaving` is high as well while what software left unfinished there is cleared away.
"""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out, connect

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.axi.packing import Gearbox, Packer, beat_layout, transfer_layout
from htmtwin.hdl.axi.ports import frame_bytes, value_bits
from htmtwin.hdl.axi.registers import REGISTER_BYTES, register_map
from htmtwin.hdl.blocks.pipeline import Position, named, register, side_by_side
from htmtwin.hdl.blocks.streams import result_layout
from htmtwin.hdl.interface import Flag, Interface


class PixelPath(wiring.Component):
    """Feeds the core from `outer` or, while `manual`, from the words that are `written`. `opened` counts the frames.

    A frame has begun once its first beat is offered onward, since an offer may not be withdrawn. With the core's own
    width, `outer` passes with no latency and its `keep` is ignored.
    """

    def __init__(self, interface: Interface, stream_bits: int | None) -> None:
        self._interface, self._stream_bits = interface, stream_bits
        self._beat_bits, self._user_bits = interface.design.lanes * interface.pixel_bits, 1 + interface.label_bits
        super().__init__(
            {
                "control": In(register_map(interface)["control"].layout),
                "manual": In(1),
                "leaving": In(1),
                "outer": In(stream.Signature(transfer_layout((stream_bits or self._beat_bits) // 8, self._user_bits))),
                "written": In(1),
                "word": In(8 * REGISTER_BYTES),
                "room": Out(1),
                "opened": Out(1),
                "beats": Out(stream.Signature(beat_layout(self._beat_bits // 8, self._user_bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        outer, control, word_bytes = self.outer, self.control, (self._stream_bits or 8 * REGISTER_BYTES) // 8
        m.submodules.packer = packer = Packer(word_bytes, self._user_bits)
        m.submodules.gearbox = gearbox = Gearbox(
            word_bytes, self._beat_bits // 8, self._interface.design.frame_beats, self._user_bits
        )
        connect(m, packer.words, gearbox.words)

        begun, transfers = Signal(), packer.transfers
        allowed = named(m, "allowed", ~self.manual & (begun | (control.enable & ~control.manual)))
        streamed = named(m, "streamed", outer.valid & allowed)
        abandoned = named(m, "abandoned", begun & self.leaving)
        by_register = named(m, "by_register", self.written | abandoned)
        user = self._user(m, begun)
        m.d.comb += [self.room.eq(self.manual & ~self.leaving & packer.empty), transfers.payload.user.eq(user)]
        self._take_words(m, transfers.payload, abandoned)
        connect(m, gearbox.beats, wiring.flipped(self.beats))

        # Unless `manual`, the stream takes over: ahead of the packer if it is a DMA's, and else behind the gearbox.
        onward = transfers if self._stream_bits else self.beats
        m.d.comb += [transfers.valid.eq(by_register), outer.ready.eq(onward.ready & allowed)]
        with m.If(~self.manual):
            m.d.comb += [onward.valid.eq(streamed), onward.payload.user.eq(user)]
            shared = ("data", "keep", "last") if self._stream_bits else ("data", "last")
            m.d.comb += [onward.payload[field].eq(outer.payload[field]) for field in shared]

        for offered, entry in ((streamed, onward), (by_register, transfers)):
            with m.If(offered):
                m.d.sync += begun.eq(~(entry.ready & entry.payload.last))
        m.d.sync += self.opened.eq((streamed | by_register) & ~begun)
        return m

    def _user(self, m: Module, begun: Signal) -> Bits:
        """TUSER for the core: as CONTROL stood when the frame began, or else the stream's own."""
        control, label_bits = self.control, self._interface.label_bits
        # Cut to the port's width, too large a label would name a class.
        label = Mux(control.label[label_bits:].any(), -1, control.label)[:label_bits]
        chosen, held = Signal(self._user_bits), Signal(self._user_bits)
        m.d.comb += chosen.eq(Mux(begun, held, Cat(control.train, label)))
        m.d.sync += held.eq(chosen)
        return named(m, "user", Mux(chosen[0] | self.manual, chosen, self.outer.payload.user))

    def _take_words(self, m: Module, transfer: Bits, abandoned: Signal) -> None:
        """A frame ends with its last byte, or as too short if software leaves it unfinished."""
        words, last_byte = divmod(frame_bytes(self._interface) + REGISTER_BYTES - 1, REGISTER_BYTES)
        position = Position(m, "words_written", words, self.written, abandoned)
        keep = Mux(position.last, (2 << last_byte) - 1, (1 << REGISTER_BYTES) - 1)
        m.d.comb += [
            transfer.data.eq(self.word),
            transfer.keep.eq(Mux(abandoned, 0, keep)),
            transfer.last.eq(position.last | abandoned),
        ]


class ResultPath(wiring.Component):
    """Sends each result whole: to `outer`, or while `manual` to `words`, or nowhere if it is to be discarded.

    `closed` pulses a clock after a result has left the core, and `final` is then its last beat.
    """

    def __init__(self, interface: Interface, stream_bits: int | None) -> None:
        self._interface, self._stream_bits = interface, stream_bits
        result = result_layout(interface)
        super().__init__(
            {
                "discard": In(1),
                "manual": In(1),
                "leaving": In(1),
                "results": In(stream.Signature(result)),
                "outer": Out(stream.Signature(transfer_layout((stream_bits or interface.result_bits) // 8, len(Flag)))),
                "words": Out(stream.Signature(transfer_layout(REGISTER_BYTES, len(Flag)))),
                "closed": Out(1),
                "final": Out(result),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        results, result, outer = self.results, self.results.payload, self.outer
        discarding, begun = Signal(), Signal()
        ending = named(m, "ending", results.valid & results.ready & result.last)
        m.d.sync += [begun.eq((begun | results.valid) & ~ending), self.closed.eq(ending)]
        m.d.comb += self.final.eq(register(m, "last_beat", result))
        with m.If(ending | ~(begun | results.valid)):
            m.d.sync += discarding.eq(self.discard)

        dropping = named(m, "dropping", discarding | self.leaving)
        valid, word_ready = named(m, "valid", results.valid & ~dropping), Signal()
        value_taken = self._cut_into_words(m, valid, word_ready)
        sent = named(m, "sent", valid & ~self.manual)
        m.d.comb += [self.words.valid.eq(valid & self.manual), outer.payload.user.eq(result.flags)]
        if self._stream_bits:
            outer_ready = self._join_words(m, sent)
            m.d.comb += word_ready.eq(Mux(self.manual, self.words.ready, outer_ready))
            m.d.comb += results.ready.eq(dropping | value_taken)
        else:
            m.d.comb += [outer.valid.eq(sent), outer.payload.data.eq(result.value), outer.payload.last.eq(result.last)]
            m.d.comb += word_ready.eq(self.words.ready)
            m.d.comb += results.ready.eq(dropping | Mux(self.manual, value_taken, outer.ready))
        return m

    def _cut_into_words(self, m: Module, valid: Signal, ready: Signal) -> Bits:
        """Put each value on `words.payload` as one word or two, the low one first. Returns whether it is used up."""
        result, word, bits = self.results.payload, self.words.payload, value_bits(self._interface)
        value = side_by_side([result.value.as_signed() if self._interface.score_signed else result.value], bits)
        part = Position(m, "part", bits // len(word.data), valid & ready, self.leaving)
        m.d.comb += [
            word.data.eq(value.word_select(part.value, len(word.data))),
            word.keep.eq(-1),
            word.last.eq(result.last & part.last),
            word.user.eq(result.flags),
        ]
        return ready & part.last

    def _join_words(self, m: Module, valid: Signal) -> Bits:
        """Put the words on `outer`, two to a beat if it has 64 bits. Returns whether a word is taken."""
        word, outer, beat = self.words.payload, self.outer, self.outer.payload
        m.d.comb += beat.last.eq(word.last)
        if len(beat.data) == len(word.data):
            m.d.comb += [outer.valid.eq(valid), beat.data.eq(word.data), beat.keep.eq(word.keep)]
            return outer.ready
        low, has_low = Signal.like(word.data), Signal()
        complete = named(m, "complete", has_low | word.last)
        ready = named(m, "ready", ~complete | outer.ready)
        with m.If(valid & ready):
            m.d.sync += [low.eq(word.data), has_low.eq(~complete)]
        m.d.comb += [
            outer.valid.eq(valid & complete),
            beat.data.eq(Mux(has_low, Cat(low, word.data), word.data)),
            beat.keep.eq(Mux(has_low, 0xFF, 0x0F)),
        ]
        return ready
