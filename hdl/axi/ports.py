"""The ports of `htm_axi`."""

from htmtwin.errors import InputError
from htmtwin.hdl.axi.registers import OFFSET_BITS
from htmtwin.hdl.interface import RESULT_FIELDS, Interface, Port, Stream

STREAM_BITS = (32, 64)

_BUS_INPUTS = {"awvalid": 1, "awaddr": OFFSET_BITS, "awprot": 3, "wvalid": 1, "wdata": 32, "wstrb": 4, "bready": 1}
_BUS_INPUTS |= {"arvalid": 1, "araddr": OFFSET_BITS, "arprot": 3, "rready": 1}
_BUS_OUTPUTS = {"awready": 1, "wready": 1, "bvalid": 1, "bresp": 2, "arready": 1, "rvalid": 1, "rdata": 32, "rresp": 2}


def frame_bytes(interface: Interface) -> int:
    """The size of a frame in memory."""
    image = interface.design.image
    return image.height * image.width * interface.pixel_bits // 8


def value_bits(interface: Interface) -> int:
    """The width of a result's values in memory."""
    return max(32, interface.result_bits)


def axi_ports(interface: Interface, stream_bits: int | None = None) -> list[Port]:
    """All but `clk` and `rst`. With `stream_bits` the streams are those of a DMA, and otherwise the core's own."""
    bus = [
        Port(f"s_axil_{name}", name in _BUS_INPUTS, width, "AXI4-Lite")
        for name, width in (_BUS_INPUTS | _BUS_OUTPUTS).items()
    ]
    own = [stream for stream in interface.streams if stream.name.endswith("_axis")]
    streams = own if stream_bits is None else _dma_streams(interface, stream_bits)
    irq = Port("irq", False, 1, "high while an enabled event is set")
    return [*bus, *(port for stream in streams for port in stream.ports), irq]


def _dma_streams(interface: Interface, bits: int) -> list[Stream]:
    if bits not in STREAM_BITS:
        raise InputError(f"a DMA's stream has 32 or 64 bits, got {bits}")
    keep = (bits // 8, "a bit for each byte that counts")
    pixels = {
        "tdata": (bits, f"{interface.pixel_bits}-bit pixels in raster order, the first in the low bits"),
        "tkeep": keep,
        "tlast": (1, f"ends the frame's {frame_bytes(interface)} bytes"),
    }
    values = (bits, f"the values of a result, {value_bits(interface)} bits each, the first in the low bits")
    results = {"tdata": values, "tkeep": keep, **RESULT_FIELDS}
    return [Stream("s_axis", True, pixels), Stream("m_axis", False, results)]
