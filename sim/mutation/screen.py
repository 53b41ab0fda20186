"""Simulating the gates of many mutants at once, one in each bit of a machine word, to see what each fault disturbs.

That is the prover's first guess. Nothing counts as caught, or as equivalent, on this evidence.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bytes
from htmtwin.compiled import compiled
from htmtwin.hdl.mutants.faults import Mutant
from htmtwin.hdl.mutants.logic import LOW, Machine, Word
from htmtwin.hdl.mutants.netlist import Netlist, written_bits
from htmtwin.hdl.mutants.ports import Ports

LANES = 63  # bit 0 is the original
_READ, _WRITE, _COPY = range(3)
_ONE, _NONE = np.uint64(1), np.uint64(0)

Lanes = NDArray[np.uint64]
Table = NDArray[np.int32]


@dataclass(frozen=True)
class Effect:
    """The first clock at which a mutant's ports differ; or, if none, the flip-flops and RAMs that ever do."""

    shows_at: int | None
    changed: frozenset[str] = frozenset()


def screen(netlist: Netlist, ports: Ports, mutants: Sequence[Mutant], inputs: Bytes) -> dict[Mutant, Effect]:
    """`inputs` has a row of bits for each clock: the netlist's inputs in order, the high bit of each first."""
    program, effects = _Program(netlist, ports, mutants), dict[Mutant, Effect]()
    for at in range(0, len(mutants), LANES):
        effects |= program.run(mutants[at : at + LANES], inputs)
    return effects


class _Tables(NamedTuple):
    """`gates` are (output, select, if high, if low). An action is (kind, the gates that go before it, the RAM's place,
    its depth, its width, its address's width, the place in `operands` of the address, data and enable).
    """

    gates: Table
    actions: Table
    operands: Table
    latches: Table
    inputs: Table
    watched: Table
    alarm: int


class _Program:
    """A netlist with some faults planted, as tables for `_simulate`."""

    def __init__(self, netlist: Netlist, ports: Ports, mutants: Sequence[Mutant]) -> None:
        self._machine = machine = Machine()
        self._rams, self._actions, self._operands = netlist.rams, list[list[int]](), list[int]()
        self._places = np.cumsum([0, *(ram.width * len(ram.initial) for ram in netlist.rams)]).tolist()
        self._switches = {mutant: machine.variable() for mutant in mutants}
        inputs = {name: [machine.variable() for _ in range(width)] for name, width in netlist.inputs.items()}
        state = [machine.latch(flop.initial) for flop in netlist.flops]
        clock = netlist.clock(machine, inputs, state, functools.cache(self._read), self._switches)
        machine.drive(state, clock.next_state)
        original = {name: self._of_original(bits) for name, bits in clock.outputs.items()}
        alarm = ports.differ(machine, inputs["rst"][0], original, clock.outputs)
        watched = [(flop.name, bit) for flop, bit in zip(netlist.flops, state, strict=True)]
        for ram, writes in zip(netlist.rams, clock.writes, strict=True):
            watched += [(ram.name, bit) for bit in written_bits(machine, writes)]
        for at, writes in enumerate(clock.writes):
            for write in writes:
                self._act(_WRITE, at, write.address, write.data, [write.enable])
        self._act(_COPY, None, [], [])  # so that no gate is left after the last action

        self._owners = np.array([name for name, _ in watched])
        gates = np.array([(2 * at, *_as_mux(kind, *bits)) for at, (kind, bits) in enumerate(machine.nodes) if bits])
        actions = np.array(self._actions)
        actions[:, 1] = np.searchsorted(gates[:, 0], 2 * actions[:, 1])
        driven = [bit for bits in inputs.values() for bit in reversed(bits)]
        table = functools.partial(np.array, dtype=np.int32)
        self._tables = _Tables(
            gates=table(gates),
            actions=table(actions),
            operands=table(self._operands),
            latches=table(list(machine.next.items())),
            inputs=table(driven),
            watched=table([bit for _, bit in watched]),
            alarm=alarm,
        )
        contents = [bit for ram in netlist.rams for row in ram.rows() for bit in row]
        self._contents = -np.array(contents, dtype=np.uint64)

    def _act(self, kind: int, ram: int | None, address: Word, *words: Word) -> None:
        place, depth = (0, 0) if ram is None else (self._places[ram], len(self._rams[ram].initial))
        self._actions.append(
            [kind, len(self._machine.nodes), place, depth, len(words[0]), len(address), len(self._operands)]
        )
        self._operands += [bit for word in (address, *words) for bit in word]

    def _read(self, ram: int, address: Word) -> Word:
        self._act(_READ, ram, address, data := [self._machine.variable() for _ in range(self._rams[ram].width)])
        return data

    def _of_original(self, bits: Word) -> Word:
        self._act(_COPY, None, bits, copies := [self._machine.variable() for _ in bits])
        return copies

    def run(self, mutants: Sequence[Mutant], inputs: Bytes) -> dict[Mutant, Effect]:
        values = np.tile(np.array([0, ~_NONE], dtype=np.uint64), len(self._machine.nodes))
        for lane, mutant in enumerate(mutants, start=1):
            values[self._switches[mutant] + np.arange(2)] ^= np.uint64(1 << lane)
        shows_at, changed = np.full(LANES + 1, -1), np.zeros(len(self._owners), dtype=np.uint64)
        waiting = np.uint64((2 << len(mutants)) - 2)
        _simulate(self._tables, values, self._contents.copy(), inputs, waiting, shows_at, changed)
        return {
            mutant: Effect(int(shows_at[lane]))
            if shows_at[lane] >= 0
            else Effect(None, frozenset(self._owners[changed >> np.uint64(lane) & _ONE != 0].tolist()))
            for lane, mutant in enumerate(mutants, start=1)
        }


