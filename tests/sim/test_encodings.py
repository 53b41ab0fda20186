"""Flags, operations and addresses as literals, since the oracle and the hardware share their definitions."""

import numpy as np

from htmtwin.design import load_design
from htmtwin.design.words import WordDesign
from htmtwin.hdl.cores.words.interface import WordFlag, WordInterface
from htmtwin.hdl.interface import Flag, Operation
from htmtwin.hdl.top import build_interface
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.stimulus.steps import Commands, FrameBatch, Step

TINY = build_interface(load_design("tiny"))


def test_flags_and_operations():
    assert {flag.name: int(flag) for flag in Flag} == {"TRAIN": 1, "SHORT": 2, "LONG": 4, "UNKNOWN_LABEL": 8}
    assert {each.name: int(each) for each in Operation} == {"READ": 0, "WRITE": 1, "CLEAR": 2, "RESERVED": 3}
    assert {flag.name: int(flag) for flag in WordFlag} == {"KNOWN": 1, "MATCHES": 2, "MALFORMED": 4}
    beats, train, labels = np.array([[27, 0, 3], [27, 1, 2], [27, 1, 3], [26, 0, 0], [28, 1, 3]]).T
    assert TINY.frame_flags(beats, train == 1, labels).tolist() == [0, 1, 9, 2, 13]


def test_the_bits_of_a_frame_and_of_a_command():
    frame = FrameBatch.training(np.arange(81).reshape(1, 9, 9) % 16, np.array([2]))
    beats = FrameCore(TINY).burst(Step(frame, Commands.of(Operation.WRITE, 0x53, -2))).beats
    assert beats["s_axis"]["tdata"][1].tolist() == [3, 4, 5]
    assert beats["s_axis"]["tuser"][0, 0] == 0b101
    assert np.flatnonzero(beats["s_axis"]["tlast"]).tolist() == [26]
    assert {name: bits[0, 0] for name, bits in beats["s_ctrl"].items()} == {"tdata": 0xFE, "tdest": 0x53, "tuser": 1}


def test_the_block_designs_addresses():
    (counters,) = TINY.state
    first = [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 16, 17, 18, 19, 20, 22, 23, 24, 25, 26, 32, 33, 34, 35, 36]
    assert counters.addresses.tolist() == [[address + offset for address in first] for offset in (0, 64, 128)]
    assert (TINY.address_bits, TINY.state_bits, TINY.result_bits, TINY.label_bits) == (8, 8, 8, 2)


def test_the_recognizers_addresses():
    state = {array.name: array.addresses for array in build_interface(load_design("digits-tiny")).state}
    assert state["frames"].tolist() == [0]
    assert state["codebook"][:, 0].tolist() == [512, 528, 544, 1024, 1040, 1056, 1072, 1088, 1104]
    assert state["codebook"][0].tolist() == list(range(512, 521))
    assert state["counters"][::6, 0].tolist() == [1536, 2048, 1632, 2560, 3072, 2656, 1728, 2144, 1824]
    assert state["counters"][:2].tolist() == [[1536, 1537, 1538], [1552, 1553, 1554]]


def test_the_word_stages_addresses_and_verdict():
    interface = WordInterface(WordDesign(classes=10, score_bits=17), 32)
    assert (interface.reject_margin_address, interface.check_margin_address) == (1024, 1025)
    fields = {name: (field.offset, field.width) for name, field in interface.verdict_layout}
    assert fields == {"entry": (0, 16), "cost": (16, 24), "doubt": (40, 24), "wrong": (64, 16), "reading": (80, 40)}
