"""The cheapest way from the written word to an entry, with a few characters missing, extra or swapped.

It is a systolic array with a stage for each character of an entry, and it takes a new entry in every clock. A stage
holds the best path so far for each *tally* of edits. The tally fixes how many written characters a path has taken, so
each adder always meets the same one, and the edits' own costs are added once, at the end. No cost stands for
"impossible": a path that runs past the written word has a tally that does not fit the lengths, and is dropped there.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.words import EDIT_BITS, PLACE_BITS, Edit, WordDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Stages, named, ram, register, times, tree_depth
from htmtwin.hdl.blocks.streams import pulse
from htmtwin.hdl.cores.words.collector import score_layout

LOOK_UP = Stages(address=1, read=1, add=1)


class Tally(NamedTuple):
    missing: int = 0
    extra: int = 0
    swapped: int = 0

    @property
    def ahead(self) -> int:
        """How many more characters of the written word a path has taken than of the entry."""
        return self.extra - self.missing

    @property
    def shortest(self) -> int:
        """The fewest characters of an entry that have room for these edits."""
        return self.missing + 2 * self.swapped

    @property
    def name(self) -> str:
        return f"m{self.missing}x{self.extra}s{self.swapped}"

    def before(self, edit: Edit) -> "Tally":
        return Tally(*(count - (kind == edit) for kind, count in zip(Edit, self, strict=True)))


class Path(NamedTuple):
    """The cost of a path's characters, and its edits in order."""

    cost: Bits
    edits: tuple[Bits, ...]

    def then(self, edit: Edit, place: int) -> "Path":
        return Path(self.cost, (*self.edits, Const(edit << PLACE_BITS | place, EDIT_BITS)))


def edit_costs_layout(design: WordDesign) -> data.ArrayLayout:
    return data.ArrayLayout(design.score_bits, len(Edit))


def alignment_layout(design: WordDesign) -> data.StructLayout:
    """`used` has a bit for each edit, so that of two `rank`s the lower has the lower cost, or else fewer edits."""
    rank = data.StructLayout({"used": design.edits, "cost": design.cost_bits})
    return data.StructLayout({"rank": rank, "edits": design.edits * EDIT_BITS})


