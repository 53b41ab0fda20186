"""The recognizer's pooler, which cannot stall, behind one clock enable."""

from amaranth.hdl import EnableInserter, Instance, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, connect, flipped

from htmtwin.arrays import Ints
from htmtwin.hdl.aliases import Internal
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.pooler import Pooler
from htmtwin.hdl.interface import Interface

PASSED = ("beats", "closed", "frames", "start", "adapt", "fetched", "scanned", "bits", "busy")


class ClockEnable(EnableInserter):
    """In an export each RAM is an instance, which Amaranth's own inserter would leave running."""

    def on_fragment(self, fragment: Internal) -> Internal:
        gated = super().on_fragment(fragment)
        if isinstance(gated, Instance):
            for name in gated.ports.keys() & {"read_en", "write_en"}:
                gated.ports[name] = gated.ports[name][0] & self.controls["sync"], "i"
        return gated


class PausingPooler(wiring.Component):
    """A `Pooler` that stands still while `run` is low, with the next frames in its pipeline and its clock gated.

    A `start` or `rescan` is kept until it runs again. A frame may be dropped, and `controls` used, only while it runs.
    """

    def __init__(self, geometry: Geometry, interface: Interface, codebook: Ints | None = None) -> None:
        self._inner = inner = Pooler(geometry, interface, codebook)
        self.controls = inner.controls
        super().__init__({**{name: inner.signature.members[name] for name in PASSED}, "run": In(1), "rescan": In(1)})

    def elaborate(self, platform: object) -> Module:
        m, inner, run = Module(), self._inner, self.run
        m.submodules.gated = ClockEnable(run)(inner)
        connect(m, inner.frames, flipped(self.frames))
        start_kept = Signal(name="start_kept")
        m.d.sync += start_kept.eq(inner.start & ~run)
        m.d.comb += [
            inner.beats.valid.eq(self.beats.valid),
            inner.beats.payload.eq(self.beats.payload),
            self.beats.ready.eq(inner.beats.ready & run),
            inner.closed.eq(self.closed),
            inner.adapt.eq(self.adapt),
            inner.start.eq(self.start | self.rescan | start_kept),
            self.fetched.eq(inner.fetched & run),
            self.scanned.eq(inner.scanned & run),
            self.busy.eq(inner.busy),
        ]
        for outer, bits in zip(self.bits, inner.bits, strict=True):
            m.d.comb += [outer.valid.eq(bits.valid & run), outer.done.eq(bits.done & run)]
            m.d.comb += outer.payload.eq(bits.payload)
        return m
