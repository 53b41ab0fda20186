"""The host against the UART pins of a simulated board."""

import itertools
import os
import select
import threading
from fractions import Fraction

import numpy as np
import pytest

from htmtwin.board.driver import Board
from htmtwin.board.link import LinkError
from htmtwin.design import load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.hdl.board import wire
from htmtwin.hdl.board.top import export_uart
from htmtwin.hdl.board.wire import Kind, Status, framed, whole_packets
from htmtwin.model_file import load_model
from htmtwin.sim.bench.uart import CLOCKS_A_BIT, SimulatedLine, build_pins

DESIGN = load_design("digits-tiny")
RANDOM = np.random.default_rng(0)
IMAGES, LABELS = RANDOM.integers(16, size=(2, 10, 10)), np.arange(2)


@pytest.fixture(scope="module")
def pins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uart")
    return build_pins(export_uart(DESIGN, CLOCKS_A_BIT, folder), folder)


@pytest.fixture
def line(pins):
    with pins.start() as session:
        yield SimulatedLine(session, float(CLOCKS_A_BIT))


class Noisy:
    """Passes the exchange numbered `when`, or each from it on, through `sent` and `received`."""

    name = "a noisy line"

    def __init__(self, line, when, sent=bytes, received=bytes, *, lasting=False):
        self.line, self.sent, self.received = line, sent, received
        self.hits = itertools.chain([False] * when, [True], itertools.repeat(lasting))

    def exchange(self, request, answer_bytes, clocks):
        limits = answer_bytes, min(clocks, 6000)  # enough for two frames, and far quicker to sit out
        if next(self.hits):
            return [self.received(b"".join(self.line.exchange(self.sent(request), *limits)))]
        return self.line.exchange(request, *limits)


def losing(at):
    return lambda sent: sent[:at] + sent[at:][1:]


def flipping(at):
    return lambda sent: sent[:at] + bytes([sent[at] ^ 0x10]) + sent[at:][1:]


def assert_learns_and_reads(board, images=IMAGES, labels=LABELS):
    golden = build_pipeline(board.design)
    board.train(images, labels)
    golden.train(images, labels)
    scores, winners = board.match(images)
    assert scores.tolist() == golden.match(images)["score"].tolist()
    assert winners.tolist() == golden.match(images)["winner"][:, 0].tolist()
    np.testing.assert_equal(board.read_state(), golden.state)


def test_it_learns_reads_loads_and_clears(line):
    board = Board(line, DESIGN)
    assert_learns_and_reads(board, RANDOM.integers(16, size=(80, 10, 10)), np.arange(80) % 3)
    state = {name: RANDOM.integers(low, high + 1, shape) for name, (shape, low, high) in DESIGN.state_layout.items()}
    board.write_state(state)
    np.testing.assert_equal(Board(line, DESIGN).read_state(), state)
    board = Board(line, DESIGN)
    board.clear()
    assert not any(values.any() for values in board.read_state().values())
    assert board.link.retries == 0


@pytest.mark.parametrize("side", ["sent", "received"])
@pytest.mark.parametrize("damage", [losing(8), losing(-1), flipping(4)])
def test_a_damaged_packet_is_run_exactly_once(side, damage, line):
    for when in range(5):  # the greeting, closing a frame, training, matching, reading back
        line.reset()
        board = Board(Noisy(line, when, **{side: damage}), DESIGN)
        assert_learns_and_reads(board)
        assert board.link.retries >= 1


def test_a_lost_byte_is_an_error_without_retries(line):
    """And the frame that it was part of is not learned."""
    length = len(framed(bytes(wire.HEADER_BYTES + 20 * 3)))
    for at in range(1, length - 1, 3):
        board = Board(Noisy(line, 2, losing(at)), DESIGN, attempts=1)
        with pytest.raises(LinkError, match="no whole answer"):
            board.train(IMAGES[:1], LABELS[:1])
    with pytest.raises(LinkError, match="connect again"):
        board.match(IMAGES)
    assert_learns_and_reads(Board(line, DESIGN))


@pytest.mark.parametrize("side", ["sent", "received"])
def test_a_line_that_keeps_losing_bytes_is_an_error(side, line):
    board = Board(Noisy(line, 2, **{side: losing(3)}, lasting=True), DESIGN)
    with pytest.raises(LinkError, match="no whole answer from a noisy line in 4 attempt"):
        board.match(IMAGES)


def test_a_reset_or_another_host_is_an_error(line):
    for disturb in (line.reset, lambda: Board(line, DESIGN), lambda: Board(line, DESIGN).clear()):
        board = Board(line, DESIGN)
        board.train(IMAGES, LABELS)
        disturb()
        with pytest.raises(LinkError, match="was reset, or another program has used it"):
            board.train(IMAGES, LABELS)


