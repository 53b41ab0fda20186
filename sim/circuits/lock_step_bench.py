"""The cocotb bench of a mixed-signal run: the usual bench, with ngspice advanced on every clock beside it."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import cocotb
from cocotb.triggers import FallingEdge

from htmtwin.analog.netlist import SimulationFailed
from htmtwin.analog.spice import Stepper, stepping
from htmtwin.errors import InputError
from htmtwin.sim.bench import cocotb_bench
from htmtwin.sim.circuits.lock_step import COUPLING, FOLDER_VARIABLE, VOLTAGES, Coupling


@contextmanager
def errors_shown() -> Iterator[None]:
    """cocotb's log is off, so say what went wrong where the scoreboard looks for a bench's last words."""
    try:
        yield
    except (InputError, SimulationFailed) as error:
        print(f"ngspice: {error}", flush=True)
        raise


async def lock_step(dut: Any, coupling: Coupling, circuit: Stepper, log: TextIO) -> None:
    """Verilog's outputs hold for a clock, so ngspice runs all of it, and the next rising edge takes the result."""
    ports = {drive.port: getattr(dut, drive.port) for drive in coupling.drives.values()}
    shown: dict[str, float] = {}
    resting = {node: drive.volts_per_count * (node in coupling.resting) for node, drive in coupling.drives.items()}
    clock = simulated = stopped = quiet = 0  # `simulated` leaves out the long waits

    def stop() -> dict[str, float]:
        nonlocal stopped
        with errors_shown():
            volts, stopped = circuit.advance(simulated * coupling.clock_s), simulated
        row = [simulated * coupling.clock_s, *volts.values()]
        if coupling.sampling:
            row += [clock, sum(drawn_v * circuit.coulombs(node) for node, drawn_v in coupling.supplies.items())]
        print(",".join(f"{value:.9g}" for value in row), file=log, flush=True)
        return volts

    while True:
        await FallingEdge(dut.clk)
        if dut.rst.value != 0:
            continue
        values = {name: int(port.value) for name, port in ports.items()}
        levels = {
            node: (values[port] >> lowest & (1 << bits) - 1) * volts
            for node, (port, lowest, bits, volts) in coupling.drives.items()
        }
        if levels != shown:
            simulated += shown == resting and quiet > 2 * coupling.rest_clocks > 0  # the last clock of a long wait
            if stopped < simulated:
                stop()
            circuit.drive(dict(levels.items() - shown.items()), coupling.edge_s)
            shown, quiet = levels, 0
        sensing = not coupling.sampling or int(getattr(dut, coupling.sampling).value)
        clock, quiet = clock + 1, quiet + 1
        simulated += bool(sensing or levels != resting or quiet <= 2 * coupling.rest_clocks)
        if sensing:
            volts = stop()
            for port, nodes in coupling.senses.items():
                getattr(dut, port).value = sum((volts[node] > coupling.logic_v) << at for at, node in enumerate(nodes))
        elif levels == resting and quiet in (coupling.rest_clocks, 2 * coupling.rest_clocks):
            stop()


@cocotb.test()
async def serve_with_circuit(dut: Any) -> None:
    folder = Path(os.environ[FOLDER_VARIABLE])
    coupling = pickle.loads((folder / COUPLING).read_bytes())
    circuit_started = stepping(coupling.bench, exact=bool(coupling.sampling))
    with errors_shown(), (folder / VOLTAGES).open("a", encoding="ascii") as log, circuit_started as circuit:
        for port, value in {**dict.fromkeys(coupling.senses, 0), **coupling.ties}.items():
            getattr(dut, port).value = value
        cocotb.start_soon(lock_step(dut, coupling, circuit, log))
        await cocotb_bench.serve.func(dut)
