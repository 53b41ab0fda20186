"""Algorithm 1 with k-winners inhibition: a column is active if fewer than k in its block have a higher overlap."""

from htmtwin.kinds import Kind
from k_winners.core import KWinnersCore
from k_winners.design import KWinnersDesign
from k_winners.golden import KWinnersPipeline

KIND = Kind(design=KWinnersDesign, golden=KWinnersPipeline, core=KWinnersCore)
