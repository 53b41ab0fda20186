"""`htm_words`, and `htm_reader`: a recognizer with the word stage behind it."""

from amaranth.hdl import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import connect

from htmtwin.hdl.cores.words.collector import Collector
from htmtwin.hdl.cores.words.corrector import Corrector
from htmtwin.hdl.cores.words.interface import EDIT_COSTS, Contents, WordInterface
from htmtwin.hdl.cores.words.lexicon import Lexicon
from htmtwin.hdl.cores.words.searcher import Searcher
from htmtwin.hdl.top import Top, flat_members, join_stream, pass_through


class WordsTop(wiring.Component):
    """The word stage, starting from `contents`."""

    def __init__(self, interface: WordInterface, contents: Contents) -> None:
        self.interface, self._contents = interface, contents
        super().__init__(flat_members(port for stream in interface.streams.values() for port in stream.ports))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.collector = collector = Collector(self.interface)
        m.submodules.lexicon = lexicon = Lexicon(self.interface, self._contents)
        m.submodules.searcher = searcher = (Corrector if self.interface.design.edits else Searcher)(self.interface)
        if self.interface.design.edits:
            m.d.comb += searcher.edit_costs.eq(Cat(getattr(lexicon, name) for name in EDIT_COSTS))
        connect(m, collector.scores, searcher.scores)
        connect(m, collector.words, searcher.words)
        m.d.comb += [
            collector.check_margin.eq(lexicon.check_margin),
            searcher.reject_margin.eq(lexicon.reject_margin),
            searcher.codes.eq(lexicon.codes),
            searcher.lexicon_busy.eq(lexicon.busy),
            lexicon.slot.eq(searcher.slot),
            lexicon.searching.eq(searcher.searching),
        ]
        inner = (collector.results, collector.requests, lexicon.commands, searcher.verdicts, lexicon.replies)
        for stream, inside in zip(self.interface.streams.values(), inner, strict=True):
            m.d.comb += join_stream(self, stream, inside)
        return m


class ReaderTop(wiring.Component):
    """Joins a recognizer's `m_axis` to a word stage's `s_score`, and has all their other streams as its own."""

    def __init__(self, recognizer: Top, words: WordsTop) -> None:
        self._recognizer, self._words = recognizer, words
        sides = ((recognizer, recognizer.interface.streams), (words, words.interface.streams.values()))
        self._owners = [(top, s) for top, streams in sides for s in streams if s.name not in ("m_axis", "s_score")]
        self.streams = [stream for _, stream in self._owners]
        super().__init__(flat_members(port for stream in self.streams for port in stream.ports))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.recognizer, m.submodules.words = self._recognizer, self._words
        for top, stream in self._owners:
            m.d.comb += pass_through(self, top, flat_members(stream.ports))
        for port in self._words.interface.streams["s_score"].ports:
            ours = getattr(self._words, port.name)
            theirs = getattr(self._recognizer, port.name.replace("s_score", "m_axis"))
            m.d.comb += ours.eq(theirs) if port.is_input else theirs.eq(ours)
        return m
