import math
import re

import numpy as np
import pytest
from crossbars import SUBCIRCUIT
from scipy.integrate import solve_ivp

from htmtwin.analog.crossbar.chip import retained
from htmtwin.analog.crossbar.loading import load_device, with_settings
from htmtwin.analog.crossbar.subcircuit import measuring
from htmtwin.analog.crossbar.subcircuit.probe import probing
from htmtwin.analog.crossbar.subcircuit.translation import wrapped
from htmtwin.errors import InputError

# Linear dopant drift (Strukov et al., 2008) under the window of Biolek, Biolek and Biolkova, Radioengineering 18, 2009.
BIOLEK = """.SUBCKT drift + - state
.PARAMS r_low=1k r_high=20k, film=10nm mobility=10f order=2
.FUNC window(x,amps) = 1-(x-stp(-amps))**(2*order)
Gdrift 0 state VALUE={mobility*r_low/film**2*I(Gport)*window(V(state),I(Gport))}
Cstate state 0 1 IC=0.4
Gport + - VALUE={V(+,-)/(r_high-(r_high-r_low)*V(state))}
.ENDS
"""
# The same under the window of Joglekar and Wolf, Eur. J. Phys. 30, 2009, which holds a state that reaches an end.
JOGLEKAR = """.subckt drift top bottom params: r_low=100 r_high=16k k=1e4
Bx x 0 V=sdt(k*I(Rport)*(1-pow(2*V(x)-1,4)),0.4)
Rport top bottom R=r_high-(r_high-r_low)*V(x)
.ends
"""
# Yakopcic et al., IEEE Electron Device Letters 32, 2011.
YAKOPCIC = """.subckt generalised top bottom x
.params a=2m b=0.05 v_up=1.7 v_down=1.6 speed=4k knee=0.3
.func push(v) = if(v>v_up, speed*(exp(v)-exp(v_up)), if(v<-v_down, -speed*(exp(-v)-exp(v_down)), 0))
.func ease(v,x) {if(v>0, if(x<knee, 1, exp(knee-x)*(1-x)/(1-knee)),
+ if(x>1-knee, 1, exp(x+knee-1)*x/(1-knee)))}
B1 0 x I=push(V(top,bottom))*ease(V(top,bottom),V(x)) ; the state
C1 x 0 1
.ic V(x)=0.4
B2 top bottom I=a*V(x)*sinh(b*V(top,bottom))
.backanno
.ends
"""


def yakopcic_rate(x, volts):
    push = 4e3 * np.sign(volts) * max(math.exp(abs(volts)) - math.exp(1.7 if volts > 0 else 1.6), 0)
    room = 1 - x if volts > 0 else x
    return push * (1 if room > 0.7 else math.exp(room - 0.7) * room / 0.7)


