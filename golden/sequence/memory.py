"""The sequence memory: which cells a step activates, what it learns, and what it predicts."""

from typing import NamedTuple

import numpy as np

from htmtwin.arrays import Bools, Bytes, Ints
from htmtwin.compiled import compiled
from htmtwin.design.sequence import TURN_SHIFT, SequenceDesign, next_random

# What a cell was in the last step, as bits.
ACTIVE, WINNER = 1, 2

_next_random = compiled(next_random)


class Rule(NamedTuple):
    """A design's numbers, as the compiled loops take them. `teaches` is what a cell must have been to match."""

    cells: int
    sources: int
    activation: int
    matching: int
    teaches: int
    initial: int
    connected: int
    increment: int
    decrement: int
    punishment: int
    highest: int
    newest: int
    turns: int


class Segments(NamedTuple):
    sources: Ints
    permanences: Ints
    owners: Ints
    recency: Ints
    symbols: Ints


class Context(NamedTuple):
    last_active: Ints
    last_winners: Ints
    in_sequence: Ints
    random: Ints


class Steps(NamedTuple):
    """A row for each step. `active` has a bit for each cell of a column."""

    active: Ints
    winners: Ints
    segments: Ints
    anomaly: Ints
    predicted: Bytes


def rule_of(design: SequenceDesign) -> Rule:
    memory = design.memory
    return Rule(
        sources=1 << design.source_bits,
        teaches=WINNER if memory.context == "winners" else ACTIVE,
        highest=memory.highest,
        newest=(1 << memory.recency_bits) - 1,
        turns=1 << design.turn_bits,
        **memory.model_dump(include=set(Rule._fields)),
    )


def remember(
    rule: Rule, state: dict[str, Ints], columns: Ints, symbols: Ints, ends: Bools, alphabet: int, learn: bool
) -> Steps:
    """Take the memory through steps with these active columns. `alphabet` is the number of symbols to predict."""
    active, winners, slots = np.zeros((3, *columns.shape), dtype=np.int64)
    anomaly, predicted = np.zeros((len(columns), 1), dtype=np.int64), np.zeros((len(columns), alphabet), dtype=np.uint8)
    steps = Steps(active, winners, slots, anomaly, predicted)
    # Without symbols nothing reads or writes the last array, and any of the right type will do.
    segments = Segments(*(state.get(name, state["owners"]) for name in Segments._fields))
    _remember(rule, segments, Context(*(state[name] for name in Context._fields)), columns, symbols, ends, learn, steps)
    return steps


@compiled
def _remember(
    rule: Rule,
    segments: Segments,
    context: Context,
    columns: Ints,
    symbols: Ints,
    ends: Bools,
    learn: bool,
    steps: Steps,
) -> None:
    was, taken = np.zeros(rule.sources, dtype=np.uint8), np.zeros(rule.sources, dtype=np.bool_)
    _mark(rule, context, was, True)
    for step in range(len(columns)):
        learning = learn and context.in_sequence[0] == 1
        for place, column in enumerate(columns[step]):
            context.random[0] = draw = _next_random(context.random[0])
            fired, slot, matched, cell = 1, 0, False, 0
            if context.in_sequence[0]:
                fired, slot, matched = _scan(rule, segments, was, column, learning)
                cell = segments.owners[column, slot] if matched else draw % rule.cells
            steps.anomaly[step, 0] += fired == 0
            steps.active[step, place] = fired | 1 << cell if fired else (1 << rule.cells) - 1
            steps.winners[step, place], steps.segments[step, place] = column * rule.cells + cell, slot
            if learning:
                turn = (draw >> TURN_SHIFT) % rule.turns
                _learn(rule, segments, context.last_winners, was, taken, column, slot, matched, turn)
                segments.owners[column, slot], segments.recency[column, slot] = cell, rule.newest
                if steps.predicted.shape[1]:
                    segments.symbols[column, slot] = symbols[step]
        if learning and rule.punishment:
            _punish(rule, segments, was, columns[step])
        _mark(rule, context, was, False)
        context.last_active[:], context.last_winners[:] = steps.active[step], steps.winners[step]
        context.in_sequence[0] = not ends[step]
        _mark(rule, context, was, True)
        if steps.predicted.shape[1] and not ends[step]:
            _predict(rule, segments, was, steps.predicted[step])


@compiled
def _mark(rule: Rule, context: Context, was: Bytes, present: bool) -> None:
    """Enter the last step's cells in `was`, or take them out."""
    for place, winner in enumerate(context.last_winners):
        first = winner - winner % rule.cells
        for cell in range(rule.cells):
            role = (context.last_active[place] >> cell & 1) * ACTIVE | (first + cell == winner) * WINNER
            was[first + cell] = was[first + cell] | role if present else 0


