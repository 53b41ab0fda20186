"""What the blocks of the sequence core hand each other, where its state lies, and its ports."""

import math

import numpy as np
from amaranth.hdl import Shape, signed
from amaranth.lib import data

from htmtwin.design.sequence import TIME_BITS, VALUE_BITS, SequenceDesign, bits_for
from htmtwin.errors import InputError
from htmtwin.hdl.blocks.addresses import AddressMap, Unit
from htmtwin.hdl.blocks.streams import FLAGS
from htmtwin.hdl.interface import Interface, TracePort

STEP = data.StructLayout({"value": signed(VALUE_BITS), "time": TIME_BITS, "end": 1})
ALARM_BITS = 2
# More than the clocks that a step spends filling and emptying pipelines.
SPARE_CYCLES = 256
# Reading a segment takes a clock, in which other cores take a few pixels.
PIXELS_A_SEGMENT = 3
MAX_HARDWARE_SYNAPSES = 1 << 20
MAX_POOL_WORD = 4096


def columns_layout(design: SequenceDesign) -> data.ArrayLayout:
    return data.ArrayLayout(bits_for(design.columns), design.active_columns)


def summary_layout(design: SequenceDesign) -> data.StructLayout:
    """A step's result."""
    stages = {"predicted": design.encoder.symbols, "anomaly": range(design.active_columns + 1), "alarm": ALARM_BITS}
    return data.StructLayout({"flags": FLAGS, **{stage: stages[stage] for stage in design.result_stages}})


def address_map(design: SequenceDesign) -> AddressMap:
    """A word holds what one clock needs: a segment, a column of each of the pooler's areas, or a whole register."""
    rows = design.columns // design.pooler.areas if design.pooler else 0
    segments = dict.fromkeys(
        ("sources", "permanences", "owners", "recency", "symbols"), design.columns * design.memory.segments
    )
    depths, units = {"pool": rows, "idle": rows, **segments}, []
    for name, (shape, lowest, highest) in design.state_layout.items():
        depth = depths.get(name, 1)
        units.append(Unit(name, Shape.cast(range(lowest, highest + 1)), depth, math.prod(shape) // depth, shape))
    return AddressMap(*units)


def build_interface(design: SequenceDesign) -> Interface:
    memory, places = design.memory, design.active_columns
    segments = design.columns * memory.segments
    if (synapses := segments * memory.synapses) > MAX_HARDWARE_SYNAPSES:
        raise InputError(f"{synapses:,} distal synapses are past the hardware's limit of {MAX_HARDWARE_SYNAPSES:,}")
    if design.pooler and (word := design.pool_size * design.pooler.areas) > MAX_POOL_WORD:
        raise InputError(f"the pooler reads {word:,} synapses at once, past the hardware's limit of {MAX_POOL_WORD:,}")

    def trace(stage: str, bits: int, beats: int) -> TracePort:
        return TracePort(stage, bits, np.arange(design.stage_lengths[stage]).reshape(beats, -1))

    traces = (
        *([trace("encoding", 1, 1)] if design.pooler else []),
        trace("columns", max(2, bits_for(design.columns)), places),
        trace("active", 1, places),
        trace("winners", design.source_bits, places),
        trace("segments", max(2, bits_for(memory.segments)), places),
    )
    addresses, whole_passes = address_map(design), bool(memory.punishment) + bool(design.encoder.symbols)
    return Interface(
        design,
        score_bits=max(ALARM_BITS, places.bit_length()),
        score_signed=False,
        pooler_and_memory_traces=traces,
        state=addresses.state,
        address_bits=addresses.bits,
        max_stall_cycles=2 * (3 * segments + design.columns + design.encoder.symbols + 4 * places + SPARE_CYCLES),
        unmapped=addresses.unmapped,
        frame_work=PIXELS_A_SEGMENT * (places * memory.segments + whole_passes * segments),
        beat_meaning=f"a step: {VALUE_BITS} bits of value or symbol, {TIME_BITS} of time, and 1 that ends its sequence",
        result_meaning="whether each symbol is predicted, " * bool(design.encoder.symbols) + "the anomaly, the alarm",
    )