PAPERS = {
    "biolek": (
        BIOLEK,
        0.012,
        lambda x, volts: 1e5 * volts / (20e3 - 19e3 * x) * (1 - (x - (volts < 0)) ** 4),
        lambda x: 1e6 / (20e3 - 19e3 * x),
    ),
    "joglekar": (
        JOGLEKAR,
        0.1,
        lambda x, volts: 1e4 * volts / (16e3 - 15.9e3 * x) * (1 - (2 * x - 1) ** 4),
        lambda x: 1e6 / (16e3 - 15.9e3 * x),
    ),
    "yakopcic": (YAKOPCIC, 5e-5, yakopcic_rate, lambda x: 2e3 * x * math.sinh(0.01) / 0.2),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """In this process, which saves starting a worker for each model."""
    monkeypatch.setattr(measuring, "run_jobs", lambda job, ages, **_: (each for each in enumerate(map(job, ages))))

    def load(text, name="mine.sub", **settings):
        (tmp_path / name).write_text(text)
        return load_device(tmp_path / name, settings)

    return load


def leaking(current):
    return SUBCIRCUIT.replace(".ends", f"Bleak x 0 I=1p*({current})\n.ends")


@pytest.mark.parametrize("paper", PAPERS)
def test_a_model_in_ltspices_dialect_follows_its_papers_equations(paper):
    (text, seconds, rate, conductance), state = PAPERS[paper], 0.4
    with probing(wrapped(text, paper), 0.2) as probe:
        for volts in (2, -2, -2):
            before = conductance(state)
            state = solve_ivp(lambda _, x, v: [rate(x[0], v)], (0, seconds), [state], args=(volts,), rtol=1e-8).y[0, -1]
            assert abs(conductance(state) / before - 1) > 0.1
            assert probe.pulse(volts, seconds) == pytest.approx(conductance(state), rel=0.01)


@pytest.mark.parametrize(("paper", "low", "high"), [("biolek", 53, 900), ("joglekar", 66, 250), ("yakopcic", 2, 95)])
def test_a_pulse_is_found_that_crosses_the_range_in_many_levels(load, paper, low, high):
    device = load(PAPERS[paper][0])
    assert (device.g_min_us < low, device.g_max_us > high) == (True, True)
    assert len(np.unique(np.rint(device.readings[:, 1] / device.g_max_us * 32))) >= 12
    assert device.retention.kept(86_400) == pytest.approx(1, abs=0.01)


def test_the_usual_pulse_is_kept_if_it_works_and_the_ports_may_be_either_way_round(tmp_path, load):
    device = load(f"A title\n{SUBCIRCUIT}V1 a 0 1\n.tran 1n 1u\n.end\n", "mine.txt")
    step = 1 - np.exp(-1e6 * 0.7 * 160e-9)
    assert (device.g_min_us, device.g_max_us, device.step) == pytest.approx((2, 50, step), rel=0.03)
    assert (device.set_v, device.reset_v, device.pulse_s) == (1.5, 1.5, 160e-9)
    turned = load(SUBCIRCUIT.replace("my_rram top bottom", "my_rram bottom top"), pulse_s=1e-6)
    with probing(turned.spice, 0.2) as probe:
        assert probe.read() < probe.pulse(turned.set_v, turned.pulse_s)
    assert turned.pulse_s == 1e-6


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("(V(a)-3)**3", -8),
        ("(V(a)-3)^2 + (V(a)-3)**0.5", 4),
        ("pwr(-2*V(a),3) + pwrs(-V(a),0.5)", 7),
        ("-V(a)**2 + 4k7/1meg*1e3 + 1mil*1e6", 29.1),
        ("limit(5*V(a),3,0) + uramp(-V(a)) + int(-2.5*V(a)) + sign(-V(a))", 0),
        ("table(V(a),0,0,2,10) + table(9*V(a),0,0,2,10)", 15),
        ("if(V(a)>0 & !(V(a)>2), 3, 4) + (V(a)==2 ? 10 : V(a)<=1 ? 20 : 30)", 23),
        ("{later}*'2*half(V(a))' * (1+log(e*V(a,0)", 14),
        ("boltz*(temp-kelvin)/echarge*1e3", 25.865),
        ("I(Rload)*1k + I(V1)*1k + V(copy) + V(twice)", 5),
    ],
)
def test_an_expression_has_ltspices_value(expression, expected):
    text = f""".params later={{early+1}} early=6
    .param half(x)='x/2'
    .subckt gain in out by=1
    E1 out 0 (in,0) by
    .ends
    .subckt probe top bottom
    V1 a 0 {{early-5}}
    Rload a 0 1k
    X1 a copy gain params: by=3
    X2 a twice gain by={{1+1}}
    G1 top bottom value={{V(top,bottom)*1u*(100+value())}}
    .func value() {expression}
    .ends"""
    with probing(wrapped(text, "mine.sub"), 0.2) as probe:
        assert probe.read() - 100 == pytest.approx(expected, abs=0.002)


def test_a_file_for_ngspice_keeps_ngspices_powers():
    text = ".subckt d a b\nV1 c 0 -2\nB1 a b I=V(a,b)*1u*(100+V(c)**3+2*pwr(V(c),2))\n.ends"
    with probing(wrapped(text, "mine.cir"), 0.2) as probe:
        assert probe.read() == pytest.approx(100)


@pytest.mark.parametrize(
    ("current", "left_of_2", "left_of_50"),
    [
        ("V(x)/1e-3", 2, 2),
        ("V(x)/2e5", 2, 2 + 48 * math.exp(-0.432)),
        ("(V(x)-0.5)/60", 26, 26),
        ("max(V(x)-0.4,0)/1", 2, 21.2),
        ("V(x)*(time>3e4)*(time<4e4)/1e4", 2, 2 + 48 / math.e),
    ],
    ids=["at once", "slow leak", "to the middle", "partly", "late and briefly"],
)
def test_what_is_left_after_a_day_is_measured(load, current, left_of_2, left_of_50):
    device = load(leaking(current))
    left = retained(device, np.array([device.g_min_us, device.g_max_us]) * 1e-6) * 1e6
    assert left == pytest.approx([left_of_2, left_of_50], abs=1.5)


def test_retention_follows_the_age_and_applies_beside_a_fit(tmp_path, load):
    (tmp_path / "leaky.cir").write_text(leaking("V(x)/100"))
    device = load("subcircuit: leaky.cir\nprogramming: {1: [1]}", "mine.yaml")
    kept = [device.retention.kept(each.retention_age) for each in (device, with_settings(device, {"age_s": 1}))]
    assert kept == pytest.approx([0, 0.99], abs=0.005)
    years = load(leaking("V(x)/3e8"), age_s=3e8)
    assert years.retention.kept(years.retention_age) == pytest.approx(1 / math.e, rel=0.02)
    with pytest.raises(InputError, match="past the oldest measurement"):
        with_settings(years, {"age_s": 4e8})