@compiled
def _scan(rule: Rule, segments: Segments, was: Bytes, column: int, learning: bool) -> tuple[int, int, bool]:
    """A column's predicted cells, the slot that should learn, and whether that matches or is to be taken anew."""
    sources, permanences, owners, recency, _ = segments
    fired, best, best_rank, oldest, least_recency, latest = 0, 0, 0, 0, rule.newest + 1, 0
    # Where every new context gets cells of its own, many are predicted at once, and together they would act as a burst.
    only_latest = learning and rule.teaches == WINNER
    for slot in range(recency.shape[1]):
        if recency[column, slot] < least_recency:
            oldest, least_recency = slot, recency[column, slot]
        if recency[column, slot] == 0:
            break
        connected = matching = 0
        for synapse in range(sources.shape[2]):
            role, permanence = was[np.uint32(sources[column, slot, synapse])], permanences[column, slot, synapse]
            connected += (role & ACTIVE != 0) & (permanence >= rule.connected)
            matching += (role & rule.teaches != 0) & (permanence > 0)
        fires = connected >= rule.activation
        if fires and not only_latest:
            fired |= 1 << owners[column, slot]
        elif fires and recency[column, slot] > latest:
            fired, latest = 1 << owners[column, slot], recency[column, slot]
        rank = fires * sources.shape[2] + matching
        if matching >= rule.matching and rank > best_rank:
            best, best_rank = slot, rank
        if learning and recency[column, slot] > 1:
            recency[column, slot] -= 1
    return fired, best if best_rank else oldest, best_rank > 0


@compiled
def _learn(
    rule: Rule,
    segments: Segments,
    winners: Ints,
    was: Bytes,
    taken: Bools,
    column: int,
    slot: int,
    matched: bool,
    turn: int,
) -> None:
    """Reinforce a segment, and grow synapses in its free places. `taken` is all false before and after."""
    sources, permanences = segments.sources[column, slot], segments.permanences[column, slot]
    if not matched:
        permanences[:] = 0
    for synapse, source in enumerate(sources):
        taken[source] |= permanences[synapse] > 0
    ring = max(len(sources), len(winners))
    grown = np.int64(0)
    for synapse in range(len(sources)):
        place = synapse + turn - ring * (synapse + turn >= ring)
        grown |= np.int64(permanences[synapse] == 0 and place < len(winners) and not taken[winners[place]]) << synapse
    for synapse, source in enumerate(sources):
        taken[source] = False
        if grown >> synapse & 1:
            sources[synapse], permanences[synapse] = winners[(synapse + turn) % ring], rule.initial
        elif permanences[synapse]:
            change = rule.increment if was[source] & rule.teaches else -rule.decrement
            permanences[synapse] = max(0, min(rule.highest, permanences[synapse] + change))


@compiled
def _reaches(segments: Segments, was: Bytes, column: int, slot: int, role: int, least: int, count: int) -> bool:
    """Whether `count` synapses, of at least the permanence `least`, are to cells that had this role."""
    spare = segments.sources.shape[2] - count
    for synapse in range(segments.sources.shape[2]):
        source, permanence = segments.sources[column, slot, synapse], segments.permanences[column, slot, synapse]
        spare -= was[np.uint32(source)] & role == 0 or permanence < least
        if spare < 0:
            return False
    return True


@compiled
def _punish(rule: Rule, segments: Segments, was: Bytes, active_columns: Ints) -> None:
    sources, permanences, _, recency, _ = segments
    for column in range(len(recency)):
        for slot in range(recency.shape[1]):
            if recency[column, slot] == 0:
                break
            if _reaches(segments, was, column, slot, rule.teaches, 1, rule.matching) and column not in active_columns:
                for synapse in range(sources.shape[2]):
                    if was[sources[column, slot, synapse]] & rule.teaches:
                        permanences[column, slot, synapse] = max(
                            0, permanences[column, slot, synapse] - rule.punishment
                        )


@compiled
def _predict(rule: Rule, segments: Segments, was: Bytes, predicted: Bytes) -> None:
    for column in range(len(segments.recency)):
        for slot in range(segments.recency.shape[1]):
            if segments.recency[column, slot] == 0:
                break
            symbol = segments.symbols[column, slot]
            if symbol < len(predicted) and _reaches(
                segments, was, column, slot, ACTIVE, rule.connected, rule.activation
            ):
                predicted[symbol] = 1