class Aligner(wiring.Component):
    """Gives the `alignment` of `codes` with the written word `latency` clocks later, or else `no_cost` and no edits.

    The written word has a bit in `present` for each character, and their `costs` are in one `bank` of the tables. Each
    stage has a table for each character within its reach, of two banks of 2^`code_bits` words.
    """

    def __init__(self, design: WordDesign) -> None:
        self._design = design
        counts = itertools.product(range(design.edits + 1), repeat=len(Edit))
        tallies = (Tally(*each) for each in counts if sum(each) <= design.edits)
        # In the order in which they win a tie.
        self._tallies = sorted(
            (each for each in tallies if each.shortest <= design.length), key=lambda each: (sum(each), -each.swapped)
        )
        most_ways = max((1 + each.extra) * (1 + bool(each.missing) + bool(each.swapped)) for each in self._tallies)
        self._choice_clocks = tree_depth(most_ways)
        self._array_clocks = LOOK_UP.clocks("address", "add") + design.length * (1 + self._choice_clocks)
        self.latency = self._array_clocks + 1 + tree_depth(len(self._tallies))
        super().__init__(
            {
                "costs": In(pulse(score_layout(design))),
                "bank": In(1),
                "present": In(design.written_length),
                "malformed": In(1),
                "edit_costs": In(edit_costs_layout(design)),
                "codes": In(data.ArrayLayout(design.code_bits, design.length)),
                "alignment": Out(alignment_layout(design)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self._design
        writes = self._writes(m)
        row = {Tally(): Path(Const(0), ())}
        for extra in range(design.edits):
            row[Tally(extra=extra + 1)] = row[Tally(extra=extra)].then(Edit.EXTRA, extra)
        swapping: dict[Tally, Path] = {}
        for depth in range(1, design.length + 1):
            m.submodules[f"stage_{depth}"] = stage = Module()
            code = register(stage, "code", self.codes[depth - 1], (depth - 1) * (1 + self._choice_clocks))
            row, swapping = self._stage(stage, depth, code, writes, row, swapping)

        ends, fits = [], self._fits(m)
        for tally, fit in zip(self._tallies, fits, strict=True):
            penalty = sum(times(cost, count) for cost, count in zip(self.edit_costs, tally, strict=True))
            penalty = register(m, f"penalty_{tally.name}", penalty) if any(tally) else 0
            cost = Mux(fit, (row[tally].cost + penalty)[: design.cost_bits], design.no_cost)
            edits = (*row[tally].edits, *[Const(0, EDIT_BITS)] * (design.edits - sum(tally)))
            ends.append(_delayed(m, f"end_{tally.name}", Path(cost, edits)))
        cost, edits = _cheapest(m, "end", ends, [Const(1)] * tree_depth(len(ends)))
        used = Cat(edit[PLACE_BITS:].any() for edit in edits)
        rank = self.alignment.rank
        m.d.comb += [rank.cost.eq(cost), rank.used.eq(used), self.alignment.edits.eq(Cat(edits))]
        return m

    def _writes(self, m: Module) -> list[tuple[Bits, Bits]]:
        """Each written character's write enable and cost. They pass from one to the next, so that no wire is long."""
        writes, valid, cost = [], self.costs.valid, self.costs.payload
        for place in range(self._design.written_length):
            enable = register(m, f"write_{place}", valid & (cost.position == place))
            valid, cost = register(m, f"passing_{place}", valid), register(m, f"cost_{place}", cost)
            writes.append((enable, cost))
        return writes

    def _stage(
        self,
        m: Module,
        depth: int,
        code: Bits,
        writes: Sequence[tuple[Bits, Bits]],
        row: dict[Tally, Path],
        swapping: dict[Tally, Path],
    ) -> tuple[dict[Tally, Path], dict[Tally, Path]]:
        """The best paths after `depth` characters of an entry, and those that are then in the middle of a swap.

        Past the entry's end a character costs nothing and no edit is chosen, so paths pass unchanged.
        """
        design, held = self._design, register(m, "held_at_read", code != 0)
        cost_bits = (depth * ((1 << design.score_bits) - 1)).bit_length()
        may_edit = [register(m, "held_at_choice_0", held, 2)]
        for level in range(1, self._choice_clocks):
            may_edit.append(register(m, f"held_at_choice_{level}", may_edit[-1]))

        @functools.cache
        def cost_at(place: int) -> Bits:
            table, (enable, cost) = ram(m, f"table_{place}", design.score_bits, 2 << design.code_bits), writes[place]
            read, write = table.read_port(), table.write_port()
            m.d.comb += [write.en.eq(enable), write.addr.eq(Cat(cost.code, cost.bank)), write.data.eq(cost.value)]
            m.d.comb += read.addr.eq(Cat(code, self.bank))
            return register(m, f"cost_{place}", Mux(held, read.data, 0))

        def taking(path: Path, place: int) -> Path:
            return Path((path.cost + cost_at(place))[:cost_bits], path.edits)

        ways: dict[Tally, list[Path]] = {}
        begun = {}
        for tally in self._tallies:
            taken, steps = depth + tally.ahead, {}
            if tally in row:
                steps["plain"] = taking(row[tally], taken - 1)
            if tally in swapping:
                steps["swapped"] = taking(swapping[tally], taken - 2).then(Edit.SWAPPED, taken - 2)
            if before := row.get(tally.before(Edit.MISSING)):
                steps["missing"] = before.then(Edit.MISSING, taken)
            ways[tally] = [_delayed(m, f"{tally.name}_{step}", path) for step, path in steps.items()]
            ways[tally] += [path.then(Edit.EXTRA, taken - 1) for path in ways.get(tally.before(Edit.EXTRA), ())]
            if (before := row.get(tally.before(Edit.SWAPPED))) and depth < design.length:
                begun[tally] = _delayed(m, f"{tally.name}_swapping", taking(before, taken), 1 + self._choice_clocks)
        return {tally: _cheapest(m, tally.name, paths, may_edit) for tally, paths in ways.items() if paths}, begun

    def _fits(self, m: Module) -> list[Bits]:
        """Whether each tally turns the entry's length into the written word's, as the entry leaves the array."""
        design = self._design
        held = register(m, "held", Cat(code != 0 for code in self.codes))
        sound = register(m, "sound", Cat(*(code <= design.last_code for code in self.codes), ~self.malformed).all())

        def longer(present: Bits, more: int) -> Bits:
            return Cat(*[Const(1)] * more, present)

        fits = (
            sound & held[max(tally.shortest - 1, 0)] & (longer(held, tally.ahead) == longer(self.present, -tally.ahead))
            for tally in self._tallies
        )
        return list(register(m, "fits", Cat(fits), self._array_clocks - 1))


def _each(name: str, change: Callable[..., Bits], *paths: Path) -> Path:
    """The path that `change` makes of the paths' costs, and of each of their edits."""
    edits = enumerate(zip(*(path.edits for path in paths), strict=True))
    cost = change(f"{name}_cost", *(path.cost for path in paths))
    return Path(cost, tuple(change(f"{name}_edit_{number}", *each) for number, each in edits))


def _delayed(m: Module, name: str, path: Path, clocks: int = 1) -> Path:
    return _each(
        name, lambda name, value: value if isinstance(value, Const) else register(m, name, value, clocks), path
    )


def _cheapest(m: Module, name: str, paths: Sequence[Path], may_change: Sequence[Bits]) -> Path:
    """The first of the cheapest, in a clock for each of `may_change`. While those are low it is the first of all."""

    def cheaper(name: str, allowed: Bits, pair: Sequence[Path]) -> Path:
        if len(pair) == 1:
            return _delayed(m, name, pair[0])
        wins = named(m, f"{name}_wins", allowed & (pair[1].cost < pair[0].cost))
        return _each(name, lambda name, first, second: register(m, name, Mux(wins, second, first)), *pair)

    for level, allowed in enumerate(may_change):
        paths = [cheaper(f"{name}_l{level}_{at}", allowed, paths[at : at + 2]) for at in range(0, len(paths), 2)]
    (path,) = paths
    return path
