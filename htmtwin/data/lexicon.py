"""Lexicons: reading one from a file, and making random ones. A word is a row of codes, class + 1 and then 0s."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.dataset import class_name
from htmtwin.data.formats.columns import Column, read_columns
from htmtwin.data.formats.hunspell import read_hunspell
from htmtwin.data.formats.listing import file_entry
from htmtwin.data.formats.tables import Row, number
from htmtwin.data.limits import check_limit
from htmtwin.design.words import MAX_ENTRIES, MAX_WORD_LENGTH, Edit
from htmtwin.errors import InputError
from htmtwin.progress import announce

MAX_LEXICON_BYTES = 16 << 20
SHORTEST, LONGEST = 4, 10

# From the surest down: a column headed 'word' is taken before one headed 'code'.
_WORD_HEADINGS = (
    re.compile(r"(word|lexicon)s?"),
    re.compile(r"(zip|post|postal|pin)? ?codes?|zip|plz|postleitzahl|entry|term|token|lemma"),
)
_OTHER_HEADINGS = re.compile(
    r"(.* )?(counts?|freq(uency)?|rank|weight|score|total|population|occurrences|length)|index|idx|n|row|unnamed 0"
)


class Alphabet:
    """Spells words in a model's class names. Names of more than one character have spaces between them.

    With `wildcard`, a `?` that is no class's name has the code after the last class's.
    """

    def __init__(self, class_names: Sequence[str], *, wildcard: bool = False) -> None:
        self._names, self.any_code = tuple(class_names), len(class_names) + 1
        folded = Counter(map(_folded, self._names))
        self._loose = {_folded(name): code for code, name in enumerate(self._names, 1) if folded[_folded(name)] == 1}
        self._exact = {name: code for code, name in enumerate(self._names, 1)}
        if wildcard:
            self._exact.setdefault("?", self.any_code)
        self.single = all(len(name) == 1 for name in self._names)

    def code(self, name: str) -> int:
        """A class's code, or 0. Letter case and a digit's script matter only where two classes differ by them."""
        return self._exact.get(name) or self._loose.get(_folded(name), 0)

    def characters(self, text: str) -> list[str]:
        """`text` cut into what should be class names."""
        parts = class_name(text).split()
        return list(parts[0]) if len(parts) == 1 and not self.code(parts[0]) else parts

    def is_prose(self, text: str) -> bool:
        """Whether fewer than half of its characters are classes, so that it is no word with a slip in it."""
        characters = self.characters(text)
        return 2 * sum(bool(self.code(each)) for each in characters) < len(characters)

    def codes(self, text: str, where: str) -> tuple[int, ...]:
        """A word's codes. `where` names it in an error."""
        characters = self.characters(text)
        check_limit(where, len(characters), MAX_WORD_LENGTH, "characters in a word")
        for character in characters:
            if not self.code(character):
                shown = " ".join(self._names[:40]) + " …" * (len(self._names) > 40)
                raise InputError(
                    f"{where}: {character[:40]!r} in {text[:80]!r} is none of the model's classes ({shown}); "
                    "give one word a line"
                )
        return tuple(map(self.code, characters))

    def text(self, codes: Iterable[int]) -> str:
        names = (self._names[code - 1] if code < self.any_code else "?" for code in codes if code)
        return ("" if self.single else " ").join(names)


def _folded(name: str) -> str:
    with contextlib.suppress(TypeError, ValueError):
        return str(unicodedata.decimal(name))
    return name.casefold()


