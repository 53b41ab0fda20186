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

# Four overlapping windows, each a bank of its own, with six rows a tile.
DESIGN = with_keys(load_design("digits-tiny"), {"pooler.window": 6, "pooler.stride": 4, "pooler.border": 0})
TILES = Tiles(4, (4, 2), 4, zero_clocks=6, phase_clocks=4, pulse_clocks=2, clear_clocks=2, margin=10, learns=True)
CODES = np.array([[1, 9, 3], [2, 15, 0], [0, 7, 8], [4, 0, 15]])  # the sums are 7, 31 and 26


def golden_model():
    golden = RecognizerPipeline(DESIGN)
    golden.learn(np.random.default_rng(2).integers(16, size=(3, 10, 10)), np.arange(3))
    return golden


def run(dut, bench, *helpers):
    simulator = Simulator(dut)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    for helper in helpers:
        simulator.add_testbench(helper, background=True)
    simulator.run()


def rows_after(ctx, pins, geometry, held):
    """The code bits that the row drivers hold after this clock."""
    low, high = geometry.tiles.address_lines
    load, held = ctx.get(pins.load), set(held)
    assert not load or (ctx.get(pins.read) and not ctx.get(pins.wake | pins.clear))
    for bank in range(len(geometry.banks)):
        lines = ctx.get(pins.address) >> bank * (low + high)
        rows = [row for row in range(geometry.tile_rows) if lines >> row % low & lines >> low + row // low & 1]
        held |= {
            tile * geometry.tile_rows + row for tile in geometry.tiles_of(bank) if load >> tile & 1 for row in rows
        }
    return set() if ctx.get(pins.clear) else held


@pytest.mark.parametrize(("share", "pulse_clocks"), [(0, 1), (32, 1), (128, 3), (256, 2)])
def test_each_class_gets_its_own_random_share_of_the_active_rows_and_a_fair_coin(share, pulse_clocks):
    geometry = CrossbarGeometry(load_design("crossbar-tiny"), Tiles(4, (4, 2), 3, 3, 3, pulse_clocks, 2, 5, True))
    memory, active, rounds, pulses = CrossbarMemory(geometry), range(0, 32, 2), 60, []

    async def tiles(ctx):
        held = set()
        while True:
            held = rows_after(ctx, memory, geometry, held)
            pulses.append((ctx.get(memory.select), "".join(w for w in WRITES if ctx.get(getattr(memory, w))), held))
            await ctx.tick()

    async def bench(ctx):
        for port, value in ((memory.share, share), (memory.correct, 1), (memory.label, 2), (memory.rival, 0)):
            ctx.set(port, value)
        bits = memory.bits[0]
        await ctx.tick().repeat(3)
        for ended in [memory.rescan, memory.corrected] * rounds:
            for port, index in [*((bits.valid, index) for index in active), (bits.done, 0)]:
                ctx.set(bits.payload.index, index)
                ctx.set(port, 1)
                await ctx.tick()
                ctx.set(port, 0)
            await ctx.tick().until(ended)

    run(memory, bench, tiles)
    pulses = [(*pins, len(list(clocks))) for pins, clocks in itertools.groupby(pulses) if pins[1]]
    raised, lowered = pulses[::2], pulses[1::2]
    assert {each[:2] for each in raised} == {(4, "set_plus"), (4, "reset_minus")}
    assert {each[:2] for each in lowered} == {(1, "reset_plus"), (1, "set_minus")}
    assert all(rows <= set(active) and clocks == pulse_clocks for *_, rows, clocks in pulses)
    counts = [sum(len(each[2]) for each in writes) for writes in (raised, lowered)]
    counts.append(sum(len(up[2] & down[2]) for up, down in zip(raised, lowered, strict=True)))
    chance = share / 256
    assert np.array(counts) / (rounds * len(active)) == pytest.approx([chance, chance, chance**2], abs=0.05)
    assert sum(each[1].startswith("set") for each in pulses) == pytest.approx(rounds, abs=20)


def play(design, frames, images, taking):
    """Send frames of (beats, label or None). Gives the results, each read's clock and rows, and the classes written."""
    geometry, random = CrossbarGeometry(design, TILES), np.random.default_rng(0)
    core, results, reads, selected = CrossbarCore(geometry, golden_model().state), [], [], []

    async def tiles(ctx):
        held, last_phase = set(), 0
        for clock in itertools.count():
            held = rows_after(ctx, core, geometry, held)
            # The last bit is valid only at the end of a read, and the others only in its last phase.
            last_phase = (last_phase + 1) * (ctx.get(core.hold) == 0b111)
            codes = CODES ^ (15 if not last_phase else last_phase < TILES.phase_clocks)
            ctx.set(core.codes, sum(int(code) << 4 * place for place, code in enumerate(codes.flat)))
            reads.extend([(clock, sorted(held))] if last_phase == TILES.phase_clocks else [])
            selected.append(ctx.get(core.select))
            ctx.set(core.results.ready, bool(random.random() < taking))
            if ctx.get(core.results.valid & core.results.ready):
                result = ctx.get(core.results.payload)
                results.append((result.value, result.flags.as_bits()))
            await ctx.tick()

    async def bench(ctx):
        ctx.set(core.beats.valid, 1)
        for image, (beats, label) in zip(images, frames, strict=True):
            for beat, pixels in enumerate(np.resize(image, (beats, design.lanes)).tolist()):
                tags = {"last": beat == beats - 1, "train": label is not None, "label": label or 0}
                ctx.set(core.beats.payload, {"pixels": pixels, **tags})
                await ctx.tick().until(core.beats.ready)
        ctx.set(core.beats.valid, 0)
        await ctx.tick().repeat(core.interface.max_stall_cycles // 4)
        address = int(geometry.addresses.of("bank0", 0, 0))
        ctx.set(core.commands.payload, {"address": address, "operation": Operation.READ})
        ctx.set(core.commands.valid, 1)
        await ctx.tick().until(core.replies.valid)
        assert ctx.get(core.replies.payload.refused)

    run(core, bench, tiles)
    return results, reads, [select for select, _ in itertools.groupby(selected) if select]


def test_results_keep_their_order_under_stalls_and_malformed_frames_touch_no_device():
    golden, whole = golden_model(), DESIGN.frame_beats
    # Beats, label or None to match, and the flags owed. Label 1 leads by 5, and label 2 trails.
    frames = [(whole, None, 0), (3, 1, Flag.TRAIN | Flag.SHORT), (whole, 1, Flag.TRAIN), (whole, None, 0)]
    frames += [(whole, 3, Flag.TRAIN | Flag.UNKNOWN_LABEL), (whole + 1, None, Flag.LONG), (whole, 2, Flag.TRAIN)]
    frames += [(whole, None, 0)] * 12
    images = np.random.default_rng(0).integers(16, size=(len(frames), 10, 10))
    images[[9, 10, 14]], images[12, 1:] = 0, 0  # the shortest scans
    results, reads, written = play(DESIGN, [frame[:2] for frame in frames], images, 0.3)
    assert results == [(value, flags) for *_, flags in frames for value in ([0] if flags else [7, 31, 26, 1])]
    assert written == [2, 4, 4, 2]
    expected = [
        golden.train(image[None], np.array([label])) if flags else golden.match(image[None])
        for image, (_, label, flags) in zip(images, frames, strict=True)
        if flags in (0, Flag.TRAIN)
    ]
    assert [rows for _, rows in reads] == [np.flatnonzero(each["sdr"]).tolist() for each in expected]


def test_frames_back_to_back_cost_a_clock_a_pixel_and_one_read():
    images = np.random.default_rng(1).integers(16, size=(6, 10, 10))
    _, reads, _ = play(DESIGN, [(DESIGN.frame_beats, None)] * len(images), images, 1)
    outlines = np.count_nonzero(golden_model().match(images)["coincidence"], axis=1)
    blank_rows = np.diff([clock for clock, _ in reads]) - (outlines[1:] + DESIGN.pooler.patch // 2 + TILES.read_clocks)
    assert blank_rows.tolist() == [0, 1, 0, 0, 0]
