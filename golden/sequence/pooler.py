"""The spatial pooler: overlaps, k winners and Hebbian learning of permanences."""

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compiled import compiled
from htmtwin.design.sequence import IDLE_BITS, SequenceDesign

MOST_IDLE = (1 << IDLE_BITS) - 1


def pool_runs(design: SequenceDesign) -> Ints:
    """For each synapse and column, the run of inputs that the synapse looks into."""
    masks = np.array(design.pool_masks)[:, :, None]
    parities = np.bitwise_count(masks & 2 * np.arange(design.columns) + 1) & 1
    return np.asarray((parities << np.arange(masks.shape[1])[:, None]).sum(axis=1), dtype=np.int16)


def pool(design: SequenceDesign, runs: Ints, state: dict[str, Ints], inputs: Ints, learn: bool) -> Ints:
    """Each step's winning columns: area by area, and in an area the best first."""
    pooler = design.pooler
    assert pooler is not None
    winners = np.empty((len(inputs), pooler.areas, pooler.active // pooler.areas), dtype=np.int64)
    idle = state["idle"] if pooler.boost else np.zeros(design.columns, dtype=np.int64)
    rule = pooler.connected, pooler.increment, pooler.decrement, pooler.lowest, pooler.highest, pooler.boost
    _pool(inputs, runs, state["pool"].T, idle, pooler.thinning, rule, learn, winners)
    return winners.reshape(len(inputs), pooler.active)


@compiled
def _pool(
    inputs: Ints, runs: Ints, pool: Ints, idle: Ints, thinning: int, rule: tuple[int, ...], learn: bool, winners: Ints
) -> None:
    """`runs` and `pool` have a row for each synapse, so that one active input adds to all the overlaps at once."""
    connected, increment, decrement, lowest, highest, boost = rule
    size, columns = pool.shape
    _, areas, share = winners.shape
    overlaps, is_active = np.empty(columns, dtype=np.int16), np.zeros(size * thinning, dtype=np.bool_)
    scores, least = np.empty(share, dtype=np.int64), np.int16(connected)
    for step in range(len(inputs)):
        overlaps[:] = 0
        for bit in inputs[step]:
            run, looks_at, permanences = np.int16(bit // size), runs[bit % size], pool[bit % size]
            for column in range(columns):
                overlaps[column] += np.int16((looks_at[column] == run) & (permanences[column] >= least))
        for area in range(areas):
            ranked = winners[step, area]
            scores[:] = -1
            for column in range(area, columns, areas):
                score, place = (np.int64(overlaps[column]) << IDLE_BITS) + boost * idle[column], share - 1
                if score > scores[place]:
                    while place and score > scores[place - 1]:
                        scores[place], ranked[place] = scores[place - 1], ranked[place - 1]
                        place -= 1
                    scores[place], ranked[place] = score, column
        if not learn:
            continue
        for column in range(columns if boost else 0):
            idle[column] = min(idle[column] + 1, MOST_IDLE)
        is_active[inputs[step]] = True
        for column in winners[step].ravel():
            idle[column] = 0
            for synapse in range(size):
                change = increment if is_active[runs[synapse, column] * size + synapse] else -decrement
                pool[synapse, column] = max(lowest, min(highest, pool[synapse, column] + change))
        is_active[inputs[step]] = False
