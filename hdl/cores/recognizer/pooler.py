"""The `coincidence` pooler: frames in, the active bits of their sparse codes out."""

from amaranth.hdl import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from htmtwin.arrays import Ints
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.pipeline import has_room, register
from htmtwin.hdl.blocks.streams import beat_layout, flow, frame_info_layout
from htmtwin.hdl.cores.recognizer.codebook import CodebookLevel
from htmtwin.hdl.cores.recognizer.frames import FrameBuffer
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.layouts import bit_layout, site_layout
from htmtwin.hdl.cores.recognizer.pooling import Pooling
from htmtwin.hdl.cores.recognizer.scanner import Scanner
from htmtwin.hdl.interface import Interface


class Pooler(wiring.Component):
    """framer → frame buffer → scanner → codebook levels → pooling, one for each bank.

    `frames` offers the info of the oldest whole frame. A pulse on `start` scans that frame, which must be well
    formed: each bank's `bits` gives its active bits once each, and all give `done` together. After `fetched` the frame
    may be dropped, by taking its info, or scanned again.

    If `adapt` is high from the clock after `start` until `scanned`, the scan moves the codebook instead and gives no
    bits. No frame comes in while `closed` is high. `controls` reach the levels' counters; without a `codebook` to start
    from, they must first be cleared. `matched` is for traces.
    """

    def __init__(self, geometry: Geometry, interface: Interface, codebook: Ints | None = None) -> None:
        self._geometry, self._interface, self._codebook = geometry, interface, codebook
        self.scanner = Scanner(geometry)
        super().__init__(
            {
                "beats": In(stream.Signature(beat_layout(interface))),
                "closed": In(1),
                "frames": Out(stream.Signature(frame_info_layout(interface))),
                "start": In(1),
                "adapt": In(1),
                "fetched": Out(1),
                "scanned": Out(1),
                "matched": Out(flow(site_layout(geometry, geometry.design.pooler.coincidences))),
                "bits": Out(flow(bit_layout(geometry))).array(len(geometry.banks)),
                "busy": Out(1),
                **{f"{level.name}_control": geometry.addresses.port(level.name) for level in geometry.levels},
            }
        )
        self.controls = [getattr(self, f"{level.name}_control") for level in geometry.levels]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry = self._geometry
        m.submodules.framer = framer = Framer(self._interface)
        m.submodules.buffer = buffer = FrameBuffer(geometry, self._interface)
        m.submodules.scanner = scanner = self.scanner
        levels = [CodebookLevel(geometry, level, self._codebook) for level in geometry.levels]

        connect(m, flipped(self.beats), framer.beats)
        connect(m, framer.pixels, buffer.pixels)
        connect(m, buffer.frames, flipped(self.frames))
        dropped = register(m, "dropped", self.frames.valid & self.frames.ready, reset=True)
        m.d.comb += [
            framer.room.eq(has_room(m, "frames_held", geometry.places, framer.opened, dropped) & ~self.closed),
            buffer.info.eq(framer.frame_info),
            buffer.read.eq(scanner.read),
            buffer.row.eq(scanner.row),
            scanner.ink.eq(buffer.ink),
            scanner.extent.eq(buffer.extent),
            scanner.start.eq(self.start),
            scanner.paced.eq(self.adapt),
            scanner.resume.eq(levels[-1].adapted),
            self.fetched.eq(scanner.fetched),
            self.scanned.eq(scanner.scanned),
            self.busy.eq(Cat(level.busy for level in levels).any()),
        ]

        sites = scanner.sites
        for at, level in enumerate(levels):
            m.submodules[f"codebook{at}"] = level
            connect(m, sites, level.sites)
            connect(m, flipped(self.controls[at]), level.control)
            m.d.comb += level.adapt.eq(self.adapt)
            sites = level.matched
        connect(m, sites, flipped(self.matched))

        for at, bank in enumerate(geometry.banks):
            m.submodules[f"pooling{at}"] = pooling = Pooling(geometry, bank)
            m.d.comb += [
                pooling.sites.valid.eq(sites.valid & ~self.adapt),
                pooling.sites.done.eq(sites.done),
                pooling.sites.payload.eq(sites.payload),
            ]
            connect(m, pooling.bits, flipped(self.bits[at]))
        return m
