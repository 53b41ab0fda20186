"""The sizes of a word stage."""

import enum
from typing import Any, ClassVar

from pydantic import Field

from htmtwin.design.section import Section

MAX_WORD_LENGTH = 32
MAX_ENTRIES = 1 << 19
DEFAULT_ENTRIES = 1024
LENGTH_BITS = 8
MAX_EDITS = 3
# An edit is one byte: its kind, above the number of written characters before it. 0 is no edit.
PLACE_BITS, EDIT_BITS = 6, 8


class Edit(enum.IntEnum):
    """How a written word differs from an entry, other than by a wrong character."""

    MISSING = 1
    EXTRA = 2
    SWAPPED = 3


class WordDesign(Section):
    """A word stage for signed scores of `classes` classes, with `entries` slots for words of up to `length` characters.

    A word is held as `length` *codes*: a character's class + 1, and 0 past the word's end. With `edits`, up to that
    many characters may be missing, extra or swapped, and the code after the last class stands for any character.
    """

    unit: ClassVar[str] = "word"

    classes: int = Field(ge=2, le=1024)
    score_bits: int = Field(ge=2, le=48)
    length: int = Field(10, ge=1, le=MAX_WORD_LENGTH)
    entries: int = Field(DEFAULT_ENTRIES, ge=1, le=MAX_ENTRIES)
    edits: int = Field(0, ge=0, le=MAX_EDITS)

    @property
    def written_length(self) -> int:
        """The most characters in a written word."""
        return self.length + self.edits

    @property
    def any_code(self) -> int:
        """The code of `?`, in a stage with `edits`."""
        return self.classes + 1

    @property
    def last_code(self) -> int:
        return self.any_code if self.edits else self.classes

    @property
    def code_bits(self) -> int:
        return self.last_code.bit_length()

    @property
    def cost_bits(self) -> int:
        """Wide enough for any word's cost, and for `no_cost` above them all."""
        return self.score_bits + self.written_length.bit_length()

    @property
    def no_cost(self) -> int:
        """The cost of a word that the characters cannot be, whatever their scores."""
        return (1 << self.cost_bits) - 1

    @property
    def stage_lengths(self) -> dict[str, int]:
        """Each field of a verdict is a stage of the trace, in which a word takes the place of a frame."""
        single = dict.fromkeys(("known", "matches", "malformed", "entry", "cost", "doubt"), 1)
        edits = {"edits": self.edits, "expected_cost": 1, "expected_edits": self.edits} if self.edits else {}
        return single | dict.fromkeys(("wrong", "reading"), self.written_length) | edits

    @property
    def stage_axes(self) -> dict[str, dict[str, int]]:
        edits = {stage: {"edit": self.edits} for stage in ("edits", "expected_edits") if self.edits}
        return {stage: {"character": self.written_length} for stage in ("wrong", "reading")} | edits

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        return () if train else tuple(self.stage_lengths)

    def resolved(self) -> dict[str, Any]:
        """The design as a trace's header gives it."""
        return {"words": self.model_dump(mode="json", exclude=None if self.edits else {"edits"})}
