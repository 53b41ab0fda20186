import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from htmtwin.analog.corners import CORNERS
from htmtwin.analog.crossbar.chip import programmed_chip
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.subcircuit import definition
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.analog.netlist import GROUND, Bench, Source, TextInstance
from htmtwin.analog.spice import simulate
from htmtwin.design import load_design
from htmtwin.design.analog import Analog
from htmtwin.sim.circuits.crossbar_trials import write_trial

OXIDE, THINNEST, THICKEST = 5e-9, 3.3e-9, 4.9e-9


@pytest.fixture(scope="module")
def device():
    return load_device("skywater", {"stuck_fraction": 0})


def amps(filament, volts):
    return 6.14e-5 * math.exp(-(OXIDE - filament) / (OXIDE - 4.7249e-9)) * math.sinh(volts / 0.43)


def foundry_model(volts, seconds, filament):
    """The published equations in their own units, for a steady voltage."""

    def slopes(_, state):
        filament, kelvin = min(max(state[0] * 1e-9, THINNEST), THICKEST), state[1]
        field = (16.5 - 1.25 * ((OXIDE - filament) / 1e-9) ** 3) * 0.25e-9 / OXIDE * volts
        thermal = 1.380649e-23 * kelvin / 1.602177e-19
        speed = 150 * (math.exp((field - 1.501) / thermal) - math.exp((-field - 1.5) / thermal))
        return speed * 1e9, volts * amps(filament, volts) / 3.1825e-16 - (kelvin - 300) / 0.23e-9

    return solve_ivp(slopes, (0, seconds), [filament * 1e9, 300], "Radau", rtol=1e-7).y[0, -1] * 1e-9


@pytest.mark.parametrize(
    "pulses", [[(-1.2, 1e-6)], [(-1.5, 1e-7)], [(-1.5, 1e-6), (1.3, 2e-5)]], ids=["gentle", "hard", "set again"]
)
def test_the_subcircuit_follows_the_foundrys_equations(device, pulses):
    points, filament = [(0.0, 0.0)], THICKEST
    for volts, seconds in [*pulses, (0.2, 1e-7)]:
        points += [(points[-1][0] + 1e-10, volts), (points[-1][0] + seconds, volts)]
        filament = foundry_model(volts, seconds, filament)
    part, stop_s = TextInstance("cell", definition(device.spice), ("top", GROUND)), points[-1][0]
    bench = Bench("cell", Analog(), (part,), (Source("top", tuple(points)),), (), stop_s, stop_s / 2000, 27.0)
    assert THINNEST < filament < 0.95 * THICKEST
    assert simulate(replace(bench, options="reltol=1e-4")).amps["top"][-1] == pytest.approx(
        amps(filament, 0.2), rel=0.02
    )


def test_the_foundrys_pulses_switch_it_from_end_to_end(device):
    ends = [amps(filament, 0.2) / 0.2 * 1e6 for filament in (THINNEST, THICKEST)]
    assert [device.g_min_us, device.g_max_us] == pytest.approx(ends, rel=0.01)


def test_the_write_path_erases_programs_and_verifies_it_at_a_low_supply(device):
    plan = Plan(load_design("crossbar-tiny"), device)
    chip = programmed_chip(plan, np.full((plan.design.code_bits, plan.classes), -1), 0)
    found = write_trial(chip, Tile(0, (0,), (0,), live=True))(CORNERS[1])
    assert (found.comparison.first, found.comparison.passed) == (None, True)
    assert found.details["pulses_per_pair"] >= 1
