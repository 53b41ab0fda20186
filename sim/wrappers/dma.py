"""Frames and results as the bytes that a DMA moves."""

import random

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.hdl.axi.ports import frame_bytes, value_bits
from htmtwin.hdl.interface import Interface, value_dtype
from htmtwin.sim.bench.protocol import Columns, Events
from htmtwin.sim.wrappers.base import Violation


def packet(interface: Interface, beats: Bytes, word_bytes: int, choices: random.Random) -> Columns:
    """A frame's words, some with null bytes. One of the wrong length may be wrong by a single byte, or empty."""
    data, whole = beats.ravel(), frame_bytes(interface)
    if len(data) != whole and abs(len(data) - whole) == beats.shape[1]:
        near = (whole + 1, whole + word_bytes) if len(data) > whole else (whole - 1, whole - 1, 0)
        data = np.resize(data, choices.choice([len(data), *near]))
    noise, style = np.random.default_rng(choices.getrandbits(32)), choices.random()
    nulls = np.zeros(len(data) + 1, dtype=np.int64)  # before each byte, and after the last
    if style < 0.25:
        nulls += noise.geometric(choices.choice([0.5, 0.9]), len(nulls)) - 1
    if 0.15 < style < 0.5:
        nulls[choices.choice([0, 0, -1, choices.randrange(len(nulls))])] += choices.randint(1, 6 * word_bytes)
    words = max(1, -(-(len(data) + int(nulls.sum())) // word_bytes))
    places = np.arange(len(data)) + np.cumsum(nulls[:-1])
    lanes, keep = noise.integers(256, size=words * word_bytes, dtype=np.uint8), np.zeros(words * word_bytes, dtype=bool)
    lanes[places], keep[places] = data, True
    return {
        "tdata": lanes.reshape(words, -1),
        "tkeep": np.packbits(keep.reshape(words, -1), axis=1, bitorder="little"),
        "tlast": (np.arange(words) == words - 1).astype(np.uint8)[:, None],
    }


def results(interface: Interface, words: Events) -> Events:
    """The core's result beats in a stream of words. `Violation` if they are no whole and properly extended values."""
    data, size = words.columns["tdata"], value_bits(interface) // 8
    keep = np.unpackbits(words.columns["tkeep"], axis=1, count=data.shape[1], bitorder="little") != 0
    ends = np.flatnonzero(words.columns["tlast"])
    totals = np.cumsum(keep.sum(axis=1))[ends]
    lengths = np.diff(totals, prepend=0)
    for at in np.flatnonzero((lengths % size != 0) | (lengths == 0))[:1]:
        raise Violation(f"a result had {lengths[at]} bytes, but a value has {size}", int(words.cycles[ends[at]]))
    carriers = np.nonzero(keep)[0][size - 1 :: size]
    values = data[keep][: len(carriers) * size].view(value_dtype(8 * size, interface.score_signed))
    narrow = values.astype(value_dtype(interface.result_bits, interface.score_signed))
    for at in np.flatnonzero(values != narrow)[:1]:
        wrong = f"a result had the value {values[at]}, which is not {narrow[at]} extended to {8 * size} bits"
        raise Violation(wrong, int(words.cycles[carriers[at]]))
    columns = {
        "tdata": narrow.view(np.uint8).reshape(-1, narrow.itemsize),
        "tlast": np.isin(np.arange(len(values)), totals // size - 1).astype(np.uint8)[:, None],
        "tuser": words.columns["tuser"][carriers],
    }
    return Events(words.cycles[carriers], columns, words.stalls, None, words.waiting)
