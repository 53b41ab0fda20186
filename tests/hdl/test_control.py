"""The control port with the plain memories, as a new core would use them."""

import numpy as np
import pytest
from amaranth.hdl import Module, signed, unsigned
from amaranth.lib import wiring
from amaranth.sim import Simulator

from htmtwin.hdl.blocks.addresses import AddressMap, Unit
from htmtwin.hdl.blocks.control import ControlPort
from htmtwin.hdl.blocks.memories import StateRam, StateRegister
from htmtwin.hdl.blocks.streams import control_members
from htmtwin.hdl.interface import Operation

ADDRESSES = AddressMap(
    Unit("weights", signed(4), 5, 3), Unit("list", unsigned(6), 3), Unit("counts", unsigned(8), 1, 2)
)
STATE = {"weights": np.arange(-7, 8).reshape(5, 3), "list": np.array([63, 1, 32]), "counts": np.array([[200, 9]])}


class Core(wiring.Component):
    def __init__(self, state):
        super().__init__(control_members(8, ADDRESSES.bits))
        self.memories = [StateRam(ADDRESSES, name, state) for name in ("weights", "list")]
        self.memories.append(StateRegister(ADDRESSES, "counts", state))
        self.control = ControlPort(self, ADDRESSES, [each.control for each in self.memories], clear_on_reset=False)

    def elaborate(self, platform):
        m = Module()
        m.submodules += self.memories
        self.control.attach(m)
        m.d.comb += self.control.idle.eq(1)
        return m


def replies(state, commands):
    """(value, refused) for each (operation, address, value)."""
    core, found = Core(state), []

    async def host(ctx):
        ctx.set(core.replies.ready, 1)
        for operation, address, value in commands:
            ctx.set(core.commands.payload, {"operation": operation, "address": int(address), "value": int(value) & 255})
            ctx.set(core.commands.valid, 1)
            await ctx.tick().until(core.commands.ready)
            ctx.set(core.commands.valid, 0)
            (reply,) = await ctx.tick().sample(core.replies.payload).until(core.replies.valid)
            found.append((reply.value, reply.refused))

    simulator = Simulator(core)
    simulator.add_clock(1e-6)
    simulator.add_testbench(host)
    simulator.run_until(3e-3)
    return found


VALUES = {
    at: value
    for array in ADDRESSES.state
    for at, value in zip(array.addresses.flat, STATE[array.name].flat, strict=True)
}
READS = [(Operation.READ, address, 0) for address in VALUES]
WRITES = [(Operation.WRITE, address, value) for address, value in VALUES.items()]
HELD = [(value & 255, 0) for value in VALUES.values()]


@pytest.mark.parametrize(("state", "writes"), [(STATE, []), (None, WRITES), (None, WRITES[::-1])])
def test_what_is_preloaded_or_written_is_read_back_until_a_clear(state, writes):
    found = replies(state, [*writes, *READS, (Operation.CLEAR, 0, 255), *READS])
    assert found == [(0, 0)] * len(writes) + HELD + [(0, 0)] * (1 + len(READS))


def test_every_other_address_is_refused_and_changes_nothing():
    others = sorted(set(range(1 << ADDRESSES.bits)) - set(VALUES))
    assert set() < set(ADDRESSES.unmapped) <= set(others)
    refused = [(Operation.WRITE, address, 255) for address in others] + [(Operation.RESERVED, 0, 255)]
    assert replies(STATE, refused + READS) == [(0, 1)] * len(refused) + HELD
