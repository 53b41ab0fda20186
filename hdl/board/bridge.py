"""Running the host's packets on a core."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position
from htmtwin.hdl.blocks.streams import core_signature
from htmtwin.hdl.board.packets import ITEM
from htmtwin.hdl.board.wire import (
    FINGERPRINT_BYTES,
    HEADER_BYTES,
    NUMBER_BYTES,
    Kind,
    Status,
    buffer_bytes,
    fingerprint,
    record_bytes,
)
from htmtwin.hdl.interface import Interface

STREAMS = ("beats", "commands", "results", "replies")


class Bridge(wiring.Component):
    """Feeds a packet's records to the core, and answers with one packet of all that the core gives for them."""

    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        to_core = {name: core_signature(interface)[name].flip() for name in STREAMS}
        super().__init__({"requests": In(stream.Signature(ITEM)), "answers": Out(stream.Signature(ITEM)), **to_core})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        header = Signal(8 * HEADER_BYTES)
        greeting, answering, fed = Signal(), Signal(), Signal()
        owed = Signal(range(buffer_bytes(self._interface)))
        beats, commands, results, replies = (getattr(self, name) for name in STREAMS)
        asked = (beats.valid & beats.ready & beats.payload.last) | (commands.valid & commands.ready)
        answered = (results.valid & results.ready & results.payload.last) | (replies.valid & replies.ready)
        m.d.sync += owed.eq(owed + asked - answered)
        self._feed(m, header, greeting, answering, fed)
        self._answer(m, header, greeting, answering, fed & (owed == 0))
        return m

    def _feed(self, m: Module, header: Signal, greeting: Signal, answering: Signal, fed: Signal) -> None:
        """Sets the answer's `header` and raises `answering`; `fed` says that the core has had the whole packet."""
        request, item = self.requests, self.requests.payload
        number, status = header[:-8], header[-8:]
        last_number, greeted, numbering = Signal(len(number)), Signal(), Signal()
        numbered = Position(m, "numbered", NUMBER_BYTES, numbering)
        sinks = {Kind.BEATS: self.beats, Kind.COMMANDS: self.commands}
        sizes = {kind: record_bytes(sink.payload.shape()) for kind, sink in sinks.items()}
        record, gathered = Signal(8 * max(sizes.values()), reset_less=True), Signal(range(max(sizes.values())))

        with m.FSM(name="feed"):
            with m.State("number"), m.If(~answering):
                m.d.comb += [request.ready.eq(1), numbering.eq(request.valid)]
                with m.If(request.valid):
                    m.d.sync += [number.eq(Cat(number[8:], item.byte)), fed.eq(0), gathered.eq(0)]
                    with m.If(numbered.last):
                        m.next = "kind"
            with m.State("kind"), m.If(request.valid):
                m.d.comb += request.ready.eq(1)
                m.d.sync += [answering.eq(1), greeting.eq(item.byte == Kind.HELLO)]
                m.d.sync += status.eq(Mux(greeted & (number == last_number), Status.REPEATED, Status.OUT_OF_STEP))
                m.next = "skip"
                with m.If(item.byte == Kind.HELLO):
                    m.d.sync += [status.eq(Status.DONE), last_number.eq(number), greeted.eq(1)]
                for kind in sinks:
                    with m.If((item.byte == kind) & greeted & (number == (last_number + 1)[: len(number)])):
                        m.d.sync += [status.eq(Status.DONE), last_number.eq(number)]
                        m.next = f"gather_{kind.name}"
            with m.State("skip"):
                m.d.comb += request.ready.eq(1)
                with m.If(request.valid & item.end):
                    m.d.sync += fed.eq(1)
                    m.next = "number"
            for kind, sink in sinks.items():
                m.d.comb += sink.payload.eq(record[-8 * sizes[kind] :])
                with m.State(f"gather_{kind.name}"):
                    with m.If(request.valid & item.end):
                        m.next = "skip"
                    with m.Elif(request.valid):
                        m.d.comb += request.ready.eq(1)
                        m.d.sync += [record.eq(Cat(record[8:], item.byte)), gathered.eq(gathered + 1)]
                        with m.If(gathered == sizes[kind] - 1):
                            m.d.sync += gathered.eq(0)
                            m.next = f"offer_{kind.name}"
                with m.State(f"offer_{kind.name}"):
                    m.d.comb += sink.valid.eq(1)
                    with m.If(sink.ready):
                        m.next = f"gather_{kind.name}"

    def _answer(self, m: Module, header: Signal, greeting: Signal, answering: Signal, complete: Bits) -> None:
        """Sends the header, then every record from the core until the answer is `complete`, and lowers `answering`."""
        answer, sources = self.answers, (self.results, self.replies)
        longest = max(HEADER_BYTES + FINGERPRINT_BYTES, *(record_bytes(each.payload.shape()) for each in sources))
        record, left = Signal(8 * longest), Signal(range(longest + 1))
        identity = int.from_bytes(fingerprint(self._interface), "little")
        m.d.comb += answer.payload.byte.eq(record[:8])

        with m.FSM(name="answer"):
            with m.State("idle"), m.If(answering):
                m.d.sync += [
                    record.eq(header | identity << len(header)),
                    left.eq(HEADER_BYTES + greeting * FINGERPRINT_BYTES),
                ]
                m.next = "send"
            with m.State("send"):
                m.d.comb += answer.valid.eq(1)
                with m.If(answer.ready):
                    m.d.sync += [record.eq(record[8:]), left.eq(left - 1)]
                    with m.If(left == 1):
                        m.next = "wait"
            with m.State("wait"):
                # A packet holds beats or commands, so only one of the two has anything to give.
                for source in sources:
                    m.d.comb += source.ready.eq(1)
                    with m.If(source.valid):
                        m.d.sync += [record.eq(source.payload), left.eq(record_bytes(source.payload.shape()))]
                        m.next = "send"
                with m.If(complete):
                    m.next = "end"
            with m.State("end"):
                m.d.comb += [answer.valid.eq(1), answer.payload.end.eq(1)]
                with m.If(answer.ready):
                    m.d.sync += answering.eq(0)
                    m.next = "idle"
