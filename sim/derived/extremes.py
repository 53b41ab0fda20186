"""States and frames that take each stage of the golden model to its extremes.

The golden model tries a frame a hundred times sooner than a simulator does, and a state at no cost at all.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.hdl.interface import StateArray
from htmtwin.sim.cores.control import State
from htmtwin.sim.stimulus.patterns import extreme_arrays
from htmtwin.sim.stimulus.traffic import Traffic

FEW_NUMBERS = 8
# A stage, and one of its measures.
Objective = tuple[str, int]


class Situation(NamedTuple):
    """Frames or words, and the state that they meet."""

    batch: Any
    state: State


def extreme_situations(traffic: Traffic, first: State, arrays: Sequence[StateArray], tries: int) -> list[Situation]:
    """Climb by small changes to frames and to these `arrays`. Gives the best situations, in few states."""
    random, before = traffic.random, traffic.oracle.snapshot()
    best: dict[Objective, tuple[int, Situation]] = {}
    for attempt in range(tries):
        if attempt < tries // 20 or not best:
            situation = Situation(traffic.frames(1, well_formed=True), first)
        else:
            batch, state = [*best.values()][random.integers(len(best))][1]
            if arrays and random.random() < 0.3:
                situation = Situation(
                    batch, state | _changed(traffic, state, arrays[int(random.integers(len(arrays)))])
                )
            else:
                situation = Situation(traffic.varied(batch, 1), state)
        for objective, value in _measures(traffic, situation).items():
            if value > best.get(objective, (0,))[0]:
                best[objective] = value, situation
    situations = _in_few_states(traffic, first, best)
    traffic.oracle.restore(before)
    return situations


def frames_giving(traffic: Traffic, value: int, tries: int) -> Iterator[Any]:
    """For each stage of a few numbers, frames with which one of them is exactly `value`, if a climb finds any."""

    def gaps(batch: Any) -> dict[str, int]:
        stages = {stage: np.asarray(rows.values) for stage, rows in traffic.oracle.peek(batch)[0].items()}
        return {stage: int(abs(each - value).min()) for stage, each in stages.items() if 0 < each.size <= FEW_NUMBERS}

    starts = [traffic.frames(1, well_formed=True) for _ in range(tries // 20)]
    for stage in sorted({stage for batch in starts for stage in gaps(batch)}):
        gap, batch = min(((gaps(each).get(stage, np.inf), each) for each in starts), key=lambda found: found[0])
        for _ in range(tries):
            if not gap:
                yield batch
                break
            if (nearer := gaps(varied := traffic.varied(batch, int(gap))).get(stage, np.inf)) <= gap:
                gap, batch = nearer, varied


def _measures(traffic: Traffic, situation: Situation) -> dict[Objective, int]:
    """Each stage's largest and least value, and how many of its values are not 0, since the next stage may sum them."""
    traffic.oracle.restore(situation.state)
    stages = {stage: np.asarray(rows.values) for stage, rows in traffic.oracle.run_frames(situation.batch).items()}
    return {
        (stage, measure): int(value)
        for stage, values in stages.items()
        if values.size
        for measure, value in enumerate((values.max(), -int(values.min()), np.count_nonzero(values)))
    }


def _changed(traffic: Traffic, state: State, array: StateArray) -> State:
    """An array anew, at an extreme, with one slice at a limit, or as learning leaves it."""
    random, way = traffic.random, traffic.random.integers(8)
    values: Ints = state[array.name].copy()
    if way == 0:
        values = random.integers(array.lowest, array.highest + 1, values.shape)
    elif way == 1:
        patterns = [*extreme_arrays(random, array)]
        values = patterns[random.integers(len(patterns))]
    elif way == 2:
        traffic.oracle.restore(state)
        values = traffic.oracle.peek(traffic.frames(4, well_formed=True))[1][array.name]
    else:
        slices = np.moveaxis(values, int(random.integers(values.ndim)), 0)
        slices[random.integers(len(slices))] = random.choice([array.lowest, array.highest, 0])
    return {array.name: values}


def _in_few_states(traffic: Traffic, first: State, best: dict[Objective, tuple[int, Situation]]) -> list[Situation]:
    """A state is slow to load, so each serves all the objectives whose values keep their top bit in it."""
    states = [first, *(situation.state for _, situation in best.values())]
    serves = [
        {
            objective
            for objective, (value, situation) in best.items()
            if _measures(traffic, situation._replace(state=state)).get(objective, 0) >= 1 << value.bit_length() - 1
        }
        for state in states
    ]
    situations, left, chosen = [], set(best), 0
    while left:
        situations += [
            Situation(best[objective][1].batch, states[chosen]) for objective in sorted(serves[chosen] & left)
        ]
        left -= serves[chosen]
        chosen = int(np.argmax([len(each & left) for each in serves]))
    return situations