def _as_mux(kind: str, select: int, *others: int) -> tuple[int, ...]:
    """One form for every gate, so that the inner loop has no branch."""
    return select, *{"and": (others[0], LOW), "xor": (others[0] ^ 1, others[0]), "mux": others}[kind]


@compiled
def _simulate(
    tables: _Tables, values: Lanes, contents: Lanes, inputs: Bytes, waiting: Any, shows_at: Any, changed: Lanes
) -> None:
    """`values` holds each bit and its inverse, in all lanes. Unsigned indexes spare Numba a test of each."""
    gates, latches, index = tables.gates, tables.latches, np.uint32
    following = np.zeros(len(latches), dtype=np.uint64)
    for clock in range(len(inputs)):
        for at, bit in enumerate(tables.inputs):
            _put(values, bit, _NONE - np.uint64(inputs[clock, at]))
        done = 0
        for action in tables.actions:
            for at in range(index(done), index(action[1])):
                low = values[index(gates[at, 3])]
                _put(values, gates[at, 0], low ^ values[index(gates[at, 1])] & (low ^ values[index(gates[at, 2])]))
            done = action[1]
            _perform(action, tables.operands, values, contents, waiting | _ONE)
        showing = values[tables.alarm] & waiting
        if showing:
            for lane in range(LANES + 1):
                if showing >> np.uint64(lane) & _ONE:
                    shows_at[lane] = clock
            waiting ^= showing
            if not waiting:
                return
        for at, bit in enumerate(tables.watched):
            changed[index(at)] |= values[index(bit)] ^ (_NONE - (values[index(bit)] & _ONE))
        for at in range(index(0), index(len(latches))):
            following[at] = values[index(latches[at, 1])]
        for at in range(index(0), index(len(latches))):
            _put(values, latches[at, 0], following[at])


@compiled
def _put(values: Lanes, bit: Any, lanes: Any) -> None:
    values[np.uint32(bit)], values[np.uint32(bit + 1)] = lanes, ~lanes


@compiled
def _perform(action: Table, operands: Table, values: Lanes, contents: Lanes, lanes: Any) -> None:
    """A RAM is read or written once for each address that any of `lanes` has."""
    kind, _, place, depth, width, address_bits, first = action
    data = first + address_bits
    if kind == _WRITE:
        lanes &= values[operands[data + width]]
    else:
        for at in range(width):
            _put(values, operands[data + at], _NONE - (values[operands[first + at]] & _ONE) if kind == _COPY else _NONE)
    while lanes and kind != _COPY:
        leader, address, alike = lanes & (_NONE - lanes), 0, lanes
        for at in range(address_bits):
            high = values[operands[first + at]] & leader != 0
            address |= int(high) << at
            alike &= values[operands[first + at] ^ int(not high)]
        lanes ^= alike
        for at in range(width if address < depth else 0):
            cell, bit = place + address * width + at, operands[data + at]
            if kind == _READ:
                _put(values, bit, values[bit] | contents[cell] & alike)
            else:
                contents[cell] ^= (contents[cell] ^ values[bit]) & alike
