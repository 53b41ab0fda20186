"""Whether the fast model describes a design at all.

The model has no time, temperature or transistors in it, so it would score a circuit that does not work as if it did.
"""

import functools

import numpy as np

from htmtwin.analog.corners import NOMINAL
from htmtwin.analog.paper.chip import nominal_chip
from htmtwin.analog.paper.fast import check_assumptions
from htmtwin.analog.paper.plan import Plan
from htmtwin.design import BlockDesign, require_kind, with_keys
from htmtwin.design.analog import Analog, Variation
from htmtwin.errors import InputError
from htmtwin.progress import announce
from htmtwin.sim.circuits.checks import compare
from htmtwin.sim.circuits.paper.stimuli import Tile, cut_down, directed_blocks

LEAST_BIAS_V = 1e-3  # with the default `analog` keys, the circuit is known to work down to this
LEVEL_TOLERANCE, TRIP_TOLERANCE = 0.2, 0.3  # shares of a step, and of the bias


def require_fast_model(design: BlockDesign, jobs: int | None = None) -> None:
    """Refuse a design unless its circuit, built of perfect devices, does what the fast model says.

    For any but the default circuit, ngspice is asked. Imperfect devices are the model's own business.
    """
    check_assumptions(Plan(design))
    ratio = max(design.analog.device.on_off_ratio, Analog().device.on_off_ratio)
    perfect = {"classes": 1, "analog.variation": Variation().model_dump(), "analog.device.on_off_ratio": ratio}
    block = cut_down(Plan(require_kind(with_keys(design, perfect), BlockDesign)), 1, 1)
    if block.design.analog != Analog() or block.bias_v < LEAST_BIAS_V:
        _simulate(block, jobs)


@functools.cache
def _simulate(block: Plan, workers: int | None) -> None:
    from htmtwin.sim.circuits.jobs import Finding, findings_of  # the default circuit needs no PySpice
    from htmtwin.sim.circuits.paper.jobs import chip_jobs

    announce("This is not the default circuit, so ngspice first checks that the fast model describes it")
    images = directed_blocks(block)[1:3]
    tile = Tile(block, images, np.zeros(1, dtype=np.int64), 0, 0)
    findings = findings_of(list(chip_jobs(nominal_chip(block), tile, images, NOMINAL)), workers)
    checks = [check for each in findings for check in each.checks]
    if all(check.passed for check in checks):
        details = Finding(checks).details
        levels = [block.level_v(each - block.design.memory.lowest) for each in block.counters(details["level_v"])]
        checks = [
            compare("temporal_memory", "levels", levels, details["level_v"], within=LEVEL_TOLERANCE * block.step_v),
            compare("inhibition_block", "trip", block.bias_v, details["trip_v"], within=TRIP_TOLERANCE * block.bias_v),
        ]
    if wrong := next((check for check in checks if not check.passed), None):
        raise InputError(
            "the fast model does not describe this circuit, which fails in ngspice even with perfect devices: "
            f"{wrong.block}, {wrong.comparison.first}; `htmtwin analog` shows more"
        )
