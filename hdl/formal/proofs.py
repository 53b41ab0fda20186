"""The proofs, and the small designs on which each is made."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from htmtwin.design import BlockDesign, RecognizerDesign, parse_design, require_kind
from htmtwin.hdl.cores.block import memory
from htmtwin.hdl.formal.counters import BlockCounters, RecognizerStep
from htmtwin.hdl.formal.frames import FramesIn, FramesThrough, Progress
from htmtwin.hdl.formal.harness import Harness
from htmtwin.hdl.formal.inhibition import InhibitionRule
from htmtwin.hdl.formal.matching import Scores, Winner
from htmtwin.hdl.formal.ports import Handshake
from htmtwin.hdl.formal.scans import Scans, ScansScored, Sequencing
from htmtwin.hdl.top import build_interface


@dataclass(frozen=True)
class Proof:
    """A harness to prove: for ever, or for `depth` clocks from the start if it is `bounded`.

    Its covers must be reached within `depth` clocks. Before the search, ABC merges the signals that it can prove equal
    by induction over `induction` clocks.
    """

    name: str
    subject: str
    harness: Callable[[], Harness]
    bounded: bool = False
    depth: int = 120
    induction: int = 4


def _block(
    height: int, width: int, *, lanes: int, classes: int = 2, pixel_bits: int = 1, n: int = 1, m: int = 2, **keys: Any
) -> BlockDesign:
    """A design in which each column sees one pixel."""
    design = {
        "image": {"height": height, "width": width, "bits": pixel_bits},
        "classes": classes,
        "pooler": {
            "weights": [[int(x == y == 0) for x in range(n)] for y in range(n)],
            "m": m,
            "inhibition": keys.pop("inhibition", "max"),
        },
        "memory": {"bits": 2, **keys},
        "hardware": {"lanes": lanes},
    }
    return require_kind(parse_design(design), BlockDesign)


def _recognizer() -> RecognizerDesign:
    pooler = {
        "patch": 3,
        "branches": [2],
        "novelty": [1],
        "bits": 2,
        "freeze_after": 1,
        "window": 3,
        "stride": 3,
        "border": 0,
    }
    design = {
        "image": {"height": 3, "width": 3, "bits": 1},
        "classes": 2,
        "pooler": {"kind": "coincidence", **pooler},
        "memory": {"bits": 2, "margin": 1},
        "hardware": {"lanes": 3, "frames": 2},
    }
    return require_kind(parse_design(design), RecognizerDesign)


def _winner(*, signed_and_highest: bool) -> Harness:
    interface = replace(build_interface(_block(1, 2, lanes=2, classes=3)), score_signed=signed_and_highest)
    return Winner(interface, 2, highest_wins=signed_and_highest)


def _two_frames_deep() -> BlockDesign:
    """The shortest frames for which, as in a real design, the buffer and the result queue have two places each."""
    return _block(2, 6, lanes=1, n=3, m=1)


def _too_long_to_bypass() -> BlockDesign:
    return _block(1, 2 * (memory.WRITE - memory.READ + 1), lanes=2, bits=3, delta=3, sigma=1)


def _cut_blocks(inhibition: str) -> Harness:
    return InhibitionRule(_block(3, 5, lanes=1, pixel_bits=2, inhibition=inhibition))


_BLOCK, _RECOGNIZER = "block core: 2×6 pixels, 2 classes", "recognizer core: 3×3 pixels, 2 classes"

PROOFS = (
    Proof("handshake-block", _BLOCK, lambda: Handshake(_two_frames_deep())),
    Proof("handshake-recognizer", _RECOGNIZER, lambda: Handshake(_recognizer()), induction=1),
    Proof("frames-in", _BLOCK, lambda: FramesIn(_two_frames_deep())),
    Proof("frames-through", _BLOCK, lambda: FramesThrough(_two_frames_deep())),
    Proof("frames-progress", _BLOCK, lambda: Progress(_two_frames_deep())),
    Proof("frames-recognizer", _RECOGNIZER, lambda: Sequencing(_recognizer()), induction=1),
    Proof("frames-scanner", "the recognizer's scanner: 3×3 pixels", lambda: Scans(_recognizer()), induction=1),
    Proof("frames-scored", _RECOGNIZER, lambda: ScansScored(_recognizer(), latency=15), induction=1),
    Proof(
        "counters-block",
        "block core: 2 classes × 4 words, 3 bits, Δ 3, σ 1",
        lambda: BlockCounters(_too_long_to_bypass()),
        induction=10,
    ),
    Proof(
        "counters-bypass",
        "block core: 2 classes × 1 word, 3 bits, Δ 1",
        lambda: BlockCounters(_block(1, 2, lanes=2, bits=3)),
        induction=8,
    ),
    Proof("counters-recognizer", "the recognizer's counter step: 2 to 16 bits", RecognizerStep),
    Proof("inhibition-max", "3×5 columns in 2×2 blocks, 2-bit overlaps", lambda: _cut_blocks("max")),
    Proof("inhibition-mean", "3×5 columns in 2×2 blocks, 2-bit overlaps", lambda: _cut_blocks("mean")),
    Proof("matcher-scores", "2 classes × 2 words of 8 columns", lambda: Scores(_block(4, 4, lanes=4)), induction=8),
    Proof("matcher-lowest", "result sender: 3 classes, 2-bit scores", lambda: _winner(signed_and_highest=False)),
    Proof("matcher-highest", "result sender: 3 classes, signed scores", lambda: _winner(signed_and_highest=True)),
)
