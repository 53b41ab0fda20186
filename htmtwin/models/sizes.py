"""A glyph's size, which the hierarchy uses: the Farsi zero differs from the five mainly in being a dot.

Pixels measure it only within one data set. A scan can have any resolution, so its size is told from its strokes: the
smaller a glyph, the thicker its strokes are once it is scaled to the frame.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.data.formats.images import ImageFiles
from htmtwin.data.paper import Floats
from htmtwin.data.strokes import stroke_width
from htmtwin.model_file import GlyphSizes

NOMINAL_TIMES_STROKE = 100.0  # makes scanned glyphs about as large as HODA's
SAMPLE = 2000


def learn_sizes(split: Split, windows: Ints, sizes: Floats) -> GlyphSizes:
    """What a model must remember of its training glyphs' sizes."""
    some = slice(None, None, max(1, len(windows) // SAMPLE))
    strokes, measured = _strokes(windows[some]), not isinstance(split.images, ImageFiles)
    longer = sizes[some].max(axis=1) if measured else NOMINAL_TIMES_STROKE / strokes
    least, most = np.quantile(longer, [0.02, 0.98])
    return GlyphSizes(least=least, most=most, times_stroke=float(np.median(longer * strokes)), measured=measured)


def comparable_sizes(learned: GlyphSizes | None, split: Split, windows: Ints, sizes: Floats) -> NDArray[Any]:
    """Heights and widths on the scale of the training glyphs."""
    longer = sizes.max(axis=1, keepdims=True)
    if learned is None:
        return sizes
    in_pixels = learned.measured and not isinstance(split.images, ImageFiles)
    if in_pixels and learned.least / 1.2 <= np.median(longer) <= learned.most * 1.2:
        return sizes
    estimate = np.clip(learned.times_stroke / _strokes(windows), learned.least, learned.most)
    return np.asarray(sizes / longer * estimate[:, None])


def _strokes(windows: Ints) -> NDArray[Any]:
    batches = np.array_split(windows, -(-len(windows) // 256))
    return np.asarray(np.maximum(np.concatenate([stroke_width(batch) for batch in batches]), 0.5))
