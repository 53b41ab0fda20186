"""A verdict's edits as the slips that a writer made."""

from dataclasses import dataclass

from htmtwin.arrays import Ints
from htmtwin.data.lexicon import Alphabet
from htmtwin.design.words import PLACE_BITS, Edit


@dataclass(frozen=True)
class Slip:
    """A character that is `missing`, `extra` or `wrong`, or two that are `swapped`, after `position` written ones.

    `character` is the one that is missing, or that belongs in the wrong one's place.
    """

    kind: str
    position: int
    character: str | None = None

    def __str__(self) -> str:
        place = self.position + 1
        return {
            "missing": f"{self.character} is missing "
            + (f"after character {place - 1}" if place > 1 else "at the start"),
            "extra": f"character {place} is extra",
            "swapped": f"characters {place} and {place + 1} are swapped",
            "wrong": f"character {place} should be {self.character}",
        }[self.kind]


def slips(reading: Ints, entry: Ints, edits: Ints, alphabet: Alphabet) -> list[Slip]:
    """The `edits` from a reading to an entry, and the characters that differ even then, from the first to the last."""
    found, meant, paired = [], [int(code) for code in entry if code], list[int]()
    for kind, place in (divmod(int(edit), 1 << PLACE_BITS) for edit in edits if edit):
        while len(paired) < place:
            paired.append(meant.pop(0))
        found.append(
            Slip(Edit(kind).name.lower(), place, alphabet.text([meant.pop(0)]) if kind == Edit.MISSING else None)
        )
        if kind == Edit.EXTRA:
            paired.append(alphabet.any_code)
        elif kind == Edit.SWAPPED:
            paired += [meant.pop(1), meant.pop(0)]
    for place, (read, code) in enumerate(zip(reading, paired + meant, strict=False)):
        if read != code and alphabet.any_code not in (read, code):
            found.append(Slip("wrong", place, alphabet.text([code])))
    return sorted(found, key=lambda slip: slip.position)
