"""The streams between blocks.

Only a core's outer streams can stall. Inside, pipelines run freely and a frame is let in only when there is room for
all that it will make, so no ready signal has to reach every register.
"""

from amaranth.hdl import Shape
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits, Channel, Layout, Members, Statement
from htmtwin.hdl.interface import Flag, Interface

FLAGS = data.StructLayout({str(flag.name).lower(): 1 for flag in Flag})


def flow(payload: Layout) -> wiring.Signature:
    """Beats that cannot stall. `done` pulses once a frame, with or after the frame's last beat."""
    return wiring.Signature({"valid": Out(1), "done": Out(1), "payload": Out(payload)})


def pulse(payload: Layout) -> wiring.Signature:
    """Single events that cannot stall."""
    return wiring.Signature({"valid": Out(1), "payload": Out(payload)})


def pixels_layout(interface: Interface) -> data.ArrayLayout:
    return data.ArrayLayout(interface.design.image.bits, interface.design.lanes)


def beat_layout(interface: Interface) -> data.StructLayout:
    return data.StructLayout({"pixels": pixels_layout(interface), "last": 1, "train": 1, "label": interface.label_bits})


def frame_info_layout(interface: Interface) -> data.StructLayout:
    """What is known of a frame once it has ended."""
    return data.StructLayout({"flags": FLAGS, "label": interface.label_bits})


def summary_layout(interface: Interface) -> data.StructLayout:
    """A frame's outcome. Unless it was matched, only `scores[0]` is sent: the number of counters clamped."""
    score = Shape(interface.score_bits, interface.score_signed)
    return data.StructLayout({"flags": FLAGS, "scores": data.ArrayLayout(score, interface.design.classes)})


def result_layout(interface: Interface) -> data.StructLayout:
    return data.StructLayout({"value": interface.result_bits, "last": 1, "flags": FLAGS})


def control_layouts(value_bits: int, address_bits: int) -> tuple[data.StructLayout, data.StructLayout]:
    """A command and its reply."""
    command = data.StructLayout({"value": value_bits, "address": address_bits, "operation": 2})
    return command, data.StructLayout({"value": value_bits, "refused": 1})


def control_members(value_bits: int, address_bits: int) -> Members:
    command, reply = map(stream.Signature, control_layouts(value_bits, address_bits))
    return {"commands": In(command), "replies": Out(reply)}


def core_signature(interface: Interface) -> Members:
    """The members of a core: what `Top` turns into the ports of `htm_top`."""
    traces = {
        trace.name: Out(flow(data.ArrayLayout(Shape(trace.bits, trace.signed), trace.slots)))
        for trace in interface.traces
    }
    return {
        "beats": In(stream.Signature(beat_layout(interface))),
        "results": Out(stream.Signature(result_layout(interface))),
        **control_members(interface.state_bits, interface.address_bits),
        **traces,
    }


def is_malformed(flags: Bits) -> Bits:
    return flags.short | flags.long | flags.unknown_label


def tap(trace: Channel, source: Channel, payload: Bits = None) -> list[Statement]:
    """Statements that show a flow, or a part of its payload, on a trace member."""
    shown = source.payload if payload is None else payload
    return [trace.valid.eq(source.valid), trace.done.eq(source.done), trace.payload.eq(shown)]
