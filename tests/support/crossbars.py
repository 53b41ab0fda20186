import functools
from dataclasses import replace

import numpy as np

from htmtwin.analog.crossbar.chip import programmed_chip
from htmtwin.analog.crossbar.fast import ActiveRows
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.data import load_dataset
from htmtwin.design import load_design, with_keys
from htmtwin.models import train

IDEAL = {"stuck_fraction": 0, "programming_scale": 0, "read_noise": 0, "array.gain_error": 0, "array.wire_ohms": 0}

# Above 0.8 V the state x moves toward a bound, by about a tenth of the way in a 160 ns pulse of 1.5 V.
SUBCIRCUIT = """* A threshold memristor
.subckt my_rram top bottom params: g_off=2u g_on=50u
Bcurrent top bottom I=V(top,bottom)*({g_off}+({g_on}-{g_off})*V(x))
Bstate 0 x I=1e-6*(max(V(top,bottom)-0.8,0)*(1-V(x))
+ - max(V(bottom,top)-0.8,0)*V(x))
Cstate x 0 1p IC=0.5
.ends my_rram
"""


@functools.cache
def trained(preset="digits-tiny", **keys):
    design = with_keys(load_design(preset), {key.replace("__", "."): value for key, value in keys.items()})
    return train(design, load_dataset("sample"), calibrate=False)[0]


def digits_model():
    return trained("digits", training__epochs=3)


def two_tile_model():
    """For ngspice: two windows of two classes."""
    return trained(classes=2, image__width=12, hardware__lanes=4, pooler__window=8, memory__bits=5)


def random_chip(settings=None, device="rram", seed=0):
    """Full-height tiles, with counters as spread as a trained model's."""
    plan = Plan(load_design("digits"), load_device(device, settings))
    counters = np.random.default_rng(seed).normal(0, 16, (plan.design.code_bits, plan.classes))
    return programmed_chip(plan, counters.round().clip(-32, 31).astype(int), seed)


def with_part(build, name, **changes):
    """A block's builder, with one of its parts changed."""

    def broken(*arguments):
        block = build(*arguments)
        assert name in [part.name for part in block.parts]
        return replace(block, parts=tuple(replace(p, **changes) if p.name == name else p for p in block.parts))

    return broken


def one_frame(bits):
    return ActiveRows.of(np.array(bits, dtype=int), np.array([0, len(bits)]))
