"""The ports of `htm_words` and what their bits mean."""

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from amaranth.lib import data

from htmtwin.arrays import Ints
from htmtwin.design.words import EDIT_BITS, LENGTH_BITS, PLACE_BITS, Edit, WordDesign
from htmtwin.hdl.interface import Flag, Stream, index_bits

MARGINS = ("reject_margin", "check_margin")
EDIT_COSTS = tuple(f"{edit.name.lower()}_cost" for edit in Edit)


class WordFlag(enum.IntFlag):
    """`m_word_tuser`."""

    KNOWN = 1
    MATCHES = 2
    MALFORMED = 4


class Contents(NamedTuple):
    """What a word stage holds when it is switched on. `lexicon` has a row of codes per slot."""

    lexicon: Ints
    reject_margin: int
    check_margin: int
    edit_costs: tuple[int, ...] = (0,) * len(Edit)

    @property
    def registers(self) -> dict[str, int]:
        values = (self.reject_margin, self.check_margin, *self.edit_costs)
        return dict(zip(MARGINS + EDIT_COSTS, values, strict=True))


def whole_bytes(bits: int) -> int:
    return -(-bits // 8) * 8


@dataclass(frozen=True)
class WordInterface:
    """The ports of a word stage behind a recognizer whose `m_axis_tdata` is `result_bits` wide."""

    design: WordDesign
    result_bits: int

    @property
    def word_bits(self) -> int:
        return self.design.length * self.design.code_bits

    @property
    def value_bits(self) -> int:
        return whole_bytes(max(self.word_bits, self.design.cost_bits))

    @property
    def reject_margin_address(self) -> int:
        """The lexicon's slots come first."""
        return self.design.entries

    @property
    def check_margin_address(self) -> int:
        return self.design.entries + 1

    @property
    def registers(self) -> dict[str, int]:
        """The width of each value that follows the slots, in the order of their addresses."""
        design = self.design
        return dict.fromkeys(MARGINS, design.cost_bits) | {
            name: design.score_bits for name in EDIT_COSTS if design.edits
        }

    @property
    def address_count(self) -> int:
        return self.design.entries + len(self.registers)

    @property
    def address_bits(self) -> int:
        return (self.address_count - 1).bit_length()

    @property
    def request_bits(self) -> int:
        """Of `s_word_tuser`."""
        return LENGTH_BITS + (self.design.written_length if self.design.edits else 0)

    @property
    def max_stall_cycles(self) -> int:
        """Bounds the clocks in which the stage may neither take a beat nor give one."""
        design = self.design
        return design.entries + 4 * design.length + 100 + design.edits * (2 * design.length + design.classes)

    @property
    def verdict_fields(self) -> dict[str, tuple[int, str]]:
        """The width and meaning of each field of `m_word_tdata`, from the low bits up. Each starts on a byte."""
        design = self.design
        fields = {
            "entry": (index_bits(design.entries), "the cheapest slot that holds a word of this length"),
            "cost": (design.cost_bits, f"that word's cost; {design.no_cost} if there is none"),
            "doubt": (design.cost_bits, f"the expected word's highest cost; {design.no_cost} if it cannot be this one"),
            "wrong": (design.written_length, "a bit for each position at which the expected word is wrong"),
            "reading": (design.written_length * design.code_bits, "the codes of the best scores"),
        }
        if design.edits:
            kinds = ", ".join(f"{edit.value} {edit.name.lower()}" for edit in Edit)
            edits = (
                f"a byte for each edit that leads to that word, the first one lowest, and then 0s: bits 7:{PLACE_BITS} "
                f"are {kinds}, and the others count the written characters before it"
            )
            fields |= {
                "entry": (index_bits(design.entries), "the cheapest slot, with the cost of its edits"),
                "edits": (design.edits * EDIT_BITS, edits),
                "expected_cost": (design.cost_bits, "as `cost`, for the expected word"),
                "expected_edits": (design.edits * EDIT_BITS, "as `edits`, for the expected word"),
            }
        return {name: (whole_bytes(bits), meaning) for name, (bits, meaning) in fields.items()}

    @cached_property
    def verdict_layout(self) -> data.StructLayout:
        return data.StructLayout({name: bits for name, (bits, _) in self.verdict_fields.items()})

    @cached_property
    def streams(self) -> dict[str, Stream]:
        design = self.design
        codes = f"{design.length} × {design.code_bits}-bit codes, the first character in the low bits"
        scores = {
            "tdata": (
                self.result_bits,
                f"the recognizer's `m_axis_tdata`; a score is its low {design.score_bits} bits",
            ),
            "tlast": (1, "its `m_axis_tlast`"),
            "tuser": (len(Flag), "its `m_axis_tuser`"),
        }
        count = "how many of the next characters are this word"
        if design.edits:
            count = f"bits {LENGTH_BITS - 1}:0 say {count}; each further bit makes one of them a `?`, the first lowest"
        requests = {
            "tdata": (whole_bytes(self.word_bits), f"the expected word: {codes}"),
            "tuser": (self.request_bits, count),
        }
        commands = {
            "tdata": (self.value_bits, "a word's codes, or a margin, to write"),
            "tdest": (self.address_bits, "address"),
            "tuser": (2, "0 read, 1 write, 2 empty every slot"),
        }
        verdicts = {
            "tdata": (self.verdict_layout.size, "the verdict"),
            "tuser": (len(WordFlag), "bit 0 in the lexicon, 1 the expected word, 2 malformed"),
        }
        replies = {
            "tdata": (self.value_bits, "value read; otherwise 0"),
            "tuser": (1, "refused: no such address or operation"),
        }
        streams = {"s_score": scores, "s_word": requests, "s_lex": commands, "m_word": verdicts, "m_lex": replies}
        return {name: Stream(name, name.startswith("s_"), fields) for name, fields in streams.items()}

    def layout(self, stream: str) -> data.StructLayout:
        """A stream's signals as one payload."""
        return data.StructLayout({name: bits for name, (bits, _) in self.streams[stream].fields.items()})
