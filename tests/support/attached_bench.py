"""cocotb tests of the attached checker. htmtwin's own bench stands in for a user's stimulus."""

import json
import os
from pathlib import Path

import cocotb
from block_designs import random_workload
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from own_rtl import small_word_stage

from htmtwin.design import load_design
from htmtwin.hdl.top import build_interface
from htmtwin.sim.attach import Checker
from htmtwin.sim.bench.cocotb_bench import Bench
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.scoreboard import Scoreboard
from htmtwin.sim.stimulus.kinds import traffic_for
from htmtwin.sim.stimulus.steps import FrameBatch, Step

TINY = load_design("tiny")


async def outcome(dut, core, steps, **options):
    """The checker's verdict or complaint. `steps` is given the bench's own scoreboard."""
    bench, scoreboard = Bench(dut, core.channels), Scoreboard(core)
    await bench.play(core.burst(Step(reset_cycles=2)))
    try:
        async with Checker(dut, core, **options) as checker:
            for step in steps(scoreboard.oracle):
                scoreboard.judge(step, await bench.play(core.burst(step, 300)))
    except AssertionError as error:
        return str(error)
    return f"{checker.result.verdict} {checker.result.frames}"


def note(found):
    Path(os.environ["OUTCOMES"]).write_text(json.dumps(found))


@cocotb.test()
async def frames(dut):
    dut.fault.value = 0
    Clock(dut.clk, 10, "ns").start()
    core, workload = FrameCore(build_interface(TINY)), random_workload(TINY, 3, 2)
    train, test = core.batches(workload)
    found = {
        "random": await outcome(dut, core, lambda oracle: traffic_for(core, oracle, workload, 0).steps(1)),
        "idle": await outcome(dut, core, lambda _: []),
        # The block ends as soon as the last beat is in.
        "early": await outcome(dut, core, lambda _: [Step(FrameBatch.matching(test.images[:1]), cut_at=45)]),
    }
    for fault in range(1, 5):
        dut.fault.value = fault
        await ClockCycles(dut.clk, 1)
        found[fault] = await outcome(dut, core, lambda _: [Step(train), Step(test, reset_cycles=3)], timeout=50)
    note(found)


@cocotb.test()
async def words(dut):
    Clock(dut.clk, 10, "ns").start()
    core, workload = small_word_stage()
    other, _ = small_word_stage()
    other.contents.lexicon[:] = other.contents.lexicon[::-1].copy()
    found = {
        "other lexicon": await outcome(dut, other, lambda _: [Step(workload)]),
        "random": await outcome(dut, core, lambda oracle: traffic_for(core, oracle, workload, 0).steps(1)),
    }
    note(found)
