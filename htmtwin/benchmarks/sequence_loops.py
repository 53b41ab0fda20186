"""docs/sequence-memory.md transcribed into plain loops. The golden model is tested against it, and timed beside it."""

from collections.abc import Mapping
from typing import Any

from htmtwin.arrays import Ints
from htmtwin.design.sequence import SequenceDesign


def draw(x: int) -> int:
    x ^= (x << 13) % 2**32
    x ^= x >> 17
    x ^= (x << 5) % 2**32
    return x ^ 0x9E3779B9


class PlainLoops:
    """It starts from a copy of `state`, and keeps each array as nested lists."""

    def __init__(self, design: SequenceDesign, state: Mapping[str, Ints]) -> None:
        self.design = design
        self.state: dict[str, Any] = {name: values.tolist() for name, values in state.items()}
        self.pools: list[list[int]] = [[] for _ in range(design.columns)]
        x = 0
        for synapse in range(design.pool_size):
            assert design.pooler is not None
            masks = [x := draw(x) for _ in range(design.pooler.thinning.bit_length() - 1)]
            for column, pool in enumerate(self.pools):
                run = sum((mask & (2 * column + 1)).bit_count() % 2 << bit for bit, mask in enumerate(masks))
                pool.append(run * design.pool_size + synapse)

    def step(self, value: int, time: int, end: bool, learn: bool) -> dict[str, list[int]]:
        """The records of one step."""
        encoder, stages = self.design.encoder, {}
        if encoder.kind == "symbol":
            bucket = min(value % 2 ** (encoder.buckets - 1).bit_length(), encoder.buckets - 1)
            columns = [bucket * encoder.width + i for i in range(encoder.width)]
        else:
            bucket = min(max(value, 0), 2**20 - 1) * encoder.buckets // 2**20
            columns = [bucket + i for i in range(encoder.width)]
        for i in range(encoder.time_width if encoder.time_bits else 0):
            columns.append(encoder.value_bits + (time * encoder.time_bits // 256 + i) % encoder.time_bits)
        if self.design.pooler:
            stages["encoding"] = [int(bit in columns) for bit in range(encoder.inputs)]
            columns = self._pool(set(columns), learn)
        stages |= {"columns": columns, **self._remember(columns, bucket, end, learn)}
        return stages | {"alarm": [self._alarm(stages["anomaly"][0], value, learn)]}

    def _pool(self, bits: set[int], learn: bool) -> list[int]:
        pooler, permanences = self.design.pooler, self.state["pool"]
        assert pooler is not None
        idle, scores, winners = self.state.get("idle", [0] * pooler.columns), [], []
        for column, pool in enumerate(self.pools):
            overlap = sum(bit in bits and permanences[column][j] >= pooler.connected for j, bit in enumerate(pool))
            scores.append(256 * overlap + pooler.boost * idle[column])
        for area in range(pooler.areas):
            ranked = sorted(range(area, pooler.columns, pooler.areas), key=lambda column: (-scores[column], column))
            winners += ranked[: pooler.active // pooler.areas]
        for column in range(pooler.columns if learn else 0):
            idle[column] = 0 if column in winners else min(idle[column] + 1, 255)
            for j, bit in enumerate(self.pools[column] if column in winners else ()):
                moved = permanences[column][j] + (pooler.increment if bit in bits else -pooler.decrement)
                permanences[column][j] = min(max(moved, -(2 ** (pooler.bits - 1))), 2 ** (pooler.bits - 1) - 1)
        return winners

    def _slots(self, column: int) -> range:
        recency = self.state["recency"][column]
        return range(recency.index(0) if 0 in recency else len(recency))

    def _count(self, column: int, slot: int, cells: set[int], least: int) -> int:
        synapses = zip(self.state["sources"][column][slot], self.state["permanences"][column][slot], strict=True)
        return sum(source in cells and permanence >= least for source, permanence in synapses)

    def _fires(self, column: int, slot: int, active: set[int]) -> bool:
        return self._count(column, slot, active, self.design.memory.connected) >= self.design.memory.activation

    def _last_active(self) -> set[int]:
        cells, entries = (
            self.design.memory.cells,
            zip(self.state["last_winners"], self.state["last_active"], strict=True),
        )
        return {winner // cells * cells + cell for winner, bits in entries for cell in range(cells) if bits >> cell & 1}

    def _remember(self, columns: list[int], symbol: int, end: bool, learn: bool) -> dict[str, list[int]]:
        design, memory, state = self.design, self.design.memory, self.state
        active, learning = self._last_active(), learn and state["in_sequence"][0]
        context = active if memory.context == "active" else set(state["last_winners"])
        masks, winners, slots, bursts = [], [], [], 0
        for column in columns:
            state["random"][0] = random = draw(state["random"][0])
            cells, cell, slot = {0}, 0, 0
            if state["in_sequence"][0]:
                used, recency, owners = self._slots(column), state["recency"][column], state["owners"][column]
                firing = [each for each in used if self._fires(column, each, active)]
                if firing and learning and memory.context == "winners":
                    firing = [max(firing, key=recency.__getitem__)]
                cells = {owners[each] for each in firing}
                ranks = {
                    each: (self._fires(column, each, active), self._count(column, each, context, 1)) for each in used
                }
                matching = [each for each in used if ranks[each][1] >= memory.matching]
                slot = max(matching, key=ranks.__getitem__) if matching else recency.index(min(recency))
                cell = owners[slot] if matching else random % memory.cells
                bursts += not cells
                cells = cells | {cell} if cells else set(range(memory.cells))
            if learning:
                for each in used:
                    recency[each] = max(1, recency[each] - 1)
                recency[slot], owners[slot] = 4 * 2 ** (memory.segments - 1).bit_length() - 1, cell
                if design.encoder.symbols:
                    state["symbols"][column][slot] = symbol
                self._learn(column, slot, bool(matching), context, random)
            masks.append(sum(1 << each for each in cells))
            winners.append(column * memory.cells + cell)
            slots.append(slot)
        for column in range(design.columns if learning and memory.punishment else 0):
            for slot in self._slots(column):
                if column not in columns and self._count(column, slot, context, 1) >= memory.matching:
                    permanences = state["permanences"][column][slot]
                    for j, source in enumerate(state["sources"][column][slot]):
                        permanences[j] = max(0, permanences[j] - memory.punishment * (source in context))
        state["last_active"], state["last_winners"], state["in_sequence"] = masks, winners, [int(not end)]
        bits = [mask >> cell & 1 for mask in masks for cell in range(memory.cells)]
        stages = {"active": bits, "winners": winners, "segments": slots, "anomaly": [bursts]}
        if design.encoder.symbols:
            active, segments = self._last_active(), ((c, s) for c in range(design.columns) for s in self._slots(c))
            predicted = {state["symbols"][c][s] for c, s in segments if not end and self._fires(c, s, active)}
            stages["predicted"] = [int(each in predicted) for each in range(design.encoder.symbols)]
        return stages

    def _learn(self, column: int, slot: int, matched: bool, context: set[int], random: int) -> None:
        memory, winners = self.design.memory, self.state["last_winners"]
        sources, permanences = self.state["sources"][column][slot], self.state["permanences"][column][slot]
        if not matched:
            permanences[:] = [0] * memory.synapses
        present = {source for source, permanence in zip(sources, permanences, strict=True) if permanence}
        ring = max(memory.synapses, len(winners))
        turn = random // 256 % 2 ** (ring.bit_length() - 1)
        for j in range(memory.synapses):
            place = (j + turn) % ring
            if permanences[j]:
                moved = permanences[j] + (memory.increment if sources[j] in context else -memory.decrement)
                permanences[j] = min(max(moved, 0), 2**memory.bits - 1)
            elif place < len(winners) and winners[place] not in present:
                sources[j], permanences[j] = winners[place], memory.initial

    def _alarm(self, anomaly: int, value: int, learn: bool) -> int:
        design, alarm = self.design, self.design.alarm
        names = "steps", "quiet", "short_mean", "long_mean", "deviation", "least", "greatest"
        steps, quiet, short, long, deviation, least, greatest = (self.state.get(name, [0])[0] for name in names)
        short += (anomaly * 65536 - short) // alarm.short_steps
        excess, margin = short - long, round(alarm.margin * design.active_columns * 65536)
        unusual = steps >= alarm.warm_up and quiet == 0 and excess > alarm.deviations * deviation + margin
        quiet, outside = alarm.quiet_steps if unusual else max(0, quiet - 1), False
        if design.range_percent is not None and steps >= alarm.warm_up and greatest > least:
            allowed = design.range_percent * (greatest - least)
            outside = 100 * (value - greatest) > allowed or 100 * (least - value) > allowed
        if learn and alarm.long_steps:
            long, deviation = (
                long + excess // alarm.long_steps,
                deviation + (abs(excess) - deviation) // alarm.long_steps,
            )
        if learn:
            least, greatest = (value, value) if steps == 0 else (min(least, value), max(greatest, value))
            steps += steps < alarm.warm_up or steps == 0
        for name, new in zip(names, (steps, quiet, short, long, deviation, least, greatest), strict=True):
            self.state.get(name, [0])[0] = new
        return int(unusual) + 2 * outside