def read_lexicon(path: Path, class_names: Sequence[str], *, wildcard: bool = False, length: int | None = None) -> Ints:
    """The words of a text file, of one column of a table or of a Hunspell dictionary, in order and without repeats.

    A dictionary is of a whole language, so its words that have other characters, or more than `length`, are left out.
    """
    if (found := _dictionary_words(path, Alphabet(class_names), length or MAX_WORD_LENGTH)) is not None:
        return found
    alphabet = Alphabet(class_names, wildcard=wildcard)
    check_limit(path, file_entry(path).size, MAX_LEXICON_BYTES, "bytes")

    def spelt(row: Row) -> list[bool]:
        return [bool(cell) and not alphabet.is_prose(cell.split()[0]) for cell in row.cells]

    def is_header(row: Row, below: Row) -> bool:
        """A title such as 'Postal codes, 2024' counts as one, so that its year is no word."""
        is_title = row.line == 1 and not spelt(row)[0] and (spelt(below)[0] or len(below.cells) == 1)
        return is_title or _names_columns(row, below)

    columns = read_columns(path, lambda row: any(spelt(row)), is_header, comments=not alphabet.code("#"))
    if not columns:
        raise InputError(f"{path} has no word made of the model's classes ({' '.join(class_names[:40])})")
    chosen = _word_columns(columns, alphabet)
    words: dict[tuple[int, ...], None] = {}
    for line, *cells in zip(chosen[0].lines, *(column.cells for column in chosen), strict=True):
        if not (parts := " ".join(cells).split()):
            raise InputError(f"{path}, line {line}: the word is missing")
        if alphabet.single and len(parts) > 1 and len(parts[1]) > 1 and alphabet.is_prose(parts[1]):
            del parts[1:]  # a note, such as a postal code's town
        words[codes := alphabet.codes(" ".join(parts), f"{path}, line {line}")] = None
        if set(codes) == {alphabet.any_code}:
            raise InputError(f"{path}, line {line}: the word is only question marks; was the file saved as UTF-8?")
        check_limit(path, len(words), MAX_ENTRIES, "words")
    if chosen[0].lines[0] > 1 or len(chosen) < len(columns):
        announce(f"{path}: the words are in {chosen[0].name}, from line {chosen[0].lines[0]}")
    return padded(list(words))


def _dictionary_words(path: Path, alphabet: Alphabet, length: int) -> Ints | None:
    if (found := read_hunspell(path)) is None:
        return None
    count, listed = found
    if not alphabet.is_prose(str(count)) and not len(listed) // 2 <= count <= 2 * len(listed):
        return None  # a plain list of numbers
    codes = {character: alphabet.code(character) for character in set("".join(listed))}
    spelt = (tuple(map(codes.__getitem__, word)) for word in listed if len(word) <= length)
    kept = [word for word in spelt if all(word)]
    why = f"a character that is none of the model's classes, or more than {length} characters"
    if not kept:
        raise InputError(f"{path}: every word has {why}")
    if len(kept) < len(listed):
        announce(f"{path}: left out {len(listed) - len(kept):,} of {len(listed):,} words, which have {why}")
    words = list(dict.fromkeys(kept))
    check_limit(path, len(words), MAX_ENTRIES, "words")
    return padded(words)


