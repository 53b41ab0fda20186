"""Grouping a page's marks into characters, and those into lines."""

import itertools
import math
import unicodedata
from collections.abc import Sequence

import numpy as np

from htmtwin.pages.ink import weighted_median
from htmtwin.pages.marks import Mark, merged

Line = list[Mark]

STEEPEST = 35  # degrees that a line may slant
MINOR = 0.35  # of the usual size; a lower mark cannot begin a line of its own
RECENT = 3  # a line's height is followed over this many characters


def find_lines(marks: Sequence[Mark], *, dotted: bool) -> list[Line]:
    """Lines from the top, each with its characters from the left. `dotted` characters have separate parts.

    A dot or a dash in a line is a character of its own. What fits no line is left out.
    """
    if not marks:
        return []
    marks = _joined(marks, usual_size(marks), dotted)
    size = usual_size(marks)
    bodies = [mark for mark in marks if not mark.is_dot and (mark.size if dotted else mark.height) >= MINOR * size]
    bodies = bodies or [mark for mark in marks if mark.size >= MINOR * size]
    slope = math.tan(math.radians(slant(bodies)))
    lines = _chained(bodies, slope, size)
    lines, strays = add_to_lines(lines, [mark for mark in marks if mark not in bodies and not mark.doubtful])
    # Smaller writing elsewhere on the page has lines of its own.
    lines += [line for line in _chained([mark for mark in strays if not mark.is_dot], slope, size) if len(line) >= 3]
    # Any straight edge makes a good 1, so those count only in better company.
    lines = [line for line in lines if not all(mark.doubtful and mark.is_straight for mark in line)] or lines
    return sorted(lines, key=lambda line: float(np.median([mark.y - slope * mark.x for mark in line])))


def usual_size(marks: Sequence[Mark]) -> float:
    """The size of a character, which specks, dots and a few huge marks do not sway."""
    sizes = np.array([mark.size for mark in marks])
    weights = np.array([(0.05 if mark.is_dot else 1) * (0.1 if mark.doubtful else 1) for mark in marks])
    return weighted_median(sizes, weights * sizes)


def usual_pen(marks: Sequence[Mark]) -> float:
    return weighted_median(np.array([mark.pen for mark in marks]), np.array([mark.size for mark in marks]))


def slant(marks: Sequence[Mark]) -> float:
    """The degrees by which lines fall towards the right: the direction in which most neighbours lie in a row."""
    if len(marks) < 3:
        return 0
    size, angles = usual_size(marks), np.arange(-STEEPEST, STEEPEST + 1)
    centres = np.array([(mark.y, mark.x) for mark in marks[:500]]) / size
    down, across = (centres[:, None] - centres).reshape(-1, 2).T
    near = (across > 0.3) & (across < 12) & (np.abs(down) < across)
    down, across = down[near], across[near]
    misses = down - np.tan(np.radians(angles))[:, None] * across
    votes = np.exp(-((misses / 0.3) ** 2)) @ (1 / np.hypot(down, across)) * np.cos(np.radians(angles)) ** 2
    # One or two neighbours are in a row in any direction.
    return float(angles[votes.argmax()]) if votes.max(initial=0) > 0.15 * len(centres) else 0


def tangled(lines: Sequence[Line]) -> set[Mark]:
    """The marks that are partly level with the line above their own, so that their place in the text is in doubt."""
    lines = [[mark for mark in line if not mark.is_dot] or line for line in lines]
    slope = math.tan(math.radians(slant([mark for line in lines for mark in line])))
    found = set()
    for upper, lower in itertools.pairwise(lines):
        for mark in lower:
            above = min(upper, key=lambda other: abs(other.x - mark.x))
            if mark.y - above.y - slope * (mark.x - above.x) < 0.45 * (mark.height + above.height):
                found.add(mark)
    return found


def run_from_the_right(characters: Sequence[str]) -> bool:
    """Whether most are Arabic or Hebrew letters. Those scripts' digits, like all others, run from the left."""
    return 2 * sum(unicodedata.bidirectional(name[:1] or " ") in ("R", "AL") for name in characters) > len(characters)


def _joined(marks: Sequence[Mark], size: float, dotted: bool) -> list[Mark]:
    """Each piece, from the lightest, goes to the heavier mark that it most clearly belongs to."""
    marks = sorted(marks, key=lambda mark: len(mark.tones))
    for _ in range(2):  # a piece may be in reach only once its neighbour has grown
        boxes, whole = np.array([mark.box for mark in marks]), []
        for index, piece in enumerate(marks):
            apart = np.maximum(boxes[:, :2] - piece.box[2:], piece.box[:2] - boxes[:, 2:]).max(axis=1)
            close = index + 1 + np.flatnonzero(apart[index + 1 :] < size)
            # Ink of another strength is another stroke, or the remains of a rule.
            near = [at for at in close[np.argsort(apart[close])[:8]] if 1 / 3 < marks[at].strength / piece.strength < 3]
            cost = _cost_of_dot if dotted else _cost_of_fragment
            least, host = min(((cost(piece, marks[other], size), other) for other in near), default=(math.inf, 0))
            if least < math.inf:
                marks[host] = merged([marks[host], piece])
                boxes[host] = marks[host].box
            else:
                whole.append(piece)
        marks = sorted(whole, key=lambda mark: len(mark.tones))
    return marks


