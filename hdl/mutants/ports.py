"""When two netlists' ports differ in a way that a bench could see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from htmtwin.hdl.interface import Stream, TracePort, index_bits
from htmtwin.hdl.mutants.logic import HIGH, LOW, Machine, Word


@dataclass(frozen=True)
class Ports:
    """The ports of a top module."""

    streams: Sequence[Stream]
    traces: Sequence[TracePort]

    def differ(self, machine: Machine, reset: int, ours: Mapping[str, Word], theirs: Mapping[str, Word]) -> int:
        """Data counts only while it is valid, padding never, and in reset only the outputs' TVALID."""
        always, running = [], []

        def differs(port: str, bits: slice = slice(None)) -> int:
            return machine.differ(ours[port][bits], theirs[port][bits])

        for stream in self.streams:
            if stream.is_input:
                running.append(differs(f"{stream.name}_tready"))
                continue
            always.append(differs(valid := f"{stream.name}_tvalid"))
            running += [machine.and_(ours[valid][0], differs(f"{stream.name}_{field}")) for field in stream.fields]
        for trace in self.traces:
            valid, done, data = (port.name for port in trace.ports)
            running += [differs(valid), differs(done)]
            slots = [slice(at * trace.slot_bits, (at + 1) * trace.slot_bits) for at in range(trace.slots)]
            if len(trace.order):
                in_use = _slots_in_use(machine, trace, ours[valid][0], machine.or_(ours[done][0], reset))
            else:  # a sparse port, on which a value counts if the index before it names one
                in_use = [machine.any(ours[data][slots[at - 1]]) if at % 2 else HIGH for at in range(len(slots))]
            wrong = (machine.and_(used, differs(data, slot)) for slot, used in zip(slots, in_use, strict=True))
            running.append(machine.and_(ours[valid][0], machine.any(wrong)))
        return machine.any([*always, machine.and_(reset ^ 1, machine.any(running))])


def _slots_in_use(machine: Machine, trace: TracePort, valid: int, restart: int) -> Word:
    beat = [machine.latch() for _ in range(index_bits(len(trace.order)))]
    machine.drive(beat, machine.choose(restart, [LOW] * len(beat), machine.increment(beat, valid)))
    return [padding ^ 1 for padding in machine.lookup((trace.order < 0).astype(int).tolist(), beat)]
