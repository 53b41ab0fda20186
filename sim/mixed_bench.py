"""The cocotb bench of the mixed-signal run: the usual bench, with ngspice advanced on every clock beside it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import cocotb
import numpy as np
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge

from htmtwin.analog.benches import EDGE, pixel_nodes
from htmtwin.analog.gates import numbered
from htmtwin.analog.netlist import SimulationFailed
from htmtwin.analog.plan import Plan
from htmtwin.analog.spice import Stepper, stepping
from htmtwin.design import BlockDesign, parse_design, require_kind
from htmtwin.errors import InputError
from htmtwin.sim import cocotb_bench
from htmtwin.sim.mixed import POOLER_VARIABLE, PoolerSetup, pooler_plan


@contextmanager
def errors_shown() -> Iterator[None]:
    """cocotb's log is off, so say what went wrong where the scoreboard looks for a bench's last words."""
    try:
        yield
    except (InputError, SimulationFailed) as error:
        print(f"ngspice: {error}", flush=True)
        raise


async def lock_step(dut: Any, plan: Plan, pooler: Stepper, log: TextIO) -> None:
    """At each falling edge ngspice catches up with Verilog, and they exchange `comparators` and `dac`."""
    image, analog = plan.design.image, plan.design.analog
    pixels = [node for column in range(plan.design.code_bits) for node in pixel_nodes(plan, column)]
    shown = 0
    while True:
        await FallingEdge(dut.clk)
        if (now_s := get_sim_time("ns") * 1e-9) == 0:
            continue
        with errors_shown():
            volts = pooler.advance(now_s)
        codes = numbered("code", plan.design.code_bits)
        dut.comparators.value = sum(1 << bit for bit, node in enumerate(codes) if volts[node] > analog.supply_v / 2)
        print(f"{now_s:.9g}", *(f"{value:.6g}" for value in volts.values()), sep=",", file=log, flush=True)
        if (dac := cocotb_bench.read(dut.dac)) != shown:
            shown = dac
            greys = [dac >> image.bits * index & image.max_pixel for index in range(image.height * image.width)]
            levels = plan.column_pixels(np.reshape(greys, (1, *image.shape))).ravel().tolist()
            pooler.drive(dict(zip(pixels, levels, strict=True)), EDGE * analog.frame_s)


@cocotb.test()
async def serve_with_pooler(dut: Any) -> None:
    setup = PoolerSetup(**json.loads(os.environ[POOLER_VARIABLE]))
    plan = pooler_plan(require_kind(parse_design(setup.design, "the mixed-signal run"), BlockDesign))
    bench = setup.bench(plan)
    with errors_shown(), Path(setup.voltages).open("w", encoding="ascii") as log, stepping(bench) as pooler:
        print("time_s", *bench.probes, sep=",", file=log, flush=True)
        dut.comparators.value = 0
        cocotb.start_soon(lock_step(dut, plan, pooler, log))
        await cocotb_bench.serve.func(dut)
