"""The last check of a reading: no ink is dropped in silence.

Earlier steps guess which marks are characters and which lines are printed. This one looks at the ink that they left
unread, so it holds whichever of them guessed wrong.
"""

from dataclasses import replace

import scipy

from htmtwin.pages.layout import Line, add_to_lines, usual_pen, usual_size
from htmtwin.pages.marks import Mark, Page, covered
from htmtwin.pages.ruling import LONG, TALL_BOX

TALL = 0.45  # character sizes; a mark of this height could be a digit
BOX_SIDES = 4


def account_for_ink(page: Page, lines: list[Line]) -> tuple[list[Line], list[Mark]]:
    """The lines with the unread marks that lie in or near them, and whatever else is unread and could be writing."""
    characters = [mark for line in lines for mark in line]
    size, pen = usual_size(characters), usual_pen(characters)
    read = scipy.ndimage.maximum_filter(covered(characters, page.shape), 2 * round(pen / 2) + 1)  # with their fringes
    unread = [mark for mark in page.marks + page.edges if not read[tuple(mark.pixels.T)].all()]
    unread = [turned for mark in unread if not _is_ruling(turned := replace(mark, angle=characters[0].angle), size)]
    # A bar may be a 1 or a minus sign, but also the side of a box or the remains of a rule, so it gets no `?`.
    faint = [mark for mark in unread if page.ruling and mark.is_pale and not mark.is_dot]
    bars = [mark for mark in unread if (mark.is_straight if mark.height > TALL * size else mark in faint)]
    lines, strays = add_to_lines(lines, [mark for mark in unread if mark not in bars])
    lost = [mark for mark in strays if (mark.height > TALL * size if mark.doubtful else mark.size > 0.25 * size)]
    lost += [mark for mark in bars if _is_like_a_stroke(mark, size) and mark.pen > pen / 2]
    grain = [replace(mark, angle=characters[0].angle) for mark in page.grain if mark.size > TALL * size]
    for mark in bars + grain:
        if any(abs(mark.y - other.y) < 0.3 * size and abs(mark.x - other.x) < 3 * size for other in characters):
            lost.append(mark)
    # A form has a side for each character. Fewer lines than that may be strokes that reach from rule to rule.
    if len(page.ruling) < max(BOX_SIDES, 1 + max(map(len, lines))):
        lost += [mark for mark in page.ruling if _is_like_a_stroke(mark, size)]
    return lines, lost


def _is_ruling(mark: Mark, size: float) -> bool:
    """Whether it is too long for a stroke or a dash, with nothing written on it."""
    too_long = mark.height > LONG * size or mark.width > (1 if mark.doubtful else LONG) * size
    return too_long and mark.breadth < 0.4 * size


def _is_like_a_stroke(mark: Mark, size: float) -> bool:
    return mark.size < TALL_BOX * size and not mark.is_pale
