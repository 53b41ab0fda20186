"""The paper's words: ten digits side by side, some of them replaced by other digits."""

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.errors import InputError

WORD_LENGTH = 10
ALPHABET = 10
ERROR_COUNTS = range(6)


def spellings(classes: int) -> Ints:
    """Each class's word: 0123456789, and after it fixed shuffles of those digits, all different."""
    generator = np.random.default_rng(0)
    words = {tuple(range(WORD_LENGTH)): None}
    while len(words) < classes:
        words[tuple(generator.permutation(WORD_LENGTH).tolist())] = None
    return np.array(list(words))


def misspell(words: Ints, errors: Ints, generator: np.random.Generator) -> Ints:
    """Replace `errors[i]` characters of word i, at distinct random positions, each by a different digit."""
    replaced = generator.random(words.shape).argsort(axis=1) < errors[:, None]
    return np.where(replaced, (words + generator.integers(1, ALPHABET, words.shape)) % ALPHABET, words)


def pick_glyphs(words: Ints, labels: Ints, generator: np.random.Generator) -> Ints:
    """For each character of `words`, the index of a random glyph with that label."""
    picks = np.empty(words.shape, dtype=np.int32)
    for character in np.unique(words):
        candidates = np.flatnonzero(labels == character)
        if len(candidates) == 0:
            raise InputError(f"words are made of classes 0 to 9, but a split of the data has no class {character}")
        wanted = words == character
        picks[wanted] = generator.choice(candidates, np.count_nonzero(wanted))
    return picks