def _heading(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _names_columns(row: Row, below: Row) -> bool:
    """Where classes are letters, a heading spells a word too. It has no numbers, and a known name or numbers below."""
    if any(number(cell) is not None for cell in row.cells) or not 1 < len(row.cells) >= len(below.cells) - 1:
        return False
    named = any(pattern.fullmatch(_heading(cell)) for pattern in _WORD_HEADINGS for cell in row.cells)
    return named or (len(row.cells) == len(below.cells) and any(number(cell) is not None for cell in below.cells))


def _word_columns(columns: list[Column], alphabet: Alphabet) -> list[Column]:
    """The column of words, or all of them where each has one character of a word."""

    def mostly(column: Column, test: Callable[[str], object]) -> bool:
        filled = list(filter(None, column.cells[:1000]))
        return 2 * sum(bool(test(cell)) for cell in filled) >= len(filled)

    spelt = [column for column in columns if mostly(column, lambda cell: not alphabet.is_prose(cell.split()[0]))]
    for pattern, among in zip(_WORD_HEADINGS, (columns, spelt), strict=True):
        if len(named := [column for column in among if pattern.fullmatch(_heading(column.heading))]) == 1:
            return named
    characters = all(mostly(column, lambda cell: len(alphabet.characters(cell)) == 1) for column in columns)
    if len(columns) == 1 or (characters and not (columns[0].is_counter and len(columns[0].cells) > 2)):
        return columns
    found = [
        column
        for column in spelt
        if not (column.is_counter or _OTHER_HEADINGS.fullmatch(_heading(column.heading)))
        and not mostly(column, lambda cell: (number(cell) or 0) % 1)
    ]
    found = [column for column in found if _heading(column.heading) != "id"] or found
    if len(found) != 1:
        raise InputError(
            f"{columns[0].where}: it is unclear which of {' and '.join(column.name for column in found or columns)} "
            "holds the words; name it 'word' in a header row, or give one word a line"
        )
    return found


def padded(words: Sequence[Sequence[int]], length: int | None = None) -> Ints:
    """Words as rows of `length` codes, by default the longest one's."""
    rows = np.zeros((len(words), length or max(map(len, words))), dtype=np.int64)
    for row, word in zip(rows, words, strict=True):
        row[: len(word)] = word
    return rows


def word_lengths(words: Ints) -> Ints:
    return np.asarray(np.count_nonzero(words, axis=1))


def random_words(lengths: Ints, width: int, classes: int, generator: np.random.Generator) -> Ints:
    """Words of these lengths, as rows of `width` codes."""
    return np.asarray(
        (generator.integers(classes, size=(len(lengths), width)) + 1) * (np.arange(width) < lengths[:, None])
    )


def altered(words: Ints, changes: int, classes: int, generator: np.random.Generator) -> Ints:
    """Each word with this many of its characters, at random positions, replaced by others."""
    rank = np.where(words > 0, generator.random(words.shape), 2).argsort(axis=1).argsort(axis=1)
    others = (words - 1 + generator.integers(1, classes, words.shape)) % classes + 1
    return np.where((rank < changes) & (words > 0), others, words)


def misspelt(words: Ints, edits: Ints, classes: int, generator: np.random.Generator) -> Ints:
    """Each word with its `Edit`, or none for 0, at a random place. The rows need room for an extra character.

    Only neighbours that differ are swapped, and a word's only character is never missing.
    """
    places, lengths, edits = np.arange(words.shape[1]), word_lengths(words)[:, None], edits[:, None]
    following = np.roll(words, -1, axis=1)
    allowed = np.select(
        [edits == Edit.MISSING, edits == Edit.EXTRA, edits == Edit.SWAPPED],
        [(places < lengths) & (lengths > 1), places <= lengths, (places < lengths - 1) & (words != following)],
        False,
    )
    at = np.where(allowed, generator.random(words.shape), -1).argmax(axis=1, keepdims=True)
    edits, preceding = edits * allowed.any(axis=1, keepdims=True), np.roll(words, 1, axis=1)
    changes = (
        ((edits == Edit.MISSING) & (places >= at), following * (places < lengths - 1)),
        ((edits == Edit.EXTRA) & (places == at), generator.integers(classes, size=(len(words), 1)) + 1),
        ((edits == Edit.EXTRA) & (places > at), preceding),
        ((edits == Edit.SWAPPED) & (places == at), following),
        ((edits == Edit.SWAPPED) & (places == at + 1), preceding),
    )
    return np.select([where for where, _ in changes], [codes for _, codes in changes], words)


def slots_of(lexicon: Ints, words: Ints) -> Ints:
    """The slot of each word, or −1."""
    slots = {tuple(entry): slot for slot, entry in enumerate(lexicon.tolist())}
    return np.array([slots.get(tuple(word), -1) for word in words.tolist()], dtype=np.int64)


def paired_lexicon(count: int, classes: int, generator: np.random.Generator) -> Ints:
    """`count` different random words of 4 to 10 characters, in shuffled pairs that differ in two characters."""
    if count % 2 or count > sum(classes**length for length in range(SHORTEST, LONGEST + 1)) // 2:
        raise InputError(f"{classes} classes cannot make {count:,} words in pairs")
    words: dict[tuple[int, ...], None] = {}
    while len(words) < count:
        word = random_words(generator.integers(SHORTEST, LONGEST + 1, size=1), LONGEST, classes, generator)
        pair = [tuple(each[0].tolist()) for each in (word, altered(word, 2, classes, generator))]
        if not any(each in words for each in pair):
            words |= dict.fromkeys(pair)
    return generator.permutation(np.array(list(words)))
