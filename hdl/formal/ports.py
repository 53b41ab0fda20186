"""A whole core under proof, and its handshakes."""

from collections.abc import Iterator

from amaranth.hdl import Fragment, ResetSignal, Signal, Value
from amaranth.lib import stream, wiring

from htmtwin.design import PipelineDesign
from htmtwin.hdl.aliases import Bits, Channel
from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.formal.harness import Harness
from htmtwin.hdl.top import build_core


class CoreHarness(Harness):
    """A core whose inputs are free but for the handshake, which its neighbours are assumed to obey."""

    def __init__(self, design: PipelineDesign) -> None:
        super().__init__()
        self.design, self.core = design, build_core(design)

    def connect_core(self) -> Fragment:
        core = self.core
        self.m.submodules.core = fragment = Fragment.get(core, None)
        self.free(core.results.ready, core.replies.ready)
        for name in ("beats", "commands"):
            source = getattr(core, name)
            self.free(source.valid, source.payload)
            self.assume(f"{name}_hold", self.holds(source))
        return fragment

    def holds(self, port: Channel) -> Bits:
        """The handshake: a beat that was offered and not taken is offered again, unchanged."""
        unchanged = Value.cast(port.payload) == self.past(port.payload)
        return ~self.past(port.valid & ~port.ready) | (port.valid & unchanged)

    def moves(self, name: str) -> Bits:
        port = getattr(self.core, name)
        return named(self.m, f"{name}_move", port.valid & port.ready)


class Handshake(CoreHarness):
    """Every ready/valid stream that the core or a block in it drives obeys the handshake."""

    def specify(self) -> None:
        just_reset = Signal(reset_less=True)
        self.m.d.sync += just_reset.eq(ResetSignal())
        for name, port in _streams_driven(self.connect_core(), "core"):
            self.require(f"{name}_holds", self.holds(port))
            self.require(f"{name}_is_idle_after_reset", ~port.valid, when=just_reset)
            # A stream whose valid waits for its ready can never get here.
            self.cover(f"{name}_stalls_then_moves", self.past(port.valid & ~port.ready) & port.ready)


def _streams_driven(fragment: Fragment, path: str) -> Iterator[tuple[str, Bits]]:
    for origin in fragment.origins or ():
        if isinstance(origin, wiring.Component):
            for name, member in origin.signature.members.items():
                if member.is_signature and member.flow == wiring.Out and isinstance(member.signature, stream.Signature):
                    yield f"{path}_{name}", getattr(origin, name)
    for inner, name, _ in fragment.subfragments:
        yield from _streams_driven(inner, f"{path}_{name}")
