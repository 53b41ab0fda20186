"""The crossbar's control logic alone, with the bench standing in for the tiles."""

import itertools

import numpy as np
import pytest
from amaranth.sim import Simulator

from htmtwin.design import load_design, with_keys
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.hdl.cores.crossbar.core import CrossbarCore
from htmtwin.hdl.cores.crossbar.geometry import WRITES, CrossbarGeometry, Tiles
from htmtwin.hdl.cores.crossbar.memory import CrossbarMemory
from htmtwin.hdl.interface import Flag, Operation


def run(dut, bench, *helpers):
    simulator = Simulator(dut)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    for helper in helpers:
        simulator.add_testbench(helper, background=True)
    simulator.run()


@pytest.mark.parametrize(("share", "pulse_clocks"), [(0, 1), (32, 1), (128, 3), (256, 2)])
def test_each_class_gets_its_own_random_share_of_the_active_rows_and_a_fair_coin(share, pulse_clocks):
    memory = CrossbarMemory(CrossbarGeometry(load_design("crossbar-tiny"), Tiles(4, 3, pulse_clocks, 5, True)))
    active, rounds, pulses = range(0, 32, 2), 60, []

    async def bench(ctx):
        for port, value in ((memory.share, share), (memory.correct, 1), (memory.label, 2), (memory.rival, 0)):
            ctx.set(port, value)
        bits = memory.bits[0]
        for _ in range(rounds):
            for port, index in [(memory.start, 0), *((bits.valid, index) for index in active), (bits.done, 0)]:
                ctx.set(bits.payload.index, index)
                ctx.set(port, 1)
                await ctx.tick()
                ctx.set(port, 0)
            seen = []
            while not ctx.get(memory.corrected):
                driven = "".join(name for name in WRITES if ctx.get(getattr(memory, name)))
                seen.append((ctx.get(memory.select), driven, ctx.get(memory.rows)))
                await ctx.tick()
            await ctx.tick()
            for (select, driven), clocks in itertools.groupby(seen, lambda pins: pins[:2]):
                rows = [pins[2] for pins in clocks]
                assert rows == ([0, *[rows[1]] * pulse_clocks, 0] if driven else [0] * len(rows))
                pulses.extend([(select, driven, rows[1])] if driven else [])

    run(memory, bench)
    raised, lowered = pulses[::2], pulses[1::2]
    assert {each[:2] for each in raised} == {(4, "set_plus"), (4, "reset_minus")}
    assert {each[:2] for each in lowered} == {(1, "reset_plus"), (1, "set_minus")}
    assert not any(rows & ~sum(1 << bit for bit in active) for *_, rows in pulses)
    counts = [sum(rows.bit_count() for *_, rows in each) for each in (raised, lowered)]
    counts.append(sum((up[2] & down[2]).bit_count() for up, down in zip(raised, lowered, strict=True)))
    chance = share / 256
    assert np.array(counts) / (rounds * len(active)) == pytest.approx([chance, chance, chance**2], abs=0.05)
    assert sum(driven.startswith("set") for _, driven, _ in pulses) == pytest.approx(rounds, abs=20)


def test_results_keep_their_order_under_stalls_and_malformed_frames_touch_no_device():
    design = with_keys(load_design("digits-tiny"), {"pooler.window": 6, "pooler.stride": 4, "pooler.border": 0})
    geometry, random = CrossbarGeometry(design, Tiles(4, 4, 2, 10, True)), np.random.default_rng(0)
    core, golden = CrossbarCore(geometry), RecognizerPipeline(design)
    codes = np.array([[1, 9, 3], [2, 15, 0], [0, 7, 8], [4, 0, 15]])  # the sums are 7, 31 and 26
    whole = design.frame_beats
    # Beats, label or None to match, and the flags owed. Label 1 leads by 5, and label 2 trails.
    frames = [(whole, None, 0), (3, 1, Flag.TRAIN | Flag.SHORT), (whole, 1, Flag.TRAIN), (whole, None, 0)]
    frames += [(whole, 3, Flag.TRAIN | Flag.UNKNOWN_LABEL), (whole + 1, None, Flag.LONG), (whole, 2, Flag.TRAIN)]
    images = random.integers(16, size=(len(frames), 10, 10))
    results, reads, selected = [], [], []

    async def tiles(ctx):
        while True:
            # The codes are valid only at the end of a read.
            ready = ctx.get(core.hold) == 0b111
            ctx.set(core.codes, sum(int(code) << 4 * place for place, code in enumerate(codes.flat)) if ready else 0)
            reads.extend([ctx.get(core.rows)] if ready else [])
            selected.append(ctx.get(core.select))
            ctx.set(core.results.ready, bool(random.random() < 0.1))
            if ctx.get(core.results.valid & core.results.ready):
                result = ctx.get(core.results.payload)
                results.append((result.value, result.flags.as_bits()))
            await ctx.tick()

    async def bench(ctx):
        ctx.set(core.beats.valid, 1)
        for image, (beats, label, _) in zip(images, frames, strict=True):
            for beat, pixels in enumerate(np.resize(image, (beats, design.lanes)).tolist()):
                tags = {"last": beat == beats - 1, "train": label is not None, "label": label or 0}
                ctx.set(core.beats.payload, {"pixels": pixels, **tags})
                await ctx.tick().until(core.beats.ready)
        ctx.set(core.beats.valid, 0)
        await ctx.tick().repeat(3 * core.interface.max_stall_cycles)
        ctx.set(core.commands.payload, {"address": counter_address, "operation": Operation.READ})
        ctx.set(core.commands.valid, 1)
        await ctx.tick().until(core.replies.valid)
        assert ctx.get(core.replies.payload.refused)

    counter_address = int(geometry.addresses.of("bank0", 0, 0))
    run(core, bench, tiles)
    assert results == [(value, flags) for *_, flags in frames for value in ([0] if flags else [7, 31, 26, 1])]
    assert [select for select, _ in itertools.groupby(selected) if select] == [2, 4, 4, 2]
    expected = [
        golden.train(image[None], np.array([label])) if flags else golden.match(image[None])
        for image, (_, label, flags) in zip(images, frames, strict=True)
        if flags in (0, Flag.TRAIN)
    ]
    assert reads == [sum(1 << int(bit) for bit in np.flatnonzero(each["sdr"])) for each in expected]
