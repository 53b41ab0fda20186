"""Training a board, reading with it, and moving its learned state."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.board.link import ATTEMPTS, Line, Link, LinkError
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.golden.checks import check_frames, check_labels
from htmtwin.hdl.blocks.streams import beat_layout, control_layouts, result_layout
from htmtwin.hdl.board import wire
from htmtwin.hdl.board.wire import Kind
from htmtwin.hdl.interface import Flag, Operation
from htmtwin.hdl.top import build_interface

COMMAND_CLOCKS = 200

Progress = Callable[[int], object]


def _unwatched(done: int) -> None:
    """Progress that nobody follows."""


class Board:
    """A board that holds `design`'s bitstream. Connecting checks that it does, and leaves what it has learned alone.

    Every method gives the right result or raises `LinkError`. `progress` hears of each few frames or values done.
    """

    def __init__(self, line: Line, design: PipelineDesign, attempts: int = ATTEMPTS) -> None:
        if "score" not in design.result_stages:
            raise InputError(f"the board's driver reads scores, and {design.description} gives none")
        self.design, self.link = design, Link(line, attempts)
        self.interface = interface = build_interface(design)
        self._room = wire.buffer_bytes(interface) - wire.HEADER_BYTES - wire.CRC_BYTES
        if self.link.ask(Kind.HELLO, b"", wire.FINGERPRINT_BYTES, 0, repeatable=True) != wire.fingerprint(interface):
            raise InputError(
                f"the bitstream on {line.name} was built for another design, or by another release; "
                "name the design that it was built for, or run `htmtwin bitstream` again"
            )
        self._close_open_frame()

    def train(self, images: Ints, labels: Ints, progress: Progress = _unwatched) -> None:
        """Learn from frames in order."""
        check_labels(self.design, labels, len(images))
        self._frames(images, np.asarray(labels), progress)

    def match(self, images: Ints, progress: Progress = _unwatched) -> tuple[Ints, Ints]:
        """Each frame's scores, and its winner."""
        values = self._frames(images, None, progress).reshape(len(images), self.design.classes + 1)
        return _signed(values[:, :-1], self.interface.result_bits * self.interface.score_signed), values[:, -1]

    def clear(self) -> None:
        """Forget everything."""
        self._commands(Operation.CLEAR, np.zeros(1, dtype=np.int64), 0, _unwatched)

    def read_state(self, progress: Progress = _unwatched) -> dict[str, Ints]:
        """All that was learned, as a model's arrays."""
        state = {}
        for array in self.interface.state:
            values = self._commands(Operation.READ, array.addresses.ravel(), 0, progress)
            state[array.name] = _signed(values, self.interface.state_bits * array.signed).reshape(array.addresses.shape)
        return state

    def write_state(self, state: Mapping[str, Ints], progress: Progress = _unwatched) -> None:
        """Replace all that was learned by a model's arrays."""
        for array in self.interface.state:
            values = state.get(array.name)
            if values is None or values.shape != array.addresses.shape:
                raise InputError(f"the state needs '{array.name}', shaped {array.addresses.shape}")
            if values.min() < array.lowest or values.max() > array.highest:
                raise InputError(f"the state's '{array.name}' must be {array.lowest} to {array.highest}")
        for array in self.interface.state:
            self._commands(Operation.WRITE, array.addresses.ravel(), state[array.name].ravel(), progress)

    def _close_open_frame(self) -> None:
        """A host that was stopped may have sent part of a frame. Any longer frame is flagged and changes nothing."""
        blank = np.zeros((1, *self.design.image.shape), dtype=np.uint8)
        beats = self._beats(blank, None, extra=1)
        for start in range(0, len(beats), step := self._room // beats.shape[1]):
            ending = start + step >= len(beats)
            self._send_beats(beats[start : start + step], int(ending), 1)

    def _beats(self, images: Ints, labels: Ints | None, extra: int = 0) -> Bytes:
        """Frames as records, each lengthened by `extra` blank beats."""
        design, length = self.design, self.design.frame_beats + extra
        pixels = np.pad(images.reshape(len(images), -1, design.lanes), ((0, 0), (0, extra), (0, 0)))
        fields: dict[str, Any] = {
            "pixels": pixels.reshape(-1, design.lanes),
            "last": np.tile(np.arange(length) == length - 1, len(images)),
            "train": labels is not None,
            "label": 0 if labels is None else labels.repeat(length),
        }
        return wire.packed(beat_layout(self.interface), len(images) * length, fields)

    def _send_beats(self, beats: Bytes, frames_ended: int, result_beats: int) -> bytes | None:
        size = frames_ended * result_beats * wire.record_bytes(result_layout(self.interface))
        clocks = (frames_ended + 2) * self.interface.max_stall_cycles + len(beats)
        return self.link.ask(Kind.BEATS, beats.tobytes(), size, clocks, repeatable=False)

    def _frames(self, images: Ints, labels: Ints | None, progress: Progress) -> Ints:
        """The values of the results of frames that are matched or, with labels, learned."""
        check_frames(self.design, images)
        values: list[Ints] = [np.zeros(0, dtype=np.int64)]
        per_packet = self._room // wire.record_bytes(beat_layout(self.interface))
        step = max(1, per_packet // self.design.frame_beats)
        for start in range(0, len(images), step):
            chosen = slice(start, start + step)
            values.append(self._whole_frames(images[chosen], None if labels is None else labels[chosen], per_packet))
            progress(len(images[chosen]))
        return np.concatenate(values)

    def _whole_frames(self, images: Ints, labels: Ints | None, per_packet: int) -> Ints:
        """A packet's worth of frames, or one frame in several packets. Lost scores are asked for again."""
        beats, training = self._beats(images, labels), labels is not None
        result_beats = 1 if training else self.design.classes + 1
        *leading, last = np.split(beats, range(per_packet, len(beats), per_packet))
        for _ in range(ATTEMPTS):
            for part in leading:
                self._send_beats(part, 0, result_beats)
            if (answer := self._send_beats(last, len(images), result_beats)) is not None:
                results = wire.unpacked(result_layout(self.interface), answer)
                ends = np.arange(1, len(images) * result_beats + 1) % result_beats == 0
                if (results["flags"] != Flag.TRAIN * training).any() or (results["last"] != ends).any():
                    raise LinkError(f"the board on {self.link.line.name} took a well-formed frame for a malformed one")
                return results["value"]
            if training:
                return np.zeros(len(images), dtype=np.int64)
        raise LinkError(f"results from {self.link.line.name} keep getting lost; check the cable")

    def _commands(self, operation: Operation, addresses: Ints, values: Ints | int, progress: Progress) -> Ints:
        (layout, reply_layout), replies = control_layouts(self.interface.state_bits, self.interface.address_bits), []
        step, values = self._room // wire.record_bytes(layout), np.broadcast_to(values, addresses.shape)
        for start in range(0, len(addresses), step):
            chosen = slice(start, start + step)
            count = len(addresses[chosen])
            records = wire.packed(
                layout, count, {"value": values[chosen], "address": addresses[chosen], "operation": operation}
            )
            size = count * wire.record_bytes(reply_layout)
            clocks = 2 * self.interface.max_stall_cycles + count * COMMAND_CLOCKS
            answer = self.link.ask(Kind.COMMANDS, records.tobytes(), size, clocks, repeatable=True)
            reply = wire.unpacked(reply_layout, answer or b"")
            if reply["refused"].any():
                raise LinkError(f"the board on {self.link.line.name} refused an address of its own design")
            replies.append(reply["value"])
            progress(count)
        return np.concatenate(replies)


def _signed(values: Ints, bits: int) -> Ints:
    """Values as two's complement numbers of this width; 0 bits leaves them unsigned."""
    return np.asarray(values - (values >> bits - 1 << bits)) if 0 < bits < 64 else values