def test_what_a_stopped_host_left_behind_changes_nothing(line):
    board = Board(line, DESIGN)
    board._send_beats(board._beats(IMAGES[:1], LABELS[:1])[:-1], 0, 1)
    list(line.exchange(framed(bytes(200))[:90], 0, 0))
    line.drive(RANDOM.integers(2, size=3000, dtype=np.uint8))
    assert_learns_and_reads(Board(line, DESIGN))


def test_the_longest_packet_is_taken_and_a_longer_one_is_not(line):
    def answers(length):
        return list(whole_packets(line.exchange(framed(b"four" + bytes([Kind.HELLO]) + bytes(length - 9)), 30, 0)))

    assert answers(wire.SMALLEST_BUFFER + 1) == []
    assert [answer[:5] for answer in answers(wire.SMALLEST_BUFFER)] == [b"four" + bytes([Status.DONE])]


def test_another_design_is_refused(line):
    Board(line, with_keys(DESIGN, {"training.epochs": 9, "preprocess.deskew": True}))
    with pytest.raises(InputError, match="built for another design"):
        Board(line, with_keys(DESIGN, {"memory.margin": 61}))


def test_algorithm_1_in_icarus_at_the_fastest_baud_rate_with_frames_longer_than_a_packet(tmp_path, monkeypatch):
    monkeypatch.setattr(wire, "SMALLEST_BUFFER", 16)
    design = with_keys(load_design("tiny"), {"image.height": 4, "image.width": 1, "hardware.lanes": 1, "image.bits": 8})
    clocks = Fraction(wire.CLOCK_HZ, 3_000_000)
    with build_pins(export_uart(design, clocks, tmp_path), tmp_path, "icarus").start() as session:
        line = SimulatedLine(session, float(clocks) * 0.97)  # the host's clock is 3% fast, and then 3% slow
        board = Board(line, design)
        board.train(IMAGES[:1, :4, :1], LABELS[:1])
        line.clocks_a_bit = float(clocks) * 1.03
        golden = build_pipeline(design)
        golden.train(IMAGES[:1, :4, :1], LABELS[:1])
        assert board.match(IMAGES[1:, :4, :1])[0].tolist() == golden.match(IMAGES[1:, :4, :1])["score"].tolist()
        assert board.link.retries == 0


@pytest.fixture
def serial_port(line):
    """A pseudo-terminal with the simulated board at its other end."""
    ours, theirs = os.openpty()
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            request = os.read(ours, 1 << 16) if select.select([ours], [], [], 0.002)[0] else b""
            for chunk in line.exchange(request, 100, 0):
                os.write(ours, chunk)

    server = threading.Thread(target=serve)
    server.start()
    yield os.ttyname(theirs)
    stop.set()
    server.join()
    os.close(ours)
    os.close(theirs)


def test_the_command_through_a_serial_port_learns_what_software_does(serial_port, htmtwin):
    def board(*options):
        finished = htmtwin("board", "digits-tiny", "--port", serial_port, "--json", *options)
        assert finished.status == 0, finished.err
        return finished.json

    assert htmtwin("train", "digits-tiny", "--train", 30, "--model", "soft.npz").status == 0
    trained = board("--train", 30, "--test", 30, "--save-model", "first.npz")
    assert np.isin(load_model("soft.npz").trained_on, load_model("first.npz").trained_on).all()
    assert (trained["trained"], trained["tested"], trained["values_compared"]) == (90, 30, 120 + 244)
    assert trained["accuracy"] == htmtwin("eval", "soft.npz", "--test", 30, "--json").json["accuracy"]
    assert board("--save-model", "hard.npz")["tested"] == 0
    np.testing.assert_equal(load_model("hard.npz").arrays, load_model("soft.npz").arrays)
    board("--clear")
    assert board("--test", 30)["accuracy"] == pytest.approx(1 / 3)
    assert board("--model", "hard.npz", "--test", 30)["accuracy"] == trained["accuracy"]


def test_a_board_that_disagrees_fails_and_saves_nothing(serial_port, htmtwin, monkeypatch, tmp_path):
    monkeypatch.setattr(Board, "train", lambda *given: None)
    for options in (("--test", 3), ("--test", 0)):
        finished = htmtwin(
            "board", "digits-tiny", "--port", serial_port, "--train", 6, *options, "--save-model", "m.npz"
        )
        assert (finished.status, finished.out[:4]) == (1, "FAIL")
    assert not (tmp_path / "m.npz").exists()


def test_a_missing_or_silent_port_is_one_message(htmtwin, tmp_path, monkeypatch):
    missing = htmtwin("board", "tiny", "--port", tmp_path / "none")
    assert (missing.status, "cannot use the serial port" in missing.err) == (2, True)
    monkeypatch.setattr("htmtwin.board.serial_line.SLACK_SECONDS", 0.01)
    ends = os.openpty()
    silent = htmtwin("board", "tiny", "--port", os.ttyname(ends[1]))
    for end in ends:
        os.close(end)
    assert (silent.status, "that the bitstream is loaded" in silent.err) == (2, True)
