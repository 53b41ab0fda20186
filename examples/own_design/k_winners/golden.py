"""The golden model: Algorithm 1's, with another rule of inhibition."""

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.golden.block import BlockPipeline


class KWinnersPipeline(BlockPipeline):
    def inhibit(self, overlap: Ints) -> Ints:
        pooler = self.design.pooler
        m, (_, rows, columns) = pooler.m, overlap.shape
        # The image's edge may cut a block short. An overlap of 0 in the missing places is higher than none.
        padded = np.pad(overlap, ((0, 0), (0, -rows % m), (0, -columns % m)))
        higher = np.zeros_like(overlap)
        for y, x in np.ndindex(m, m):
            rival = padded[:, y::m, x::m].repeat(m, axis=1).repeat(m, axis=2)
            higher += rival[:, :rows, :columns] > overlap
        return (higher < pooler.k) & (overlap >= pooler.min_overlap)
