"""The hardware: Algorithm 1's, with another rule of inhibition."""

from amaranth.hdl import Module

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import register, tree
from htmtwin.hdl.cores.block.core import BlockCore
from htmtwin.hdl.cores.block.inhibition import Block, Inhibition


class KWinners(Inhibition):
    """Each column counts its higher rivals in an adder tree, which takes the `decision_clocks` that are allowed."""

    def decide(self, m: Module, overlaps: Block, edges: Bits) -> Block:
        pooler, active = self.design.pooler, {}
        for (row, column), overlap in overlaps.items():
            higher = tree(m, f"higher{row}_{column}", [rival > overlap for rival in overlaps.values()])
            enough = register(m, f"enough{row}_{column}", overlap >= pooler.min_overlap, self.decision_clocks)
            active[row, column] = (higher < pooler.k) & enough
        return active


class KWinnersCore(BlockCore):
    inhibition_stage = KWinners
