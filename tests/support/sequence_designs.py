"""Small designs with a sequence memory, and steps for them."""

import numpy as np

from htmtwin.data.steps import pack_steps
from htmtwin.design import load_design, parse_design

# Between them: every optional part, more and fewer synapses than active columns, and sizes that are no power of two.
DESIGNS = {
    "sequence-tiny": load_design("sequence-tiny"),
    "anomaly-tiny": load_design("anomaly-tiny"),
    "no-pooler": parse_design(
        {
            "encoder": {"kind": "symbol", "buckets": 5, "width": 3},
            "memory": {"segments": 4, "synapses": 5, "activation": 2, "matching": 2, "initial": 3, "punishment": 2},
            "alarm": {"short_steps": 1, "long_steps": 1, "deviations": 0, "quiet_steps": 1, "warm_up": 0},
        }
    ),
}


def random_state(design, generator):
    return {name: generator.integers(low, high + 1, shape) for name, (shape, low, high) in design.state_layout.items()}


def sentences(lines):
    """Frames for sequences of symbols, whose letters count from A."""
    symbols = [ord(letter) - ord("A") for line in lines for letter in line]
    return pack_steps(symbols, 0, np.isin(np.arange(len(symbols)) + 1, np.cumsum([len(line) for line in lines])))
