"""What a run of the whole circuit gives, whether ngspice or the fast model ran it."""

from dataclasses import dataclass

import numpy as np

from htmtwin.analog.corners import Corner
from htmtwin.analog.netlist import Waves, numbered
from htmtwin.analog.paper.benches import CLEAR_FRAMES, sample_times, supply_v
from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Floats, Ints

UNDEFINED = -1
LOGIC_LOW, LOGIC_HIGH = 0.3, 0.7


@dataclass(frozen=True)
class Readout:
    """Each stage's values, one row per frame."""

    codes: Ints  # (frames, columns)
    counters: Ints  # (training frames, columns): those of the frame's class, after its update
    templates: Ints  # (test frames, classes, columns)
    matches: Ints  # (test frames, classes, columns)
    scores: Ints  # (test frames, classes)

    @property
    def winners(self) -> Ints:
        return np.asarray(self.scores.argmin(axis=1))

    def stages(self) -> dict[str, Ints]:
        """The values under the names that a report uses."""
        later = {"template": self.templates, "xnor": self.matches, "score": self.scores, "winner": self.winners}
        return {"sdr": self.codes, "counters": self.counters, **later}


def logic(volts: Floats, high_v: float) -> Ints:
    """0 or 1, or `UNDEFINED` for a voltage between the logic levels."""
    return np.select([volts < LOGIC_LOW * high_v, volts > LOGIC_HIGH * high_v], [0, 1], UNDEFINED)


def read_chain(plan: Plan, waves: Waves, frames: int, labels: Ints, corner: Corner) -> Readout:
    """Read `chain_bench`'s voltages as a meter would: against the supply, which all the levels follow."""
    classes, columns, trained = plan.design.classes, plan.design.code_bits, len(labels)
    high, times = supply_v(plan, corner), sample_times(plan, max(frames, trained + 1), CLEAR_FRAMES)

    def per_cell(name: str) -> Floats:
        nodes = [node for label in range(classes) for node in numbered(f"{name}{label}_", columns)]
        return waves.sample(nodes, times).reshape(len(times), classes, columns)

    tested = slice(trained, frames)
    return Readout(
        codes=logic(waves.sample(list(numbered("code", columns)), times[:frames]), high),
        counters=plan.counters(per_cell("level")[np.arange(trained) + 1, labels] / corner.supply),
        templates=logic(per_cell("template")[tested], high),
        matches=logic(per_cell("match")[tested], high),
        scores=plan.scores(waves.sample(list(numbered("score", classes)), times[tested]) / high),
    )
