"""Plots of what ngspice computed."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from htmtwin.analog.devices.reference import DEVICE_BENCHES, MODELS, Reference
from htmtwin.analog.netlist import Bench, Waves
from htmtwin.analog.paper.benches import CLEAR_FRAMES, sample_times
from htmtwin.analog.paper.block_benches import RAMP_FRAMES, Staircase
from htmtwin.analog.paper.plan import Plan
from htmtwin.plots import save_figure

PLOTS = ("hysteresis", "transfer", "staircase", "chain")


def draw_all(
    plan: Plan, benches: Mapping[str, Bench], waves: Mapping[str, Waves], trained: int, folder: Path
) -> list[Path]:
    """Draw each of `PLOTS` whose simulations converged."""
    figures = {"hysteresis": hysteresis(benches, waves)} if DEVICE_BENCHES.keys() <= waves.keys() else {}
    figures |= {"transfer": transfer_curves(plan, waves["transfer"])} if "transfer" in waves else {}
    figures |= {"staircase": staircase(plan, waves["staircase"])} if "staircase" in waves else {}
    figures |= {"chain": chain(plan, waves["chain"], trained)} if "chain" in waves else {}
    return [save_figure(figure, folder / f"{name}.png") for name, figure in figures.items()]


def hysteresis(benches: Mapping[str, Bench], waves: Mapping[str, Waves]) -> Figure:
    """Each model's current and state against its voltage, with SciPy's integration as dots."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    for model, (loop, state) in zip(MODELS, figure.subplots(2, 2, sharex=True).T, strict=True):
        for name in (name for name, (of, _) in DEVICE_BENCHES.items() if of == model):
            volts, bench = waves[name].volts["drive"], benches[name]
            loop.plot(volts, waves[name].amps["drive"] * 1e6, "C0")
            state.plot(volts, waves[name].states["device"], "C0")
            expected = Reference(bench.analog.device).integrate(bench.sources[0])
            state.plot(np.array(bench.sources[0].points)[::4, 1], expected[::4], "C1.")
        loop.set(title=model, ylabel="current (µA)")
        state.set(xlabel="voltage (V)", ylabel="state x")
        state.legend(["ngspice", "SciPy"])
    return figure


def transfer_curves(plan: Plan, waves: Waves) -> Figure:
    figure, volts = Figure(figsize=(11, 3.4), layout="constrained"), waves.volts
    comparator, adder, inverter = figure.subplots(1, 3)
    comparator.axvspan(0, plan.dead_band_v * 1e3, color="0.9", label="dead band")
    lead, mean, code = waves.sample(["lead", "mean", "code0"], sample_times(plan, RAMP_FRAMES)).T
    comparator.plot((lead - mean) * 1e3, code, ".-")
    comparator.set(title="Inhibition comparator", xlabel="lead over the mean (mV)", ylabel="output (V)")
    comparator.legend()
    adder.plot(volts["level"], volts["raised"], label="+Δ")
    adder.plot(volts["level"], volts["lowered"], label="−Δ")
    adder.set(title="Adder", xlabel="level (V)", ylabel="sum (V)")
    adder.legend()
    inverter.plot(volts["logic"], volts["inverted"])
    inverter.set(title="The XNOR's low-trip inverter", xlabel="input (V)", ylabel="output (V)")
    return figure


def staircase(plan: Plan, waves: Waves) -> Figure:
    stairs = Staircase.of(plan)
    level, total = waves.sample(["level0_0", "sum0_0"], stairs.sample_times(plan)).T
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.step(np.arange(len(level)), level, where="mid", label="level read")
    axes.plot(np.arange(1, len(level)), total[:-1], "x", label="sum that was written")
    axes.plot(stairs.held + 1, level[stairs.held + 1], "o", fillstyle="none", label="after a long read and power-off")
    axes.axhline(plan.level_v(plan.threshold_level - 0.5), color="0.5", linestyle=":", label="threshold")
    axes.set(title="The memory cell, stepped by its own adder", xlabel="writes", ylabel="voltage (V)")
    axes.legend(fontsize="small")
    return figure


def chain(plan: Plan, waves: Waves, trained: int) -> Figure:
    """The first column and class through the whole chain."""
    rows = {
        "phases": ("clear", "zero", "read", "write0", "set_n0"),
        "pooler": ("overlap0", "mean0"),
        "code": ("code0",),
        "memory": ("level0_0", "sum0_0"),
        "template": ("template0_0",),
        "matcher": ("match0_0", "score0"),
    }
    figure = Figure(figsize=(11, 8), layout="constrained")
    for axes, (name, nodes) in zip(figure.subplots(len(rows), sharex=True), rows.items(), strict=True):
        axes.axvspan(*np.cumsum([CLEAR_FRAMES, trained]) * plan.design.analog.frame_s * 1e6, color="0.94")
        for node in nodes:
            axes.plot(waves.time * 1e6, waves.volts[node], linewidth=1, label=node)
        axes.set_ylabel(f"{name} (V)")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    axes.set_xlabel("time (µs)")
    figure.suptitle("The whole chain: a frame that clears, training frames (shaded) and test frames")
    return figure
