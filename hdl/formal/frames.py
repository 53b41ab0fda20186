"""That no frame or command is lost, duplicated or reordered.

From port to port that is more than a solver can prove, so it is proved link by link. In the block core `FramesIn`
reaches the controller, `FramesThrough` goes from there to the result sender, and `Winner` beyond.
"""

from amaranth.hdl import Cat, Mux, Signal

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.formal.harness import Follower
from htmtwin.hdl.formal.ports import CoreHarness

# More than these small cores need; a proof fails if it is not.
MAX_STALL_CYCLES = 20

KINDS = {"matched": 0, "trained": 1, "short": 2, "long": 4, "unknown_label": 9}


class FrameHarness(CoreHarness):
    def follow_frames(self, leaves: Bits, flags: Bits, capacity: int) -> Follower:
        """Each frame that goes in reaches this point once, in order, with the flags that its beats call for."""
        taken = self.moves("beats")
        self.ended = named(self.m, "ended", taken & self.core.beats.payload.last)
        frames = Follower(self, "frames_inside", capacity, self.ended, leaves, self._flags_due(taken))
        self.require("no_frame_appears", frames.inside != 0, when=leaves)
        self.require("frames_keep_their_order_and_flags", flags.as_value() == frames.tag, when=leaves & frames.at_head)
        for kind, value in KINDS.items():
            self.cover(f"{kind}_frame_arrives", leaves & frames.at_head & (frames.tag == value))
        self.cover("input_waits_for_room", self.core.beats.valid & ~self.core.beats.ready & (frames.inside > 1))
        return frames

    def under_way(self, event: Bits, clocks: int) -> Bits:
        """How often this has happened in the last few clocks."""
        return sum(self.past(event, clock + 1) for clock in range(clocks))

    def _flags_due(self, taken: Bits) -> Bits:
        """The flags of the frame that ends with this beat, worked out from the port's definition."""
        m, beat, whole = self.m, self.core.beats.payload, self.design.frame_beats
        earlier = Signal(range(whole + 1))
        now = Cat(beat.train, beat.train & (beat.label >= self.design.classes))
        stored = Signal(2)
        kind = named(m, "kind", Mux(earlier == 0, now, stored))
        with m.If(taken):
            m.d.sync += [earlier.eq(Mux(beat.last, 0, earlier + (earlier < whole))), stored.eq(kind)]
        return Cat(kind[0], earlier < whole - 1, earlier >= whole, kind[1])


class FramesIn(FrameHarness):
    """Each frame is offered to the controller a fixed time after its end, and the code buffer never overflows."""

    def specify(self) -> None:
        self.connect_core()
        core, learner = self.core, self.core.learner
        waiting, working = learner.buffer.waiting, learner.controller.actions.frame
        started = named(self.m, "started", waiting.valid & waiting.ready)
        frames = self.follow_frames(started, waiting.payload.flags, learner.frames)
        pooling = Framer.LATENCY + core.overlap.latency + core.inhibition.latency
        arriving = self.between("frames_arriving", learner.opened, self.ended, 1)
        coded = self.between("frames_coded", learner.code.done, started, learner.frames)
        held = self.between("frames_held", learner.opened, learner.buffer.release, learner.frames)
        self.require("each_frame_is_pooled", learner.code.done == self.past(self.ended, pooling))
        self.require("pooled_frames_are_offered", waiting.valid == (coded != 0))
        self.require("frames_add_up", frames.inside == self.under_way(self.ended, pooling) + coded)
        self.require("places_add_up", held == arriving + frames.inside + working)
        has_room = (arriving != 0) | (held < learner.frames)
        self.require("beats_are_taken_given_room", core.beats.ready, when=has_room & ~learner.controller.clearing)


class FramesThrough(FrameHarness):
    """Each frame that the controller takes gives one summary, with its flags, and the sender has a place for it."""

    def specify(self) -> None:
        self.connect_core()
        m, learner = self.m, self.core.learner
        waiting, summaries, released = learner.buffer.waiting, learner.sender.summaries, learner.buffer.release
        started = named(m, "started", waiting.valid & waiting.ready)
        working = self.between("frames_at_work", started, released, 1)
        flags = Signal(len(waiting.payload.flags.as_value()))
        m.d.sync += flags.eq(Mux(started, waiting.payload.flags, flags))
        latency = learner.memory.LATENCY + learner.matcher.latency
        self.require("each_frame_is_summed_up", summaries.valid == self.past(released, latency))
        carried = summaries.payload.flags.as_value() == self.past(flags, latency)
        self.require("summary_has_its_frames_flags", carried, when=summaries.valid)
        queued = self.between("summaries_queued", summaries.valid, learner.sender.released, learner.result_places)
        held = self.between("results_held", started, learner.sender.released, learner.result_places)
        self.require("a_summary_has_a_place", queued < learner.result_places, when=summaries.valid)
        self.require("places_add_up", held == working + self.under_way(released, latency) + queued)
        self.require("places_are_given_back", learner.controller.result_room == (held < learner.result_places))
        self.cover("every_place_is_filled", queued == learner.result_places)
        self.cover("frames_back_to_back", started & released)


class Progress(CoreHarness):
    """Each command gets one reply, and the controller keeps nothing waiting for long. Commands go before frames."""

    def specify(self) -> None:
        self.connect_core()
        core, controller = self.core, self.core.learner.controller
        asked, answered = self.moves("commands"), self.moves("replies")
        unanswered = self.between("commands_unanswered", asked, answered, 1) != 0
        self.require("no_reply_without_a_command", unanswered, when=core.replies.valid)
        no_command = ~core.commands.valid & ~unanswered
        frames = controller.frames
        for name, waiting in {
            "commands_are_taken": core.commands.valid & ~asked & ~unanswered,
            "commands_are_answered": unanswered & ~core.replies.valid,
            "frames_are_taken": frames.valid & ~frames.ready & controller.result_room & no_command,
            "frames_are_finished": controller.actions.frame & ~core.learner.buffer.release,
            "clearing_ends": controller.clearing & no_command,
        }.items():
            self.require_brief(name, waiting, MAX_STALL_CYCLES)
        self.cover("command_answered_before_a_frame", answered & frames.valid)
        self.cover("clear_answered", answered & self.ever(self.past(unanswered, 2) & controller.actions.clear))
