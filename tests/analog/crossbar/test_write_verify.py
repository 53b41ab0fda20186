import numpy as np
import pytest
from crossbars import IDEAL, SUBCIRCUIT, random_chip

from htmtwin.analog.corners import NOMINAL
from htmtwin.analog.crossbar.host import Host, hosting
from htmtwin.analog.crossbar.scatter import landing_errors
from htmtwin.analog.crossbar.tile import SIDES, Tile
from htmtwin.analog.crossbar.write_verify import ACCEPTED_STEPS, Pair, program
from htmtwin.sim.circuits.crossbar_trials import write_trial

LIVE = Tile(3, (5,), (0, 1), live=True)


def programmed(plan, goal, start=(0, 0), speed=1, seed=0):
    """Whether one pair of soft-bounds devices, without a circuit, is accepted, and its level in fine steps."""
    shares, random = np.array(start, dtype=float), np.random.default_rng(seed)

    def read():
        noise = random.normal(0, plan.device.read_noise * plan.g_max / plan.g_span, 2)
        return np.floor([(1 - np.diff(shares + noise)[0]) * plan.zero_code]).clip(0, 2 * plan.zero_code - 1)

    def write(_, kind, pulses):
        action, side = kind.split("_")
        left = (1 - plan.device.step) ** (speed * pulses)
        shares[SIDES.index(side)] = shares[SIDES.index(side)] * left + (action == "set") * (1 - left)

    [accepted] = program(plan, [Pair(plan, goal, ACCEPTED_STEPS)], read, write)
    return accepted, -np.diff(shares)[0] * plan.zero_code


@pytest.mark.parametrize(
    ("settings", "pair"),
    [
        ({}, {"speed": 0.2}),
        ({}, {"speed": 5}),
        ({}, {"start": (0.3, 0.3)}),
        ({"step": 0.001}, {}),
        ({"read_noise": 0.06}, {}),
    ],
    ids=["slow", "fast", "badly erased", "tiny steps", "noisy reads"],
)
def test_the_algorithm_reaches_every_level_of_the_span(settings, pair):
    plan = random_chip(IDEAL | settings).plan
    for seed, goal in enumerate(np.linspace(-15.5, 15.5, 21)):
        assert programmed(plan, goal, **pair, seed=seed) == (True, pytest.approx(goal, abs=1.75))


def test_the_algorithm_gives_up_on_a_device_that_does_not_move():
    assert programmed(random_chip(IDEAL).plan, 8, speed=0) == (False, 0)


def test_a_pulse_misses_by_the_spread_that_the_user_gave(tmp_path):
    (tmp_path / "mine.csv").write_text("target_us,read_us\n2,1\n2,3\n50,35\n50,45\n")
    cases = [
        (random_chip({"programming": {1: [0, 4]}}), 20e-6, 2e-6),
        (random_chip(device=tmp_path / "mine.csv"), 45e-6, 5e-6),
    ]
    for chip, level, spread in cases:
        errors = landing_errors(chip.plan, level, np.random.default_rng(0))
        assert (errors.mean(), errors.std()) == pytest.approx((0, spread), rel=0.1)


def test_ngspices_devices_keep_a_pulses_error_and_have_read_noise():
    chip = random_chip({"programming": {1: [3]}, "read_noise": 0.1, "stuck_fraction": 0})
    chip.conductance[...] = chip.plan.g_mid
    with hosting(chip, LIVE, NOMINAL) as host:
        host.write("set_minus", [1], LIVE.rows)
        first, second = (host.measure(scattered=True) - host.measure() for _ in range(2))
        assert (np.abs(first) > 5e-8).tolist() == [[[False, False], [False, True]]]
        assert second == pytest.approx(first, abs=5e-8)
        assert np.ptp([host.read(LIVE.rows, verifying=True)[0] for _ in range(4)]) >= 2


def test_the_trial_writes_noisy_devices_from_end_to_end(monkeypatch):
    measure, seen, chip = Host.measure, [], random_chip()
    monkeypatch.setattr(Host, "measure", lambda *host, **how: seen.append(measure(*host, **how)) or seen[-1])
    finding = write_trial(chip, LIVE)(NOMINAL)
    assert finding.comparison.passed, finding.comparison.first
    assert np.subtract(*seen[-1][0]) / chip.plan.g_span == pytest.approx([1, -0.2], abs=0.12)


@pytest.mark.parametrize(
    ("speed", "settings", "failure"),
    [("1e-6", {}, None), ("1e-2", {}, "write-verify gave up"), ("1e-6", {"g_max_us": 62}, "write-verify gave up")],
    ids=["sound", "it has only two levels", "it stops at 80% of the span"],
)
def test_a_device_must_take_the_levels_that_the_fast_model_assumes(tmp_path, monkeypatch, speed, settings, failure):
    monkeypatch.setattr("htmtwin.analog.crossbar.write_verify.MOST_TRIES", 10)  # saves time
    (tmp_path / "mine.cir").write_text(SUBCIRCUIT.replace("I=1e-6*", f"I={speed}*"))
    chip = random_chip({"programming": {1: [0.5]}, **settings}, tmp_path / "mine.cir")
    first = write_trial(chip, LIVE)(NOMINAL).comparison.first
    assert (first and first.reason) == failure
