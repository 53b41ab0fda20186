"""A mapped `htm_top`, driven through its ports as a chip would be."""

from collections.abc import Callable, Mapping

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.errors import InputError
from htmtwin.hdl.interface import Operation
from htmtwin.hdl.synth.energy import Activity
from htmtwin.hdl.synth.standard_cells import HIGH, Netlist
from htmtwin.sim.bench.protocol import Columns
from htmtwin.sim.cores.base import DEFAULT_TIMEOUT
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.gates.machine import PACKETS, RECEIVED, SENT, Link, build_machine, run
from htmtwin.sim.stimulus.steps import FIRST_RESET_CYCLES, Commands, FrameBatch

CLOCKS_A_CALL = 1000  # Ctrl-C is heard only between calls of the compiled loop
IDLE_CLOCKS = 64

# What is wired to a core's further pins. After each clock it reads ports, and gives the bits of those that it drives.
Circuit = Callable[[Callable[[str], Bytes]], Mapping[str, Bytes]]


class GateBench:
    """It starts with a reset. Frames are sent back to back, and results are taken at once."""

    circuit: Circuit | None = None

    def __init__(self, netlist: Netlist, core: FrameCore) -> None:
        self._netlist, self._core, self._machine = netlist, core, build_machine(netlist)
        self._channels = {channel.name: channel for channel in core.channels}
        self._quiet, high = self._link("s_axis", "m_axis", {}, 0), np.ones(1, dtype=np.uint8)
        self._run(self._quiet, 1, FIRST_RESET_CYCLES, rst=high, m_axis_tready=high, m_ctrl_tready=high)
        self._run(self._quiet, 1, 0, rst=1 - high)

    def load(self, before: Mapping[str, Ints], after: Mapping[str, Ints]) -> None:
        """Write a state through the control port. The first command waits until reset has cleared the old one."""
        control = self._core.control
        assert control is not None
        commands = Commands.of(Operation.READ, control.addresses[:1]) + control.writes(before, after)
        self._exchange(self._link(control.source, control.sink, control.columns(commands), 0), len(commands))

    def play(self, batch: FrameBatch) -> tuple[Activity, Columns]:
        """The activity until the last result has left, and the results' beats."""
        longest = max(sum(self._core.interface.design.result_lengths(train).values()) for train in (False, True))
        link = self._link("s_axis", "m_axis", self._core.beats(batch)["s_axis"], len(batch) * longest)
        activity = self._counted(lambda: self._exchange(link, len(batch)))
        fields = self._channels["m_axis"].fields
        bits = np.split(link.replies[: link.progress[RECEIVED]], np.cumsum(list(fields.values()))[:-1], axis=1)
        return activity, {name: np.packbits(each, 1, "little") for name, each in zip(fields, bits, strict=True)}

    def idle(self) -> Activity:
        """With the clock running and nothing sent, once the last frame's traces have died away."""
        self._run(self._quiet, 1, IDLE_CLOCKS)
        return self._counted(lambda: self._run(self._quiet, 1, IDLE_CLOCKS))

    def _counted(self, job: Callable[[], int]) -> Activity:
        machine = self._machine
        machine.toggles[:], machine.pulses[:], machine.accesses[:] = 0, 0, 0
        clocks = job()
        pulses = dict(zip(self._netlist.enables, machine.pulses.tolist(), strict=True))
        return Activity(clocks, machine.toggles.copy(), pulses, machine.accesses.copy())

    def _exchange(self, link: Link, packets: int) -> int:
        circuit, clocks, moved_at, done = self.circuit, 0, 0, 0
        while link.progress[PACKETS] < packets:
            driven = circuit(lambda port: self._machine.values[self._netlist.ports[port]]) if circuit else {}
            clocks += self._run(link, packets, 1 if circuit else CLOCKS_A_CALL, **driven)
            if (now := link.progress[SENT] + link.progress[PACKETS]) > done:
                moved_at, done = clocks, now
            elif clocks - moved_at > DEFAULT_TIMEOUT + self._core.max_stall_cycles:
                raise InputError(f"the design hung in the cells of {self._netlist.library.name}, so it has no activity")
        return clocks

    def _run(self, link: Link, packets: int, clocks: int, **held: Bytes) -> int:
        nets = np.concatenate([np.zeros(0, dtype=np.int64), *(self._netlist.ports[port] for port in held)])
        values = np.concatenate([np.zeros(0, dtype=np.uint8), *held.values()])
        assert nets.shape == values.shape
        return run(self._machine, link, nets, values, packets, clocks)

    def _link(self, source: str, sink: str, beats: Columns, most_replies: int) -> Link:
        ports, sent, received = self._netlist.ports, self._channels[source].fields, self._channels[sink].fields
        bits = [np.unpackbits(beats[name], 1, width, "little") for name, width in sent.items() if beats]
        reply_fields = np.concatenate([ports[f"{sink}_{name}"] for name in received])
        return Link(
            int(ports[f"{source}_tvalid"][0]),
            int(ports[f"{source}_tready"][0]),
            np.concatenate([ports[f"{source}_{name}"] for name in sent]),
            np.hstack(bits) if bits else np.zeros((0, 0), dtype=np.uint8),
            int(ports[f"{sink}_tvalid"][0]),
            int(ports[f"{sink}_tlast"][0]) if "tlast" in received else HIGH,
            reply_fields,
            np.zeros((most_replies, len(reply_fields)), dtype=np.uint8),
            np.zeros(3, dtype=np.int64),
        )