@pytest.mark.parametrize(
    ("old", "new", "settings", "message"),
    [
        ("max(V(top", "maxx(V(top", {}, r"line 4: the function maxx\(\) is neither .* did you mean 'max'"),
        ("{g_on}", "{g_top}", {}, "line 3: 'g_top' is not defined by any .param"),
        ("*V(x))\nB", "*V(y))\nB", {}, r"line 3: nothing is connected to the node of v\(y\)"),
        ("*V(x))\nB", "*I(Vx))\nB", {}, r"i\(vx\) names no element"),
        (".ends", "X1 x 0 clamp\n.ends", {}, "the subcircuit clamp is not in the file"),
        (".ends", "R1 x 0 {f(1)}\n.func f(x) {f(x)}\n.ends", {}, "uses itself"),
        (".ends", "D1 x 0 missing\n.ends", {}, "could not simulate the subcircuit.*missing"),
        ("-0.8", "-4.6", {}, "takes about 5 V to move both ways, but the write rails give at most 3 V"),
        ("I=1e-6*", "I=0*", {}, "stays at 26 µS"),
        ("- max(", "- 0*max(", {}, "must move both ways"),
        ("-0.8", "-0", {}, "does not hold its state while it is read"),
        ("I=V(top,bottom)*(", "I=max(V(top,bottom),0)*(", {}, "one way and -?0 µS the other"),
        ("g_off=2u g_on=50u", "g_off=0.1 g_on=1", {}, "the circuit serves"),
        ("-0.8", "-1.2", {"set_v": 1}, "pulses with set_v=1 do not move it both ways; set_v=1.5, reset_v=1.5 and"),
    ],
)
def test_the_real_cause_is_named(load, old, new, settings, message):
    with pytest.raises(InputError, match=message):
        load(SUBCIRCUIT.replace(old, new), **settings)


def test_a_device_that_conducts_less_one_way_keeps_the_range_that_both_ways_share(load):
    text = SUBCIRCUIT.replace("I=V(top,bottom)*(", "I=max(V(top,bottom),0.6*V(top,bottom))*(")
    assert load(text).g_max_us == pytest.approx(29, abs=1)
    with pytest.raises(InputError, match="conducts differently each way"):
        load(text, pulses={})


def test_a_file_of_several_devices_needs_a_name():
    both = SUBCIRCUIT + SUBCIRCUIT.replace("my_rram", "other").replace("50u", "70u")
    with pytest.raises(InputError, match="found my_rram, other; choose one with --set subcircuit_name"):
        wrapped(both, "mine.cir")
    assert "6.8e-05" in wrapped(both, "mine.cir", "OTHER")


@pytest.mark.parametrize(
    "line",
    [
        ".control",
        ".include other.cir",
        ".lib other.lib",
        "a1 top filesource",
        "n1 top bottom compiled",
        ".global vdd",
        'V1 y 0 pwl file="points.txt"',
        "V1 y 0 pwl(0 0) `echo`",
        "R1 y 0 {1} tc1={shell(1)}",
    ],
)
def test_a_subcircuit_can_run_no_command_and_open_no_file(line):
    with pytest.raises(InputError, match="line 7"):
        wrapped(SUBCIRCUIT.replace(".ends", f"{line}\n.ends"), "mine.cir")


def test_a_users_text_reaches_the_netlist_only_as_plain_names():
    text = SUBCIRCUIT.replace(".ends", "R`a` x/y .endc 1k\n.ends")
    text = wrapped(f"*#shell touch a\n.control\nshell touch b\n.endc\n{text}.func unused() {{shell}}", "mine.cir")
    assert not re.search("shell|`|x/y|endc", text)


def test_functions_that_double_again_and_again_are_refused():
    functions = "".join(f".func f{at + 1}(x) {{f{at}(x*x)}}\n" for at in range(40))
    with pytest.raises(InputError, match="past the limit"):
        wrapped(f".func f0(x) {{x}}\n{functions}{SUBCIRCUIT.replace('*V(x))', '*f40(V(x)))')}", "mine.cir")


def test_a_wild_voltage_such_as_newtons_method_tries_overflows_nothing():
    with probing(wrapped(".subckt d a b\nB1 a b I=1n*sinh(V(a,b))\n.ends", "mine.cir"), 1000) as probe:
        assert probe.read() == pytest.approx(1e6, rel=0.01)
