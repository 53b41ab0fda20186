"""Grouping a page's marks into characters, and those into lines."""

import itertools
import math
import unicodedata
from collections.abc import Sequence

import numpy as np

from htmtwin.pages.ink import weighted_median
from htmtwin.pages.marks import Mark

Line = list[Mark]

STEEPEST = 35  # degrees that a line may slant
MINOR = 0.35  # of the usual size; a lower mark cannot begin a line of its own
RECENT = 3  # a line's height is followed over this many characters


def find_lines(marks: Sequence[Mark], *, dotted: bool) -> list[Line]:
    """Lines from the top, each with its characters from the left. `dotted` characters have separate parts.

    A dot or a dash in a line is a character of its own. Dust is left out.
    """
    if not marks:
        return []
    marks = _joined(marks, usual_size(marks), dotted)
    size = usual_size(marks)
    bodies = [mark for mark in marks if not mark.is_dot and (mark.size if dotted else mark.height) >= MINOR * size]
    slope = math.tan(math.radians(slant(bodies)))
    lines = _chained(bodies, slope, size)
    strays = _add_minor_marks(lines, [mark for mark in marks if mark not in bodies], slope, size)
    # Smaller writing elsewhere on the page is no dust.
    for line in _chained([mark for mark in strays if not (mark.is_dot and bodies)], slope, size):
        if len(line) >= 3 or max(mark.size for mark in line) >= 0.5 * size:
            lines.append(line)
    lines.sort(key=lambda line: float(np.median([mark.y - slope * mark.x for mark in line])))
    return [sorted(line, key=lambda mark: mark.x) for line in lines]


def usual_size(marks: Sequence[Mark]) -> float:
    """The size of a character, which specks, dots and a few huge marks do not sway."""
    sizes = np.array([mark.size for mark in marks])
    weights = np.array([(0.05 if mark.is_dot else 1) * (0.1 if mark.doubtful else 1) for mark in marks])
    return weighted_median(sizes, weights * sizes)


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
            near = index + 1 + np.flatnonzero(apart[index + 1 :] < size)
            near = near[np.argsort(apart[near])[:8]]
            cost = _cost_of_dot if dotted else _cost_of_fragment
            least, host = min(((cost(piece, marks[other], size), other) for other in near), default=(math.inf, 0))
            if least < math.inf:
                marks[host] |= piece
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


def _add_minor_marks(lines: list[Line], minor: list[Mark], slope: float, size: float) -> list[Mark]:
    """Put dots and dashes into the lines that they lie in, and give those that lie in none."""
    members = [(mark, line) for line in lines for mark in line]
    if not members:
        return minor
    centres = np.array([(mark.y, mark.x) for mark, _ in members])
    pen = float(np.median([mark.pen for mark, _ in members]))
    nearest = {mark: np.hypot(*((centres - (mark.y, mark.x)) * (2, 1)).T) for mark in minor}
    # On a speckled or dotted page, a dot must be heavier than the specks that lie far from any writing.
    specks = [mark.tones.sum() for mark in minor if mark.is_dot and nearest[mark].min() > 3 * size]
    least = 1.5 * float(np.quantile(specks, 0.8)) if len(specks) >= 5 else 0
    strays = []
    for mark in sorted(minor, key=lambda mark: nearest[mark].min()):
        neighbour, line = members[nearest[mark].argmin()]
        level = abs(mark.y - neighbour.y - slope * (mark.x - neighbour.x)) <= 0.5 * neighbour.height + 0.25 * size
        # Marks that were added count too, because several Farsi zeros may follow each other.
        near = min(abs(mark.x - other.x) - (mark.width + other.width) / 2 for other in line) <= 1.2 * size
        # A point stands low in the line, and a dot anywhere else must be the bolder for it.
        heavy = mark.tones.sum() >= max(least, (0.5 if mark.y > neighbour.y + 0.15 * size else 1.2) * pen**2)
        if level and near and heavy and not (mark.doubtful and mark.is_dot):
            line.append(mark)
        else:
            strays.append(mark)
    return strays
