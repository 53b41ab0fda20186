"""The sizes of a word stage."""

from typing import Any, ClassVar

from pydantic import Field

from htmtwin.design.section import Section

MAX_WORD_LENGTH = 32
MAX_ENTRIES = 1 << 16
DEFAULT_ENTRIES = 1024
LENGTH_BITS = 8


class WordDesign(Section):
    """A word stage for signed scores of `classes` classes, with `entries` slots for words of up to `length` characters.

    A word is held as `length` *codes*: a character's class + 1, and 0 past the word's end.
    """

    unit: ClassVar[str] = "word"

    classes: int = Field(ge=2, le=1024)
    score_bits: int = Field(ge=2, le=48)
    length: int = Field(10, ge=1, le=MAX_WORD_LENGTH)
    entries: int = Field(DEFAULT_ENTRIES, ge=1, le=MAX_ENTRIES)

    @property
    def code_bits(self) -> int:
        return self.classes.bit_length()

    @property
    def cost_bits(self) -> int:
        """Wide enough for any word's cost, and for `no_cost` above them all."""
        return self.score_bits + self.length.bit_length()

    @property
    def no_cost(self) -> int:
        """The cost of a word that the characters cannot be, whatever their scores."""
        return (1 << self.cost_bits) - 1

    @property
    def stage_lengths(self) -> dict[str, int]:
        """Each field of a verdict is a stage of the trace, in which a word takes the place of a frame."""
        single = dict.fromkeys(("known", "matches", "malformed", "entry", "cost", "doubt"), 1)
        return single | dict.fromkeys(("wrong", "reading"), self.length)

    @property
    def stage_axes(self) -> dict[str, dict[str, int]]:
        return {stage: {"character": self.length} for stage in ("wrong", "reading")}

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        return () if train else tuple(self.stage_lengths)

    def resolved(self) -> dict[str, Any]:
        """The design as a trace's header gives it."""
        return {"words": self.model_dump(mode="json")}
