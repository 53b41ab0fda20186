"""A netlist and its mutant side by side, for a proof that their ports never differ."""

from collections import Counter, defaultdict
from collections.abc import Set
from typing import Literal, NamedTuple

from htmtwin.hdl.mutants.faults import Mutant
from htmtwin.hdl.mutants.logic import HIGH, LOW, Machine, Word
from htmtwin.hdl.mutants.netlist import Clock, Flop, Netlist, written_bits
from htmtwin.hdl.mutants.ports import Ports
from htmtwin.hdl.mutants.rams import ExactRam, UnknownRam
from htmtwin.hdl.mutants.settling import Landmark
from htmtwin.hdl.mutants.taint import Tainted

PORTS = "the ports"


class Detail(NamedTuple):
    """How much to model. What is left out may be anything.

    A flip-flop's copy is its value, or only a taint, which is its own or its whole register's. A RAM of over `ram_bits`
    bits is left out, and so is a flip-flop that is farther than `radius` behind every alarm.
    """

    copies: Literal["values", "bits", "registers"]
    ram_bits: int = 0
    radius: int | None = None


class Miter:
    """Only the flip-flops and RAMs named in `doubled` have a copy in the mutant; it shares all the others.

    Each of `alarms` must never go high: one for the ports, and one for each shared part that the mutant might load with
    another value. Then, clock by clock, sharing hides nothing. An alarm may be false unless the miter is `exact`.
    What a `landmark` says is taken as proved.
    """

    def __init__(
        self,
        netlist: Netlist,
        ports: Ports,
        mutant: Mutant,
        doubled: Set[str],
        detail: Detail,
        landmark: Landmark | None = None,
    ) -> None:
        self.machine = machine = Machine(only_and=True)
        self._netlist, self._mutant = netlist, mutant
        started = machine.latch()
        machine.drive([started], [HIGH])
        reset = machine.or_(machine.variable(), started ^ 1)
        stalled = {stream.name: machine.latch() for stream in ports.streams if stream.is_input}
        self._inputs = inputs = {"rst": [reset]} | {
            port.name: self._input(port.width, stalled.get(stream.name, LOW))
            for stream in ports.streams
            for port in stream.ports
            if port.is_input
        }

        latches = [machine.latch(flop.initial) for flop in netlist.flops]
        self._state = list(latches)
        settled = self._follow(landmark, reset) if landmark else LOW
        self._alike = defaultdict(int, dict.fromkeys(landmark.flops if landmark else (), settled))
        rams = [
            (UnknownRam if ram.writable and ram.width * len(ram.initial) > detail.ram_bits else ExactRam)(machine, ram)
            for ram in netlist.rams
        ]
        original = netlist.clock(machine, inputs, self._state, lambda at, address: rams[at].read(address))
        machine.drive(latches, original.next_state)
        for name, latch in stalled.items():
            waits = [inputs[f"{name}_tvalid"][0], original.outputs[f"{name}_tready"][0] ^ 1, reset ^ 1]
            machine.drive([latch], [machine.all(waits)])

        self._rams = [
            each.copy(settled, landmark.words[at] if landmark else set()) if each.ram.name in doubled else each
            for at, each in enumerate(rams)
        ]
        copied = {at: flop for at, flop in enumerate(netlist.flops) if flop.name in doubled}
        if detail.copies == "values":
            mutated = self._with_values(copied)
        else:
            mutated = self._with_taints(copied, original, by_register=detail.copies == "registers")

        alarms = {PORTS: machine.and_(started, ports.differ(machine, reset, original.outputs, mutated.outputs))}
        for flop, *following in zip(netlist.flops, original.next_state, mutated.next_state, strict=True):
            if flop.name not in doubled:
                alarms[flop.name] = machine.xor(*following)
        for at, ram in enumerate(netlist.rams):
            rams[at].write(original.writes[at])
            if ram.name in doubled:
                self._rams[at].write(mutated.writes[at], original.writes[at])
            else:
                alarms[ram.name] = machine.differ(*(written_bits(machine, c.writes[at]) for c in (original, mutated)))
        self.alarms = {name: bit for name, bit in alarms.items() if bit != LOW}

        whole = detail.radius is None and all(isinstance(ram, ExactRam) for ram in rams)
        self.exact = whole and detail.copies == "values"
        if detail.radius is not None:
            # Narrow registers are control, on which a proof is likelier to depend than on data.
            widths = Counter(flop.register for flop in netlist.flops)
            lengths = {bit: 1 if widths[f.register] <= 3 else 6 for bit, f in zip(latches, netlist.flops, strict=True)}
            machine.localise(list(self.alarms.values()), lengths, detail.radius)

    def _input(self, width: int, stalled: int) -> Word:
        """Any value, but that a beat stays until it is taken."""
        machine = self.machine
        held = [machine.latch() for _ in range(width)]
        value = machine.choose(stalled, held, [machine.variable() for _ in held])
        machine.drive(held, value)
        return value

    def _follow(self, landmark: Landmark, reset: int) -> int:
        """Gives whether this is the landmark's clock."""
        machine, state = self.machine, self._state
        settling, reached = machine.latch(), state[landmark.flop] ^ landmark.level ^ 1
        machine.drive([settling], [machine.or_(reset, machine.and_(settling, reached ^ 1))])
        for at, level in landmark.steady.items():
            state[at] = machine.mux(settling, level, state[at])
        return machine.and_(settling, reached)

    def _with_values(self, copied: dict[int, Flop]) -> Clock:
        machine, state = self.machine, list(self._state)
        latches = {at: machine.latch(flop.initial) for at, flop in copied.items()}
        for at, latch in latches.items():
            state[at] = machine.mux(self._alike[at], state[at], latch)
        clock = self._netlist.clock(
            machine, self._inputs, state, lambda at, address: self._rams[at].read(address), {self._mutant: HIGH}
        )
        machine.drive(list(latches.values()), [clock.next_state[at] for at in copied])
        return clock

    def _with_taints(self, copied: dict[int, Flop], original: Clock, *, by_register: bool) -> Clock:
        machine, logic, latches = self.machine, Tainted(self.machine), defaultdict[str, int](self.machine.latch)
        flags = {at: latches[flop.register if by_register else flop.name] for at, flop in copied.items()}
        taints = {at: machine.and_(flag, self._alike[at] ^ 1) for at, flag in flags.items()}
        state = [logic.bit(value, taints.get(at, LOW)) for at, value in enumerate(self._state)]
        inputs = {name: list(map(logic.bit, bits)) for name, bits in self._inputs.items()}

        def read(at: int, address: Word) -> Word:
            pairs = list(map(logic.pair, address))
            taint = machine.any(taint for _, taint in pairs)
            return [logic.bit(value, taint) for value in self._rams[at].read([value for value, _ in pairs])]

        clock = self._netlist.clock(logic, inputs, state, read, {self._mutant: HIGH})
        for at, flag in flags.items():
            value, taint = logic.pair(clock.next_state[at])
            differs = machine.or_(taint, machine.xor(value, original.next_state[at]))
            machine.drive([flag], [machine.or_(machine.next[flag], differs)])
        return logic.concrete(clock)
