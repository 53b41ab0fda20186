"""A netlist as tables, and the loop that clocks them.

A general simulator would spend minutes compiling so many cells. This one needs no build, and evaluates only the cells
whose inputs changed. Cells have no delay, so a net toggles at most once a clock and glitches are not counted.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bytes, Ints
from htmtwin.compiled import compiled
from htmtwin.hdl.synth.standard_cells import HIGH, LOW, Instances, Netlist

RAM_PINS = ("read_en", "read_addr", "read_data", "write_en", "write_addr", "write_data")
READS, WRITES, IDLE = range(3)
SENT, RECEIVED, PACKETS = range(3)
Indexes = NDArray[np.int32]


class Machine(NamedTuple):
    """A node is one output of a cell. The `gates` come first, in order, and then flip-flops. Both fill whole eights."""

    values: Bytes
    toggles: Ints
    first_reader: Indexes  # by net, into the next two
    readers: Indexes
    reader_bits: Bytes
    gates: int
    inputs: Bytes  # by node, the number that its inputs spell
    stale: Bytes
    truths: NDArray[np.uint64]
    outputs: Indexes
    enables: Indexes
    clock_enables: Ints
    pulses: Ints
    ram_nets: Ints
    ram_pins: Ints  # by RAM, where each of RAM_PINS starts in `ram_nets`, and where the last one ends
    ram_starts: Ints
    ram_bits: Bytes
    accesses: Ints


class Link(NamedTuple):
    """A source and a sink, as nets. `beats` and `replies` have a row of bits for each beat."""

    valid: int
    ready: int
    fields: Ints
    beats: Bytes
    reply_valid: int
    reply_last: int
    reply_fields: Ints
    replies: Bytes
    progress: Ints


def build_machine(netlist: Netlist) -> Machine:
    """Every net and every RAM bit starts low, except a ROM's."""
    enable_of = np.full(netlist.nets, HIGH)
    enable_of[list(netlist.enables)] = list(netlist.enables.values())
    truths, outputs, enables, read = list[int](), list[int](), list[int](), list[Ints]()

    def add_nodes(groups: list[Instances]) -> int:
        for each in groups:
            for name, output in each.cell.outputs.items():
                numbers, pins = len(outputs) + np.arange(len(each)), enumerate(each.cell.data)
                read.extend(np.stack([each.nets[pin], numbers, np.full(len(each), 1 << bit)]) for bit, pin in pins)
                truths.extend([output.truth] * len(each))
                outputs.extend(each.nets[name].tolist())
                enables.extend(enable_of[each.nets[each.cell.clock or name]].tolist())
        for column in (truths, outputs, enables):
            column.extend([LOW] * (-len(column) % 8))
        return len(outputs)

    gates, nodes = add_nodes(netlist.gates_in_order), add_nodes(netlist.flip_flops)
    pins_read = np.concatenate(read, axis=1)
    nets, readers, bits = pins_read[:, pins_read[0].argsort(kind="stable")]
    values, inputs = np.zeros(netlist.nets, dtype=np.uint8), np.zeros(nodes, dtype=np.uint8)
    values[HIGH] = 1
    np.add.at(inputs, readers[nets == HIGH], bits[nets == HIGH].astype(np.uint8))

    pins_of_rams = [each.nets.get(pin, np.array([LOW])) for each in netlist.rams for pin in RAM_PINS]
    bounds = np.cumsum([0, *map(len, pins_of_rams)])
    contents = [np.zeros((1 << each.ram.address_bits, each.ram.width), dtype=np.uint8) for each in netlist.rams]
    for ram, words in zip((each.ram for each in netlist.rams), contents, strict=True):
        if not ram.writable:
            words[: ram.depth] = [[word >> bit & 1 for bit in range(ram.width)] for word in ram.contents]
    return Machine(
        values,
        np.zeros(netlist.nets, dtype=np.int64),
        np.searchsorted(nets, np.arange(netlist.nets + 1)).astype(np.int32),
        readers.astype(np.int32),
        bits.astype(np.uint8),
        gates,
        inputs,
        np.ones(nodes, dtype=np.uint8),
        np.array(truths, dtype=np.uint64),
        np.array(outputs, dtype=np.int32),
        np.array(enables, dtype=np.int32),
        np.array(list(netlist.enables.values())),
        np.zeros(len(netlist.enables), dtype=np.int64),
        np.concatenate([np.zeros(0, dtype=np.int64), *pins_of_rams]),
        bounds[len(RAM_PINS) * np.arange(len(contents))[:, None] + np.arange(len(RAM_PINS) + 1)],
        np.cumsum([0, *(words.size for words in contents)]),
        np.concatenate([np.zeros(0, dtype=np.uint8), *(words.ravel() for words in contents)]),
        np.zeros((len(contents), 3), dtype=np.int64),
    )