def _together(piece: Mark, host: Mark) -> tuple[float, float, float]:
    """The height and width of both, and the share of the narrower one's columns that they have in common."""
    height, width = np.maximum(piece.box[2:], host.box[2:]) - np.minimum(piece.box[:2], host.box[:2])
    return height, width, (piece.width + host.width - width) / min(piece.width, host.width)


def _cost_of_fragment(piece: Mark, host: Mark, usual: float) -> float:
    """How far a piece of a broken stroke is from the character, or infinity if it is no part of it."""
    size = max(usual, host.height)
    height, width, shared = _together(piece, host)
    if (
        height > 1.45 * size
        or width > max(1.4 * size, 1.1 * host.width)
        or min(piece.height, host.height) > 0.65 * size
    ):
        return math.inf
    gap, depth = piece.gap(host), (piece.y - host.box[0]) / host.height
    if piece.is_dot and piece.size < 0.3 * size:
        # A decimal point may lie under the top of a 7.
        reach = (1.2 * host.pen if depth > 0.7 else 0.25 * size) if shared > 0.5 else 0.5 * host.pen
    elif piece.width > 1.2 * piece.height and depth < 0.3 and piece.x > host.x:
        # The bar of a 5 is drawn last, and is often nearer to the next character.
        return gap / 4 if gap <= 0.4 * size else math.inf
    elif shared > 0.5:
        reach = 0.3 * size
    elif host.height < 0.85 * usual and height > 1.15 * host.height and shared > 0:
        reach = 0.15 * size  # neither is tall enough alone
    else:
        reach = 0.1 * size if (piece.size < 0.3 * size or shared > 0.25) and not piece.is_ring else 0
    return gap if gap <= reach else math.inf


def _cost_of_dot(piece: Mark, host: Mark, usual: float) -> float:
    """The same for the dots and accents of a letter."""
    size = max(usual, host.size)
    height, width, shared = _together(piece, host)
    if piece.size > 0.7 * size or height > 2 * size or width > 1.5 * size or (shared < -1 and not piece.is_dot):
        return _cost_of_fragment(piece, host, usual)
    aside = max(width - piece.width - host.width, 0)
    above = height > host.height + 0.5 * piece.height or piece.y < host.y
    if shared > 0.3 or (aside < 0.25 * size and above):
        cost = piece.gap(host) + 2 * (width - host.width)
        if cost <= 1.1 * size:
            return cost
    return _cost_of_fragment(piece, host, usual)


def _chained(marks: Sequence[Mark], slope: float, size: float) -> list[Line]:
    """From the left, each mark joins the line whose last characters are most nearly level with it."""
    lines: list[Line] = []
    bands = np.empty((len(marks), 2))
    for mark in sorted(marks, key=lambda mark: mark.x):
        middles, heights = bands[: len(lines)].T
        # At 1, the two only just overlap.
        misses = np.abs(mark.y - slope * mark.x - middles) / ((heights + max(mark.height, 0.5 * size)) / 2)
        if not lines or misses.min() > 0.75:
            lines.append([])
        number = len(lines) - 1 if not lines[-1] else int(misses.argmin())
        lines[number].append(mark)
        bands[number] = _band(lines[number][-RECENT:], slope)
    return lines


def _band(marks: Sequence[Mark], slope: float) -> tuple[float, float]:
    """The middle and height of these marks, with the slope taken out. A blot among them does not count."""
    marks = [mark for mark in marks if not mark.doubtful] or marks
    middles, heights = np.array([(mark.y - slope * mark.x, mark.height) for mark in marks]).T
    return float(np.average(middles, weights=heights)), float(np.average(heights, weights=heights))


def add_to_lines(lines: list[Line], marks: Sequence[Mark]) -> tuple[list[Line], list[Mark]]:
    """The lines with the marks that lie in or near them, and the marks that lie near none."""
    lines = [list(line) for line in lines]
    members = [(mark, line) for line in lines for mark in line]
    bodies = [mark for mark, _ in members]
    size, slope = usual_size(bodies), math.tan(math.radians(slant(bodies)))
    centres = np.array([(mark.y, mark.x) for mark in bodies])
    distances = {mark: np.hypot(*((centres - (mark.y, mark.x)) * (2, 1)).T) for mark in marks}
    strays: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: distances[mark].min()):
        neighbour, line = members[distances[mark].argmin()]
        drop = mark.y - neighbour.y - slope * (mark.x - neighbour.x)
        level = -0.1 * size <= drop + neighbour.height / 2 <= neighbour.height + 0.35 * size
        # Marks that were added count too, because several Farsi zeros may follow each other.
        gaps = [abs(mark.x - other.x) - (mark.width + other.width) / 2 for other in line]
        between = min(other.x for other in line) < mark.x < max(other.x for other in line)
        near = between or min(gaps) <= 1.2 * size + mark.size
        # A dot as small as dust is a point if it stands low, or is dark and between two characters.
        dust = mark.size < 0.12 * size and drop < 0.15 * size and (mark.doubtful or not between)
        (line if level and near and not dust else strays).append(mark)
    return [sorted(line, key=lambda mark: mark.x) for line in lines], strays
