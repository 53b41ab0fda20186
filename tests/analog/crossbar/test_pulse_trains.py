import numpy as np
import pytest

from htmtwin.analog.crossbar.loading import load_device
from htmtwin.errors import InputError


def train(rise=0.08, fall=0.08, pulses=50, cycles=1, noise=0.0, write_noise=0.0, seed=0):
    """Each pulse's number, its way and the conductance after it, for a device from 10 to 60 µS."""
    random, weight, rows = np.random.default_rng(seed), -1.0, []
    for way, step in [(1, rise), (-1, fall)] * cycles:
        for _ in range(pulses):
            weight += step * (way - weight + noise * random.normal())
            rows.append((len(rows) + 1, way, 35 + 25 * (weight + write_noise * step * random.normal())))
    return rows


def loaded(tmp_path, header, rows, **settings):
    (tmp_path / "train.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return load_device(tmp_path / "train.csv", settings)


ROWS = train()
PAIRS = [(at, up, down) for (at, _, up), (_, _, down) in zip(ROWS, ROWS[50:], strict=False)]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("pulse,conductance_us", [(at, g) for at, _, g in ROWS]),
        ("Time (s),Pulse #,R (kΩ)", [(at / 10, at, 1e3 / g) for at, _, g in ROWS]),
        ("n,type,read_us", [(at % 50, "SET" if way > 0 else "Reset", g) for at, way, g in ROWS]),
        ("Pulse,Potentiation (S),Depression (S)", [(at, up / 1e6, down / 1e6) for at, up, down in PAIRS]),
        ("Wafer 7,run 2\nPulse,Conductance\n-,µS", [(at, g) for at, _, g in ROWS]),
        ("LTD,LTP", [(down, up) for _, up, down in PAIRS]),
        ("pulse,Read voltage (mV),Current (uA)", [(at, 100, g / 10) for at, _, g in ROWS]),
        ("pulse,g", [(at, g) for at, _, g in ROWS[4::5]]),
    ],
)
def test_every_form_of_a_train_gives_the_same_device(tmp_path, header, rows):
    device = loaded(tmp_path, header, rows)
    found = device.g_min_us, device.g_max_us, device.step, device.pulses.asymmetry
    assert found == pytest.approx((10, 60, 0.08, 1), rel=0.01)
    assert device.pulses.noise + device.pulses.write_noise < 0.01


def test_a_train_gives_its_pulses_and_keys_override_it(tmp_path):
    rows = [(at, -1.2 if way > 0 else 1.4, 10, g) for at, way, g in ROWS]
    device = loaded(tmp_path, "pulse,Voltage (V),Width (us),G (uS)", rows, **{"pulses.step_spread": 0.5})
    assert (device.set_v, device.reset_v, device.pulse_s, device.pulses.step_spread) == (1.2, 1.4, 1e-5, 0.5)


def test_unequal_steps_and_both_noises_are_found(tmp_path):
    device = loaded(tmp_path, "pulse,g", [(at, g) for at, _, g in train(0.04, 0.2, 80, write_noise=0.05)])
    assert (device.step, device.pulses.asymmetry) == pytest.approx((0.008**0.5, 0.2), rel=0.1)
    rows = [(at, way, g) for at, way, g in train(cycles=20, noise=0.4, write_noise=0.8)]
    device = loaded(tmp_path, "pulse,direction,g", rows)
    assert (device.step, device.pulses.noise, device.pulses.write_noise) == pytest.approx((0.08, 0.4, 0.8), rel=0.15)


def test_several_devices_give_the_spread(tmp_path):
    steps = 0.1 * np.exp([-0.5, 0.5])
    rows = [(f"d{name}", at, g) for name, step in enumerate(steps) for at, _, g in train(step, step)]
    device = loaded(tmp_path, "device,pulse,g_us", rows)
    assert (device.step, device.pulses.step_spread) == pytest.approx((0.1, 0.5), rel=0.02)


def test_a_train_that_the_rule_misses_is_programmed_to_its_own_levels(tmp_path):
    late = [10 + 50 * (at / 50) ** 6 for at in range(51)]
    device = loaded(tmp_path, "pulse,g", enumerate([*late, *(70 - g for g in late)]))
    assert not device.learns_in_place
    assert (device.g_min_us, device.g_max_us) == pytest.approx((10, 60), rel=0.1)


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("pulse,g", [(at, g) for at, _, g in ROWS[:50]], "must both raise and lower"),
        ("pulse,g", [(at, 5) for at, _, _ in ROWS], "must both raise and lower"),
        ("pulse,Current (A)", [(at, g / 1e7) for at, _, g in ROWS], "give the read_v"),
        ("pulse,volts,g", [(at, way * (1 + at % 50 / 50), g) for at, way, g in ROWS], "vary in size"),
        ("pulse,first,second", ROWS, "unclear which"),
    ],
)
def test_a_train_that_cannot_be_used_says_why(tmp_path, header, rows, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, header, rows)
