"""That the recognizer loses, duplicates and reorders no frame, link by link.

`Sequencing` follows frames from the input to the result sender, given that each scan is fetched and then scored once.
`Scans` proves that much of the scanner, and `ScansScored` of the pipeline behind it. `Winner` covers the sender.
"""

from amaranth.hdl import Fragment, Module, Mux
from amaranth.lib import wiring

from htmtwin.design import RecognizerDesign, require_kind
from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.cores.recognizer import scanner
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.formal.frames import MAX_STALL_CYCLES, FrameHarness
from htmtwin.hdl.formal.harness import Harness
from htmtwin.hdl.formal.ports import CoreHarness


class _Unspecified(wiring.Component):
    """A block's ports with nothing behind them, for the solver to drive."""

    def __init__(self, block: wiring.Component) -> None:
        Fragment.get(block, None)  # or Amaranth would warn that it was never used
        super().__init__(block.signature)

    def elaborate(self, platform: object) -> Module:
        return Module()


class Sequencing(FrameHarness):
    """Each frame leaves the buffer in order, and the sender gets its summary and has a place for it.

    Only frames to match are ever between the two. The solver stands in for the scanner and the matcher.
    """

    def specify(self) -> None:
        m, core, places = self.m, self.core, require_kind(self.design, RecognizerDesign).waiting_frames
        core.pooler.scanner = scans = _Unspecified(core.pooler.scanner)
        core.matcher = matcher = _Unspecified(core.matcher)
        self.connect_core()
        self.free(scans.fetched, scans.scanned, matcher.scores.valid, matcher.scores.payload)
        scan_ends = named(m, "scan_ends", Mux(scans.paced, scans.scanned, matcher.scores.valid))
        fetching = self.between("scans_being_fetched", scans.start, scans.fetched, 1)
        fetched = self.between("scans_fetched", scans.fetched, scan_ends, places)
        self.assume("a_scan_is_fetched_once", fetching != 0, when=scans.fetched)
        self.assume("a_scan_ends_once", fetched != 0, when=scan_ends)
        self.assume("a_paced_scan_is_not_scored", ~matcher.scores.valid, when=scans.paced)
        self.require("scans_start_one_at_a_time", fetching == 0, when=scans.start)
        changed = scans.paced != self.past(scans.paced)
        self.require("pacing_changes_between_scans", (fetched == 0) & (self.past(fetching) == 0), when=changed)

        frames, summaries = core.pooler.frames, core.sender.summaries
        taken = named(m, "frame_taken", frames.valid & frames.ready)
        self.follow_frames(taken, frames.payload.flags, places)
        alone = named(m, "not_matched", taken & (frames.payload.flags.as_value() != 0))
        scoring = self.between("frames_being_scored", taken, summaries.valid, places)
        self.require("other_frames_are_summed_up_at_once", summaries.valid & (scoring == 0), when=alone)
        flags = Mux(alone, frames.payload.flags, 0)
        self.require("summary_has_its_frames_flags", summaries.payload.flags.as_value() == flags, when=summaries.valid)
        self.require("no_frame_is_left_behind", scoring == 0, when=core.sequencer.idle)
        queued = self.between("summaries_queued", summaries.valid, core.sender.released, places)
        self.require("a_summary_has_a_place", queued < places, when=summaries.valid)
        self.cover("two_frames_are_scored_at_once", scoring == 2)
        self.cover("every_place_is_filled", queued == places)


class Scans(Harness):
    """For any ink, each scan is fetched once and then ends once, and soon unless it is paced."""

    def __init__(self, design: RecognizerDesign) -> None:
        super().__init__()
        self.block = scanner.Scanner(Geometry(design))

    def specify(self) -> None:
        self.m.submodules.scanner = block = self.block
        self.free(block.start, block.extent, block.paced, block.resume, block.ink)
        fetching = self.between("scans_being_fetched", block.start, block.fetched, 1)
        fetched = self.between("scans_fetched", block.fetched, block.scanned, 3)
        self.assume("scans_start_one_at_a_time", fetching == 0, when=block.start)
        changed = block.paced != self.past(block.paced)
        self.assume("pacing_changes_between_scans", (fetched == 0) & (self.past(fetching) == 0), when=changed)

        self.require("a_scan_is_fetched_after_its_start", fetching != 0, when=block.fetched)
        self.require("a_scan_ends_after_it_is_fetched", fetched != 0, when=block.scanned)
        ended = self.past(block.scanned & ~block.paced, scanner.STAGES.clocks("choose", "out"))
        self.require("each_scan_gives_done_unless_paced", block.sites.done == ended)
        self.require("done_comes_alone", ~block.sites.valid, when=block.sites.done)
        self.require_brief("scans_end", (fetched != 0) & ~block.scanned & ~block.paced, MAX_STALL_CYCLES)
        self.cover("scans_overlap", fetched == 2)
        self.cover("paced_scan_ends", block.scanned & block.paced & self.ever(block.sites.valid & block.paced))


class ScansScored(CoreHarness):
    """The scanner's `done` brings the scores `latency` clocks later, and nothing else does."""

    def __init__(self, design: RecognizerDesign, latency: int) -> None:
        super().__init__(design)
        self._latency = latency

    def specify(self) -> None:
        self.connect_core()
        scored = self.core.matcher.scores.valid
        self.require("each_scan_is_scored", scored == self.past(self.core.pooler.scanner.sites.done, self._latency))
        self.cover("a_scan_is_scored", scored)