@compiled
def run(machine: Machine, link: Link, held_nets: Ints, held_values: Bytes, packets: int, clocks: int) -> int:
    """Hold some inputs, and offer the link's beats until so many packets have come back or clocks have passed.

    It gives the clocks that passed, and leaves the gates settled.
    """
    values, toggles, inputs, stale = machine.values, machine.toggles, machine.inputs, machine.stale
    first_reader, readers, reader_bits = machine.first_reader, machine.readers, machine.reader_bits
    truths, outputs, enables, ram_nets = machine.truths, machine.outputs, machine.enables, machine.ram_nets
    any_stale, progress, ram_bits = stale.view(np.uint64), link.progress, machine.ram_bits
    changing = np.empty(len(stale) - machine.gates + len(ram_nets), dtype=np.int64)

    def flip(net: int) -> None:
        values[net] ^= 1
        toggles[net] += 1
        for at in range(first_reader[net], first_reader[net + 1]):
            inputs[readers[at]] ^= reader_bits[at]
            stale[readers[at]] = 1

    def differs(node: int) -> bool:
        stale[node] = 0
        return (truths[node] >> np.uint64(inputs[node])) & np.uint64(1) != values[outputs[node]]  # type: ignore[no-any-return]

    def address(start: int, end: int) -> int:
        number = 0
        for at in range(start, end):
            number |= int(values[ram_nets[at]]) << (at - start)
        return number

    for at in range(len(held_nets)):
        if values[held_nets[at]] != held_values[at]:
            flip(held_nets[at])
    for clock in range(clocks + 1):
        offering = progress[SENT] < len(link.beats)
        if values[link.valid] != offering:
            flip(link.valid)
        for at in range(len(link.fields) if offering else 0):
            if values[link.fields[at]] != link.beats[progress[SENT], at]:
                flip(link.fields[at])
        for eight in range(machine.gates // 8):
            if any_stale[eight]:
                for node in range(8 * eight, 8 * eight + 8):
                    if stale[node] and differs(node):
                        flip(outputs[node])
        if clock == clocks or progress[PACKETS] >= packets:
            break

        progress[SENT] += offering and values[link.ready] == 1
        if values[link.reply_valid]:
            for at in range(len(link.reply_fields) if progress[RECEIVED] < len(link.replies) else 0):
                link.replies[progress[RECEIVED], at] = values[link.reply_fields[at]]
            progress[RECEIVED] += 1
            progress[PACKETS] += values[link.reply_last]
        for at in range(len(machine.pulses)):
            machine.pulses[at] += values[machine.clock_enables[at]]

        changes = 0
        for eight in range(machine.gates // 8, len(any_stale)):
            if any_stale[eight]:
                for node in range(8 * eight, 8 * eight + 8):
                    if stale[node] and values[enables[node]] and differs(node):
                        changing[changes] = outputs[node]
                        changes += 1
        for ram in range(len(machine.ram_pins)):
            read_en, read_addr, read_data, write_en, write_addr, write_data, end = machine.ram_pins[ram]
            reading, writing, width = values[ram_nets[read_en]], values[ram_nets[write_en]], write_en - read_data
            machine.accesses[ram, READS] += reading
            machine.accesses[ram, WRITES] += writing
            machine.accesses[ram, IDLE] += not (reading or writing)
            if reading:
                word = machine.ram_starts[ram] + width * address(read_addr, read_data)
                for bit in range(width):
                    if values[ram_nets[read_data + bit]] != ram_bits[word + bit]:
                        changing[changes] = ram_nets[read_data + bit]
                        changes += 1
            if writing:
                word = machine.ram_starts[ram] + width * address(write_addr, write_data)
                for bit in range(end - write_data):
                    ram_bits[word + bit] = values[ram_nets[write_data + bit]]
        for at in range(changes):
            flip(changing[at])
    return clock
